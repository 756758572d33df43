"""What the guide's page asks for, apart from HTTP."""

import io
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pipeline_core.apps.add.adding import add_and_assess
from pipeline_core.apps.filing import file_capture
from pipeline_core.apps.guide import guidance
from pipeline_core.apps.track.tracker import Tracker
from pipeline_core.engine.aligner import Aligner
from pipeline_core.engine.alignment import Alignment
from pipeline_core.errors import ImageError, NoTargetError, TargetError
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import read_rgb, size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.captures import captures_of
from pipeline_core.store.project import Project
from pipeline_core.targets.render import Source
from pipeline_core.targets.target import Target

MOST_VISITORS = 16
JPEG_START = b"\xff\xd8\xff"


@dataclass
class _Visit:
    tracker: Tracker
    target: Target
    # The earlier capture to repeat, with the size of its frame.
    earlier: tuple[Array, tuple[int, int]] | None
    guide: guidance.Guidance = field(default_factory=guidance.Guidance)

    def wanted_xy(self, wh: tuple[int, int]) -> Array:
        if self.earlier:
            return guidance.placed_in(wh, *self.earlier)
        return guidance.reference_view(self.target, wh)

    def own(self, found: Sequence[Alignment]) -> Alignment | None:
        return next((one for one in found if one.target == self.target.name), None)


class Desk:
    """Not for several threads at once."""

    def __init__(self, project: Project, open_aligner: Callable[[], Aligner]) -> None:
        self._project, self._open_aligner = project, open_aligner
        self._visits: dict[tuple[str, str, str], _Visit] = {}
        self._aligner: Aligner | None = None
        self._reopen()

    def targets(self) -> list[dict[str, Any]]:
        return [
            {
                "name": target.name,
                "captures": [
                    {"id": capture.folder.name, "time": capture.time}
                    for capture in captures_of(self._project.history, target.name)
                ],
            }
            for target in (self._aligner.targets if self._aligner else [])
        ]

    def look(self, visitor: str, target: str, view: str, jpeg: bytes) -> dict[str, Any]:
        visit, pixels = self._visit(visitor, target, view), _decoded(jpeg)
        found, wanted_xy = visit.own(visit.tracker.track(pixels)), visit.wanted_xy(size_wh(pixels))
        instruction = visit.guide.instruct(found, wanted_xy)
        return {
            "instruction": instruction,
            "sentence": guidance.SENTENCES[instruction],
            "corners": found.corners.tolist() if found and not found.reason else None,
            "wanted": wanted_xy.tolist(),
        }

    def capture(self, visitor: str, target: str, view: str, jpeg: bytes) -> dict[str, Any]:
        """The full-size picture is measured anew, since the camera may have moved."""
        visit, photo = self._visit(visitor, target, view), Pyramid(_decoded(jpeg))
        found = visit.own(visit.tracker.aligner.search(photo))
        visit.guide = guidance.Guidance()
        if (
            found is None
            or found.reason
            or guidance.distance(found.corners, visit.wanted_xy(photo.wh)) > guidance.TOLERANCE
            or guidance.picture_fault(found)
        ):
            return {"stored": None}
        return {"stored": file_capture(self._project.history, jpeg, found).folder.name}

    def add_target(self, name: str, corners: Sequence[Sequence[float]], jpeg: bytes) -> list[str]:
        _decoded(jpeg)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "picture.jpg")).write_bytes(jpeg)
            try:
                said = list(
                    add_and_assess([Source(path, name, "photo", corners=corners)], self._project)
                )
            except TargetError as error:
                message = str(error).replace(str(path), "The picture").replace(" with --name", "")
                raise TargetError(message) from error
        self._reopen()
        return [line.strip() for line in said[1:]]

    def _reopen(self) -> None:
        self._visits.clear()
        try:
            self._aligner = self._open_aligner()
        except NoTargetError:
            self._aligner = None  # The first one can be added on the page.

    def _visit(self, visitor: str, name: str, view: str) -> _Visit:
        key = visitor, name, view
        if key not in self._visits:
            targets = self._aligner.targets if self._aligner else []
            target = next((target for target in targets if target.name == name), None)
            if target is None or self._aligner is None:
                raise TargetError(f"There is no target {name!r}. Load the page again.")
            captures = {c.folder.name: c for c in captures_of(self._project.history, name)}
            if view and view not in captures:
                raise TargetError(f"{name} has no capture {view!r}. Load the page again.")
            earlier = (np.array(captures[view].corners), captures[view].wh) if view else None
            if len(self._visits) >= MOST_VISITORS:
                del self._visits[next(iter(self._visits))]
            self._visits[key] = _Visit(Tracker(self._aligner.only([target])), target, earlier)
        return self._visits[key]


def _decoded(jpeg: bytes) -> Array:
    if not jpeg.startswith(JPEG_START):
        raise ImageError("The upload is not a JPEG. Load the page again.")
    return read_rgb(io.BytesIO(jpeg))
