"""Which model a command uses."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline_core.console import say
from pipeline_core.engine.aligner import Aligner
from pipeline_core.errors import ProjectError
from pipeline_core.media.typed_files import validate
from pipeline_core.store.bundle import Bundle, read_bundle
from pipeline_core.store.manifest import MANIFEST
from pipeline_core.store.project import Project
from pipeline_core.targets.render import Source, render_targets
from pipeline_core.targets.sources import Notes, read_sources
from pipeline_core.targets.target import of_kind

if TYPE_CHECKING:
    from pipeline_core.targets.labelled import LabelledSet


def open_aligner(
    model: str | None, reference: Path | None, box: str | None, threads: int | None
) -> Aligner:
    if model and reference:
        raise ProjectError("Give --model or --reference, not both.")
    if box and not reference:
        raise ProjectError("--box goes with --reference.")
    if reference:
        return Aligner.from_reference(
            reference, validate(Notes, {"box": box}, reference).box, threads
        )
    if model:
        return _named(model, [], threads)
    project = Project.here(" Or give --model DIR or --reference FILE.")
    return _with_unlearnt(_current(project), read_sources(project.targets), threads)


def aligner_for_visits(
    before: Path, model: str | None, reference: Path | None, box: str | None, threads: int | None
) -> Aligner:
    """With no project, model or reference, the earlier photo is the reference."""
    if not (model or reference or Project.find()):
        reference = before
    return open_aligner(model, reference, box, threads)


def aligner_for_set(labelled: "LabelledSet", model: str | None, threads: int | None) -> Aligner:
    """Outside a project, and with no model named, all of the set's targets are unlearnt."""
    if model:
        return _named(model, labelled.sources, threads)
    project = Project.find()
    return _with_unlearnt(_current(project) if project else None, labelled.sources, threads)


def _named(model: str, sources: Sequence[Source], threads: int | None) -> Aligner:
    if Path(model).exists() or not (model.isdecimal() or model.startswith("@")):
        return _with_unlearnt(read_bundle(Path(model)), sources, threads)
    from tasks.environment import prepare_for_training

    prepare_for_training()
    from pipeline_core.store.params import load_params
    from tasks.history import History
    from tasks.registry import Registry

    project = Project.here()
    registry = Registry(History(project, load_params(project.params).name))
    with registry.downloaded(registry.get(model)) as folder:
        return _with_unlearnt(read_bundle(folder), sources, threads)


def _current(project: Project) -> Bundle | None:
    present = [folder for folder in (project.champion, project.bundle) if folder.exists()]
    if len({(f / MANIFEST).read_bytes() for f in present if (f / MANIFEST).exists()}) > 1:
        say(
            "Using models/champion. Another bundle is waiting in models/bundle: "
            "`planemark run` judges it, and `planemark promote` overrides."
        )
    return read_bundle(present[0]) if present else None


def _with_unlearnt(
    bundle: Bundle | None, sources: Sequence[Source], threads: int | None
) -> Aligner:
    learnt = {target.identity for target in bundle.targets} if bundle else set()
    current = {source.identity: source for source in sources}
    unlearnt = render_targets(source for key, source in current.items() if key not in learnt)
    if bundle:
        # Regions are nothing that a network learns, so the project's own hold at once.
        targets = [
            replace(t, regions=current[t.identity].polygons or t.regions)
            if t.identity in current
            else t
            for t in bundle.targets
        ]
        bundle = replace(bundle, targets=targets)
    if shapes := [target.name for target in of_kind(unlearnt, "shape")]:
        say(f"Shapes are found only after `planemark run` has learnt them: {', '.join(shapes)}.")
    if names := [target.name for target in of_kind(unlearnt, "photo")]:
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        say(f"No model has learnt {listed}: using SIFT, which is slower, until `planemark run`.")
    return Aligner(bundle, unlearnt, threads)
