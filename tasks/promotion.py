"""Making a version the champion: by the gate, or by hand."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from pipeline_core.errors import FormatError, ProjectError, TrainingError
from pipeline_core.evaluate.gate import Comparison, Decision, challenge
from pipeline_core.evaluate.standing import with_standing
from pipeline_core.files import fingerprint, read_json, whole_folder, write_bytes
from pipeline_core.store.bundle import read_bundle
from pipeline_core.store.params import SMOKE, Params
from pipeline_core.store.project import Project
from tasks.history import History, Record
from tasks.registry import CHAMPION, UNJUDGED, Registry
from tasks.tools import DVC, call, track

OVERRULED = "overruled"


def promote_if_no_worse(project: Project, params: Params) -> Decision:
    """Judge models/bundle. The folder models/champion is the truth, and the alias follows it."""
    _restore_champion(project)
    registry = Registry(History(project, params.name))
    if reason := already_decided(project, registry):
        _note_in_report(project, registry)  # It may have come from DVC's cache.
        return Decision(False, reason)

    with registry.history.run("promotion", {}) as record:
        version = registry.register(project.bundle, record)
        decision = _judge(project, params, registry)
        evidence = _evidence(project)
        if decision.promote:
            _crown(project, registry, version, project.bundle)
        _log(registry, record, version, decision)
        registry.tag(version, "judged_on", evidence)
        _note_in_report(project, registry)
        record.client.log_artifact(record.id, str(project.report))
    return decision


def already_decided(project: Project, registry: Registry) -> str | None:
    """Why models/bundle needs no judging, if it needs none."""
    version, has_champion = registry.version_of(project.bundle), project.champion.exists()
    if version is None:
        return None
    if has_champion and fingerprint(project.champion) == fingerprint(project.bundle):
        is_crowned = CHAMPION in registry.get(str(version.version)).aliases
        return "the champion is this bundle already" if is_crowned else None
    if version.tags.get("judged_on") in (OVERRULED if has_champion else "", _evidence(project)):
        return f"version {version.version} stays {version.tags['decision']}"
    return None


def promote_by_hand(project: Project, params: Params, wanted: str) -> str:
    """Returns the version's number."""
    registry = Registry(History(project, params.name))
    version = registry.get(wanted)
    present = [folder for folder in (project.champion, project.bundle) if _is_whole(folder)]
    with registry.history.run("promotion", {}) as record:
        others = {int(v.version): v for v in (registry.register(f, record) for f in present)}
        others.pop(int(version.version), None)
        replaced = _opponent(project, registry)
        with registry.downloaded(version) as bundle:
            _crown(project, registry, version, bundle)
        for other in others.values():
            # Or the next scheduled run would undo a rollback.
            registry.tag(other, "judged_on", OVERRULED)
            registry.add_decision(other, f"set aside by hand for version {version.version}", record)
        _log(registry, record, version, Decision(True, f"chosen by hand, in place of {replaced}"))
        _note_in_report(project, registry)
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


def _judge(project: Project, params: Params, registry: Registry) -> Decision:
    candidate = read_bundle(project.bundle)
    if not project.champion.exists():
        judged = read_json(project.gate_report)  # The evaluate stage has made this comparison.
        comparisons = [Comparison(**row) for row in judged["comparisons"]]
        decision = Decision(judged["promote"], judged["reason"], comparisons)
    elif fingerprint(project.champion) == fingerprint(project.bundle):
        return Decision(True, "models/champion holds it already")
    else:
        champion = read_bundle(project.champion).model
        ours, theirs = (model.made_from.get("profile") for model in (candidate.model, champion))
        if ours == SMOKE != theirs:
            # It is so near the shipped model that the gate may not tell it from a trained one.
            decision = Decision(False, f"a {SMOKE} model only checks the wiring")
        else:
            decision = challenge(candidate, champion, project, params)
    return replace(decision, reason=f"beside {_opponent(project, registry)}, {decision.reason}")


def _opponent(project: Project, registry: Registry) -> str:
    if not project.champion.exists():
        return "the shipped model"
    version = registry.version_of(project.champion)
    return f"version {version.version}" if version else f"champion {fingerprint(project.champion)}"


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
    registry.add_decision(version, outcome, record)
    record.tag({"version": str(version.version), "decision": outcome[:4000]})
    record.log({"promoted": float(decision.promote)})
    comparisons = [asdict(comparison) for comparison in decision.comparisons]
    content = {"decision": outcome, "comparisons": comparisons}
    record.client.log_dict(record.id, content, "decision.json")


def _note_in_report(project: Project, registry: Registry) -> None:
    """The report is older than any decision on its bundle. DVC is given the amended page."""
    version = registry.version_of(project.bundle) if project.bundle.exists() else None
    if not (version and project.report.exists()):
        return
    page = project.report.read_text("utf-8")
    amended = with_standing(page, version.tags.get("decision", UNJUDGED))
    # Of a stale stage the report is another model's, and committing would call it fresh.
    if amended != page and call(project, *DVC, "status", "--json", "evaluate").strip() == "{}":
        write_bytes(project.report, amended.encode())
        call(project, *DVC, "commit", "--force", "--no-relink", "evaluate")
