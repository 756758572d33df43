"""Which model a command uses."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline_core.apps.opening import joined, open_project, say_if_passed_over
from pipeline_core.engine.aligner import Aligner
from pipeline_core.errors import ProjectError
from pipeline_core.media.typed_files import validate
from pipeline_core.store.bundle import read_bundle
from pipeline_core.store.project import Project
from pipeline_core.targets.render import render_targets
from pipeline_core.targets.sources import Notes
from pipeline_core.targets.target import Target

if TYPE_CHECKING:
    from pipeline_core.targets.labelled import LabelledSet


def open_aligner(
    model: str | None,
    reference: Path | None,
    box: str | None,
    threads: int | None,
    size_mm: str | None = None,
) -> Aligner:
    if model and reference:
        raise ProjectError("Give --model or --reference, not both.")
    if (box or size_mm) and not reference:
        raise ProjectError(f"{'--box' if box else '--size-mm'} goes with --reference.")
    if reference:
        notes = validate(Notes, {"box": box, "size_mm": size_mm}, reference)
        return Aligner.from_reference(reference, notes.box, threads, notes.size_mm)
    if model:
        return _named(model, [], threads)
    project = Project.here(" Or give --model DIR or --reference FILE.")
    say_if_passed_over(project)
    return open_project(project, threads)


def aligner_for_set(labelled: LabelledSet, model: str | None, threads: int | None) -> Aligner:
    """Outside a project, and with no model named, the shipped model seeks the set's targets."""
    targets = render_targets(labelled.sources)
    if model:
        return _named(model, targets, threads)
    project = Project.find()
    return open_project(project, threads, targets) if project else Aligner(targets, None, threads)


def _named(model: str, more: Sequence[Target], threads: int | None) -> Aligner:
    if Path(model).exists() or not (model.isdecimal() or model.startswith("@")):
        return _of_bundle(Path(model), more, threads)
    from tasks.environment import prepare_for_training

    prepare_for_training()
    from pipeline_core.store.params import load_params
    from tasks.history import History
    from tasks.registry import Registry

    project = Project.here()
    registry = Registry(History(project, load_params(project.params).name))
    with registry.downloaded(registry.get(model)) as folder:
        return _of_bundle(folder, more, threads)


def _of_bundle(folder: Path, more: Sequence[Target], threads: int | None) -> Aligner:
    bundle = read_bundle(folder)
    return Aligner(joined(bundle.targets, more), bundle.model, threads, bundle.cache)
