"""Add targets to a project, say how good each is, and draw a preview of its box."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pipeline_core.apps.add.quality import weaknesses
from pipeline_core.apps.opening import open_project
from pipeline_core.engine.finder import Finder
from pipeline_core.errors import PlanemarkError
from pipeline_core.files import write_bytes
from pipeline_core.geometry.plane import project as project_points
from pipeline_core.media.drawing import BLUE, GREEN, with_outlines
from pipeline_core.media.images import encode, over
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.project import Project
from pipeline_core.targets.render import Source, read_reference
from pipeline_core.targets.sources import add_sources
from pipeline_core.targets.target import Target

PREVIEW_SIDE = 900


def add_and_assess(sources: Sequence[Source], project: Project) -> Iterator[str]:
    """Yields what to tell the user."""
    added = add_sources(sources, project.targets)
    catalogue = _opened(project, added).catalogue
    listed = {unicodedata.normalize("NFC", target.name): target for target in catalogue.targets}
    for source, target in zip(sources, added, strict=True):
        outlines = [(project_points(target.reference_from_target, target.corners_xy), GREEN)]
        outlines += [(polygon_xy, BLUE) for polygon_xy in target.regions.values()]
        picture = with_outlines(Pyramid(over(read_reference(source), 128)), outlines, PREVIEW_SIDE)
        preview = project.previews / f"{target.name}.jpg"
        try:
            write_bytes(preview, encode(picture, "JPEG"))
            shown = f"Its box: {preview}"
        except OSError as error:
            shown = f"Its preview could not be written: {error.strerror}."
        faults = weaknesses(
            target, catalogue.look_alikes(listed[unicodedata.normalize("NFC", target.name)])
        )
        yield (
            f"Added {target.name}: a {target.kind} of {target.wh[0]}x{target.wh[1]} pixels, "
            f"and a {'weak' if faults else 'good'} reference. {shown}"
        )
        yield from (f"  {fault}" for fault in faults)


def _opened(project: Project, added: Sequence[Target]) -> Finder:
    """Opening describes the new targets, so that the next `align` starts at once."""
    # Another target's fault is for `run` and `align` to name.
    with suppress(PlanemarkError):
        return open_project(project)
    return Finder(added)
