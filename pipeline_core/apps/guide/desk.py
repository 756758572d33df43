"""What the guide's page asks for, apart from HTTP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline_core.apps.add.adding import add_and_assess
from pipeline_core.apps.filing import JPEG_START, file_capture
from pipeline_core.apps.guide.faults import still_fault
from pipeline_core.apps.guide.guidance import SENTENCES, TOLERANCE, Guidance
from pipeline_core.apps.guide.outlines import distance, placed_in, reference_view
from pipeline_core.apps.track.tracker import Tracker
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.proposal import Proposal
from pipeline_core.errors import ImageError, NoTargetError, PlanemarkError, TargetError
from pipeline_core.files import files_under
from pipeline_core.geometry.plane import Array, extent, is_front_view
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import Encoded, read_rgb
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.captures import (
    Capture,
    View,
    capture_with,
    captures_of,
    discard,
    read_history,
)
from pipeline_core.store.project import Project
from pipeline_core.targets.render import Source
from pipeline_core.targets.sources import is_reference
from pipeline_core.targets.target import name_key

MOST_VISITORS = 16
Wh = tuple[int, int]


@dataclass
class _Visit:
    tracker: Tracker
    # The wanted outline, in a frame of a given size.
    wanted_in: Callable[[Wh], Array]
    guide: Guidance | None = None
    # Where the stream last showed the target.
    framed: View | None = None

    def guide_for(self, wh: Wh) -> Guidance:
        if self.guide is None or self.guide.frame_wh != wh:
            self.guide = Guidance(self.wanted_in(wh), wh)
        return self.guide

    def found_in(self, still: Pyramid) -> Alignment | None:
        finder = self.tracker.finder
        if (found := finder.search(still)) or not self.framed:
            return next(iter(found), None)
        # The tracker holds on to a target that is too changed to be found afresh.
        (target,), last_xy = finder.targets, _placed(self.framed, still.wh)
        last = Proposal(target, Warp.between(target.corners_xy, last_xy))
        return next(finder.answers(still, [last]), None)

    def is_in_place(self, still: Alignment) -> bool:
        """A still may show more than the stream does, all round."""
        guide, wh = self.guide or self.guide_for(still.photo.wh), still.photo.wh
        wanted_xy, middle_xy = placed_in(wh, guide.wanted_xy, guide.frame_wh), np.divide(wh, 2)
        zoom = extent(still.corners) / extent(wanted_xy) if self.framed else 1
        return distance(still.corners, middle_xy + zoom * (wanted_xy - middle_xy)) < TOLERANCE


class Desk:
    """Not for several threads at once."""

    def __init__(self, project: Project, open_finder: Callable[[], Finder]) -> None:
        self._project, self._open_finder = project, open_finder
        self._visits: dict[tuple[str, str, str], _Visit] = {}
        # Only these can be retaken.
        self._stored: dict[tuple[str, str], Capture] = {}
        self._last_added: tuple[object, list[str]] | None = None
        self._finder: Finder | None = None
        self._files: object = None
        self._reopen()

    def targets(self, chosen: str) -> dict[str, Any]:
        """Their names, and the captures of the chosen one."""
        captures, faults = read_history(self._project.history, chosen)
        try:
            self._reopen()
        except PlanemarkError as error:
            faults.append(str(error))
        return {
            "names": [target.name for target in (self._finder.targets if self._finder else [])],
            "captures": [
                {"id": one.folder.name, "time": one.time, "forced": one.forced} for one in captures
            ],
            "faults": faults,
        }

    def look(self, visitor: str, target: str, view: str, jpeg: bytes) -> dict[str, Any]:
        visit, pixels = self._visit(visitor, target, view), _decoded(jpeg)
        guide = visit.guide_for((pixels.shape[1], pixels.shape[0]))
        found = next(iter(visit.tracker.track(pixels)), None)
        if found:
            visit.framed = View(wh=guide.frame_wh, corners=found.corners.round(2).tolist())
        instruction = guide.instruct(found)
        return {
            "instruction": instruction,
            "sentence": SENTENCES[instruction],
            "corners": found and found.corners.tolist(),
            "wanted": guide.wanted_xy.tolist(),
        }

    def capture(
        self, visitor: str, target: str, view: str, jpeg: bytes, is_forced: bool, replaces: str
    ) -> dict[str, Any]:
        """The full-size picture is measured anew, since the camera may have moved."""
        visit, still = self._visit(visitor, target, view), Pyramid(_decoded(jpeg))
        # The page sends a picture again if the answer was lost.
        if earlier := capture_with(self._project.history, target, jpeg):
            return {"stored": earlier.folder.name, "forced": earlier.forced}
        if (found := visit.found_in(still)) is None:
            raise ImageError("The picture does not show enough of the target, and was not stored.")
        is_in_place, fault = visit.is_in_place(found), still_fault(found)
        if visit.guide:
            visit.guide.tried(None if is_forced else fault)
        if (fault or not is_in_place) and not is_forced:
            return {"stored": None, "fault": fault}
        forced = SENTENCES[fault].partition(":")[0] if fault else None
        forced = forced or (None if is_in_place else "The camera was not in its place")
        framed = visit.framed and visit.framed.model_dump()
        stored = file_capture(self._project.history, jpeg, found, forced=forced, framed=framed)
        self._stored[target, stored.folder.name] = stored
        if retaken := self._stored.pop((target, replaces), None):
            discard(retaken)
        return {"stored": stored.folder.name, "forced": forced}

    def add_target(self, name: str, corners: Sequence[Sequence[float]], jpeg: bytes) -> list[str]:
        """Returns its weaknesses. The same request twice adds it once."""
        _decoded(jpeg)
        if not is_front_view(np.array(corners)):
            raise TargetError(
                "The corners cross or are out of order. Green goes on the target's top-left, "
                "and the others follow clockwise."
            )
        if self._last_added and self._last_added[0] == (name, corners, jpeg):
            return self._last_added[1]
        if self._reference(name):
            raise TargetError(f"There is already a target named {name}. Give another name.")
        source = Source(Path("picture.jpg"), name, "photo", corners=corners, picture=Encoded(jpeg))
        try:
            said = list(add_and_assess([source], self._project))
        except TargetError as error:
            raise TargetError(str(error).replace(str(source.path), "The picture")) from error
        self._last_added = (name, corners, jpeg), [line.strip() for line in said[1:]]
        return self._last_added[1]

    def _reopen(self) -> None:
        """If targets/ has changed."""
        files = [(path, path.lstat().st_mtime_ns) for path in files_under(self._project.targets)]
        if files == self._files:
            return
        try:
            self._finder = self._open_finder()
        except NoTargetError:
            self._finder = None  # The first one can be added on the page.
        self._files = files
        self._visits.clear()

    def _reference(self, name: str) -> Path | None:
        pictures = filter(is_reference, files_under(self._project.targets))
        return next((path for path in pictures if name_key(path.stem) == name_key(name)), None)

    def _visit(self, visitor: str, name: str, view: str) -> _Visit:
        if (key := (visitor, name, view)) not in self._visits:
            if len(self._visits) >= MOST_VISITORS:
                del self._visits[next(iter(self._visits))]
            self._visits[key] = self._new_visit(name, view)
        return self._visits[key]

    def _new_visit(self, name: str, view: str) -> _Visit:
        targets = self._finder.targets if self._finder else []
        target = next((target for target in targets if target.name == name), None)
        if target is None or self._finder is None:
            raise TargetError(f"There is no target {name!r}. Load the page again.")
        tracker = Tracker(self._finder.only([target]))
        if not view:
            path = self._reference(name) if target.kind == "photo" else None
            taken_wh = Pyramid.open(path).wh if path and path.suffix.lower() != ".svg" else None
            return _Visit(tracker, lambda wh: reference_view(target, wh, taken_wh))
        views = {one.folder.name: one.framed for one in captures_of(self._project.history, name)}
        if view not in views:
            raise TargetError(f"{name} has no capture {view!r}. Load the page again.")
        return _Visit(tracker, lambda wh: _placed(views[view], wh))


def _placed(view: View, wh: Wh) -> Array:
    return placed_in(wh, np.array(view.corners), view.wh)


def _decoded(jpeg: bytes) -> Array:
    if not jpeg.startswith(JPEG_START):
        raise ImageError("The upload is not a JPEG. Load the page again.")
    return read_rgb(jpeg)
