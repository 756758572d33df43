"""Which model a command uses."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline_core.apps.aligner import Aligner
from pipeline_core.apps.opening import joined, open_project, say_if_passed_over
from pipeline_core.engine.finder import Finder
from pipeline_core.errors import ProjectError
from pipeline_core.store.bundle import read_bundle
from pipeline_core.store.project import Project
from pipeline_core.targets.render import render_targets
from pipeline_core.targets.target import Target

if TYPE_CHECKING:
    from pipeline_core.targets.labelled import LabelledSet


def open_finder(
    model: str | None,
    reference: Path | None,
    box: str | None,
    threads: int | None,
    size_mm: str | None = None,
) -> Finder:
    if model and reference:
        raise ProjectError("Give --model or --reference, not both.")
    if (box or size_mm) and not reference:
        raise ProjectError(f"{'--box' if box else '--size-mm'} goes with --reference.")
    if reference:
        return Aligner.from_reference(reference, box, threads, size_mm).finder
    if model:
        return _named(model, [], threads)
    project = Project.here(" Or give --model DIR or --reference FILE.")
    say_if_passed_over(project)
    return open_project(project, threads)


def finder_for_set(labelled: LabelledSet, model: str | None, threads: int | None) -> Finder:
    """Outside a project, and with no model named, the shipped model seeks the set's targets."""
    targets = render_targets(labelled.sources)
    if model:
        return _named(model, targets, threads)
    project = Project.find()
    return open_project(project, threads, targets) if project else Finder(targets, None, threads)


def _named(model: str, more: Sequence[Target], threads: int | None) -> Finder:
    with model_at(model) as folder:
        if Project(folder).exists:
            return open_project(Project(folder), threads, more)
        bundle = read_bundle(folder)
        return Finder(joined(bundle.targets, more), bundle.model, threads, bundle.cache)


@contextmanager
def model_at(model: str) -> Iterator[Path]:
    """A folder, or a version in the registry, which is fetched for the length of the block."""
    if Path(model).exists() or not (model.isdecimal() or model.startswith("@")):
        yield Path(model)
        return
    from tasks.environment import prepare_for_training

    prepare_for_training()
    from pipeline_core.store.params import load_params
    from tasks.history import History
    from tasks.registry import Registry

    project = Project.here()
    registry = Registry(History(project, load_params(project.params).name))
    with registry.downloaded(registry.get(model)) as folder:
        yield folder
