"""Knowing that a run would do nothing, without the slow start of Prefect and MLflow."""

import os
from collections.abc import Iterable
from pathlib import Path

from flows.graph import stale_stages
from pipeline_core.files import files_under, read_json, write_json
from pipeline_core.store.cache import key_of
from pipeline_core.store.project import Project


def orders(project: Project) -> str:
    """What a run acts on and DVC does not watch. Taken at its start, since users add to it."""
    settings = [project.params, project.root / "dvc.yaml", *project.root.glob(".dvc/config*")]
    server = os.environ.get("MLFLOW_TRACKING_URI")
    return key_of(_stamp(project, [*settings, *files_under(project.videos)]), server)


def remember_idle(project: Project, orders_at_start: str, outcome: str) -> None:
    """`outcome` is that of any further run, until something changes."""
    write_json(_note(project), {"state": [orders_at_start, _results(project)], "outcome": outcome})


def forget_idle(project: Project) -> None:
    _note(project).unlink(missing_ok=True)


def idle_outcome(project: Project) -> str | None:
    if not _note(project).exists():
        return None
    note = read_json(_note(project))
    is_idle = note["state"] == [orders(project), _results(project)]
    return note["outcome"] if is_idle and stale_stages(project) == set() else None


def _results(project: Project) -> str:
    made = [project.root / "dvc.lock", project.database, *files_under(project.champion)]
    return _stamp(project, [*made, *project.pointers])


def _stamp(project: Project, files: Iterable[Path]) -> str:
    stats = {str(f.relative_to(project.root)): f.stat() for f in sorted(files) if f.exists()}
    return key_of([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()])


def _note(project: Project) -> Path:
    return project.scratch / "idle.json"
