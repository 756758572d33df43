"""The bundle's figures beside its peers' and the shipped model's: metrics, plots and a report."""

from dataclasses import asdict

from pipeline_core.evaluate.gate import ALL_TARGETS, challenge
from pipeline_core.evaluate.report import write_report
from pipeline_core.evaluate.suite import evaluate_project
from pipeline_core.files import fingerprint, write_json
from pipeline_core.store.manifest import MANIFEST
from pipeline_core.store.model import shipped_model
from tasks.stage import Stage


def main(stage: Stage) -> None:
    project = stage.project
    evaluation = evaluate_project(project, stage.params.evaluate)
    decision = challenge(evaluation.bundle, shipped_model(), project, stage.params)
    with stage.output(project.reports) as folder:
        judged = asdict(decision) | {"manifest": fingerprint(project.bundle / MANIFEST)}
        write_json(folder / project.gate_report.name, judged)
        pictures = write_report(evaluation, decision, folder, stage.params.evaluate.worst_cases)
    stage.log(evaluation.metrics)
    stage.log(evaluation.times)
    for total in (one for one in decision.comparisons if one.target == ALL_TARGETS):
        stage.log({"gate": {total.test: {"shipped": total.champion, "trained": total.candidate}}})
    for name, picture in pictures.items():
        stage.show(name, [picture])
    stage.register_bundle()
