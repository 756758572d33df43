"""The bundle's figures beside its peers' and the shipped model's: metrics, plots and a report."""

import time
from dataclasses import asdict

from pipeline_core.console import say
from pipeline_core.evaluate.gate import ALL_TARGETS, challenge
from pipeline_core.evaluate.report import write_report
from pipeline_core.evaluate.suite import evaluate_project
from pipeline_core.evaluate.verdict import Verdict
from pipeline_core.files import fingerprint, write_json
from pipeline_core.store.manifest import MANIFEST
from pipeline_core.store.model import shipped_model
from pipeline_core.store.params import SMOKE
from tasks.origin import in_words
from tasks.stage import Stage


def main(stage: Stage) -> None:
    project, params = stage.project, stage.params
    evaluation = evaluate_project(project, params.evaluate)
    decision = challenge(evaluation.bundle, shipped_model(), project, params)
    verdict, version = Verdict(evaluation, decision), stage.register_bundle()
    judged = {
        "promote": decision.promote,
        "reason": decision.reason,
        "comparisons": [asdict(comparison) for comparison in decision.comparisons],
        "manifest": fingerprint(project.bundle / MANIFEST),
    }
    facts = {
        "Model": f"{params.name}, version {version.get('version', 'unknown')}",
        "Trained from": in_words(version),
        "Profile": params.profile + ", which only checks the wiring" * (params.profile == SMOKE),
        "Evaluated": time.strftime("%Y-%m-%d %H:%M %Z"),
    }
    with stage.output(project.reports) as folder:
        write_json(folder / project.gate_report.name, judged)
        standing = version.get("decision", "not judged yet")
        pictures = write_report(verdict, facts, standing, folder, params.evaluate.worst_cases)
    stage.log(evaluation.metrics)
    stage.log(evaluation.times)
    for total in (one for one in decision.comparisons if one.target == ALL_TARGETS):
        stage.log({"gate": {total.test: {"shipped": total.champion, "trained": total.candidate}}})
    for name, picture in pictures.items():
        stage.show(name, [picture])
    say(" ".join([verdict.headline, *verdict.sentences]))
