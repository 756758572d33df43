"""Making a version the champion: by the gate, or by hand."""

import shutil
from dataclasses import asdict
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from pipeline_core.errors import FormatError, ProjectError, TrainingError
from pipeline_core.evaluate.gate import Comparison, Decision, challenge
from pipeline_core.files import fingerprint, read_json, whole_folder
from pipeline_core.store.bundle import read_bundle
from pipeline_core.store.params import Params
from pipeline_core.store.project import Project
from tasks.history import History, Record
from tasks.registry import CHAMPION, Registry
from tasks.tools import DVC, call, track

OVERRULED = "overruled"


def promote_if_no_worse(project: Project, params: Params) -> Decision:
    """Judge models/bundle. The folder models/champion is the truth, and the alias follows it."""
    _restore_champion(project)
    registry = Registry(History(project, params.name))
    version, has_champion = registry.version_of(project.bundle), project.champion.exists()
    if has_champion and fingerprint(project.champion) == fingerprint(project.bundle):
        if version and CHAMPION in registry.get(str(version.version)).aliases:
            return Decision(False, "the champion is this bundle already")
    elif version and version.tags.get("judged_on") in (
        OVERRULED if has_champion else "",
        _evidence(project),
    ):
        return Decision(False, f"version {version.version} stays {version.tags['decision']}")

    with registry.history.run("promotion", {"stage": "promotion"}) as record:
        version = registry.register(project.bundle, record)
        decision = _judge(project, params)
        evidence = _evidence(project)
        if decision.promote:
            _crown(project, registry, version, project.bundle)
        _log(registry, record, version, decision)
        registry.tag(version, "judged_on", evidence)
    return decision


def promote_by_hand(project: Project, params: Params, wanted: str) -> str:
    """Returns the version's number."""
    registry = Registry(History(project, params.name))
    version = registry.get(wanted)
    present = [folder for folder in (project.champion, project.bundle) if folder.exists()]
    with registry.history.run("promotion", {"stage": "promotion"}) as record:
        passed_over = [registry.register(folder, record) for folder in present if _is_whole(folder)]
        # Or the next scheduled run would undo a rollback.
        for other in (v for v in passed_over if int(v.version) != int(version.version)):
            registry.tag(other, "judged_on", OVERRULED)
            registry.tag(other, "decision", f"set aside by hand for version {version.version}")
        with registry.downloaded(version) as bundle:
            _crown(project, registry, version, bundle)
        _log(registry, record, version, Decision(True, "chosen by hand"))
    return str(version.version)


def _restore_champion(project: Project) -> None:
    """A champion that is tracked but absent must not be taken for none, and replaced unjudged."""
    pointer = project.champion.with_suffix(".dvc")
    if pointer.exists() and not project.champion.exists():
        try:
            call(project, *DVC, "checkout", pointer)
        except TrainingError as error:
            raise ProjectError(
                f"{pointer} names a champion that is not here, so the new model cannot be judged. "
                "Run `dvc pull`, or delete that file to start without one."
            ) from error


def _is_whole(folder: Path) -> bool:
    try:
        read_bundle(folder)
    except FormatError:
        return False
    return True


def _judge(project: Project, params: Params) -> Decision:
    candidate = read_bundle(project.bundle)
    if not project.champion.exists():
        judged = read_json(project.gate_report)  # The evaluate stage has made this comparison.
        comparisons = [Comparison(**row) for row in judged["comparisons"]]
        return Decision(
            judged["promote"], f"beside the shipped model, {judged['reason']}", comparisons
        )
    if fingerprint(project.champion) == fingerprint(project.bundle):
        return Decision(True, "models/champion holds it already")
    return challenge(candidate, read_bundle(project.champion).model, project, params)


def _evidence(project: Project) -> str:
    """What a decision rests on. While this stands, asking again would give the same answer."""
    tests = [project.gate_report, project.shards / "keypoints_test", project.labelled]
    return "-".join(fingerprint(path) for path in [project.champion, *tests] if path.exists())


def _crown(project: Project, registry: Registry, version: ModelVersion, bundle: Path) -> None:
    with whole_folder(project.champion) as folder:
        shutil.copytree(bundle, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        read_bundle(folder)
    track(project, project.champion)
    # Last, so that the next run sees an interrupted promotion and completes it.
    registry.client.set_registered_model_alias(registry.name, CHAMPION, version.version)


def _log(registry: Registry, record: Record, version: ModelVersion, decision: Decision) -> None:
    outcome = f"{'promoted' if decision.promote else 'refused'}: {decision.reason}"
    registry.tag(version, "decision", outcome)
    registry.tag(version, "run.promotion", record.id)
    record.tag({"version": str(version.version), "decision": outcome[:4000]})
    record.log({"promoted": float(decision.promote)})
    comparisons = [asdict(comparison) for comparison in decision.comparisons]
    content = {"decision": outcome, "comparisons": comparisons}
    record.client.log_dict(record.id, content, "decision.json")
