"""A project as a finder: the targets in targets/, and the model that has earned its place."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline_core.console import say
from pipeline_core.engine.finder import Finder
from pipeline_core.files import files_under, fingerprint, read_json
from pipeline_core.store.bundle import ANCHORS
from pipeline_core.store.cache import Cache
from pipeline_core.store.manifest import MANIFEST
from pipeline_core.store.model import Model, read_model, shipped_model
from pipeline_core.store.project import Project
from pipeline_core.store.rendered import current_targets, stamp_of
from pipeline_core.targets.target import Target


class Contents(NamedTuple):
    targets: list[Target]
    model: Model
    cache: Cache


def open_project(
    project: Project, threads: int | None = None, more: Sequence[Target] = ()
) -> Finder:
    """`more` targets replace the project's of the same names."""
    targets, model, cache = project_contents(project)
    finder = Finder(joined(targets, more), model, threads, cache)
    if not more:
        cache.keep_only(finder.catalogue.cache_keys)
    return finder


def project_contents(project: Project) -> Contents:
    folder = model_folder(project)
    cache = Cache(project.scratch / "anchors", [folder / ANCHORS] if folder else [])
    model = read_model(folder) if folder else shipped_model()
    return Contents(current_targets(project), model, cache)


def project_stamp(project: Project) -> str:
    """Changes whenever its contents may have."""
    judged = project.champion / MANIFEST, project.bundle / MANIFEST, project.gate_report
    return stamp_of([project.params, *judged, *files_under(project.targets)])


def joined(targets: Sequence[Target], more: Sequence[Target]) -> list[Target]:
    return list({target.name: target for target in (*targets, *more)}.values())


def model_folder(project: Project) -> Path | None:
    """The champion, or else a bundle that is no worse than the shipped model."""
    if project.champion.exists():
        return project.champion
    if not (project.bundle / MANIFEST).exists():
        return None
    # The networks of a format 1 bundle only add to the shipped ones.
    is_added = read_json(project.bundle / MANIFEST).get("format") == 1
    judged = read_json(project.gate_report) if project.gate_report.exists() else {}
    has_passed = (
        judged.get("manifest") == fingerprint(project.bundle / MANIFEST) and judged["promote"]
    )
    return project.bundle if is_added or has_passed else None


def say_if_passed_over(project: Project) -> None:
    used, waiting = model_folder(project), project.bundle / MANIFEST
    if not waiting.exists() or used == project.bundle:
        return
    if used is None:
        say("Using the shipped model, since models/bundle has not been shown to be as good.")
    elif (used / MANIFEST).exists() and fingerprint(used / MANIFEST) != fingerprint(waiting):
        say(
            "Using models/champion. Another bundle is waiting in models/bundle: "
            "`planemark run` judges it, and `planemark promote` overrides."
        )
