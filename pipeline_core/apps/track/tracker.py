"""HomoNav's tracking regime: measure where the target was, and search only when it is lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline_core.engine.aligner import Aligner
from pipeline_core.engine.alignment import Alignment, without_overlaps
from pipeline_core.engine.proposal import Guess
from pipeline_core.geometry.plane import Array, extent, homography_between
from pipeline_core.media.images import PictureSource
from pipeline_core.media.pyramid import Pyramid

# While lost, every frame gets the first search, and one in this many the wider ones too.
# While partly hidden, one in this many gets the first search.
WIDE_SEARCH_EVERY = 3
# A move of under this many error bars is mostly noise, and is followed only slowly.
NOISE_BARS = 2.0
NOISE_PX = (0.3, 0.8)
LEAST_GAIN = 0.12


@dataclass(frozen=True)
class _Track:
    """Only poses are carried over. Each frame is measured against the reference, so none drifts."""

    answer: Alignment
    velocity_xy: Array


class Tracker:
    """Follows targets through consecutive frames. Make one with `load` or `from_reference`."""

    def __init__(self, aligner: Aligner) -> None:
        self.aligner = aligner
        self._tracks: list[_Track] = []
        self._lost_frames = 0

    @classmethod
    def load(cls, folder: str | Path, threads: int | None = None) -> "Tracker":
        return cls(Aligner.load(folder, threads))

    @classmethod
    def from_reference(
        cls, path: str | Path, box: Sequence[float] | None = None, threads: int | None = None
    ) -> "Tracker":
        return cls(Aligner.from_reference(path, box, threads))

    def track(self, frame: PictureSource) -> list[Alignment]:
        """The targets in the next frame, as `Aligner.align` gives them."""
        photo = Pyramid.open(frame)
        tracks = [new for old in self._tracks if (new := self._followed(photo, old))]
        # A marking leaves the frame as the next one enters, so shapes are sought all the time.
        is_held = any(t.answer.verdict == "aligned" and t.answer.paint_left is None for t in tracks)
        is_wide = self._lost_frames % WIDE_SEARCH_EVERY == 0
        is_glimpsed = any(track.answer.paint_left is None for track in tracks)
        if not is_held and (is_wide or not is_glimpsed):
            found = self.aligner.search(photo, None if is_wide and not is_glimpsed else 1)
            tracks += [_Track(answer, np.zeros((4, 2))) for answer in found]
        answers = without_overlaps(track.answer for track in tracks)
        is_found = any(answer.verdict == "aligned" for answer in answers)
        self._lost_frames = 0 if is_found else self._lost_frames + 1
        self._tracks = [track for track in tracks if track.answer in answers]
        return answers

    def _followed(self, photo: Pyramid, track: _Track) -> _Track | None:
        before, target = track.answer, track.answer.pose.target
        ahead = homography_between(target.corners_xy, before.corners + track.velocity_xy)
        starts = [
            Guess(target, ahead, before.pose.support, is_close=True),
            Guess(target, before.pose.photo_from_target, before.pose.support),
        ]
        answer = None
        for start in filter(lambda start: start.is_plausible, starts[bool(before.reason) :]):
            answer = self.aligner.measurer.settle(photo, [start]) or answer
            if answer and answer.verdict == "aligned":
                break
        if answer is None:
            return None
        moved_xy = answer.corners - before.corners
        if answer.reason or before.reason or np.abs(moved_xy).max() > extent(before.corners) / 2:
            return _Track(answer, np.zeros((4, 2)))
        return _Track(_steadied(answer, before.corners), 0.8 * moved_xy)


def _steadied(answer: Alignment, before_xy: Array) -> Alignment:
    moved_xy = answer.corners - before_xy
    noise_px = np.clip(NOISE_BARS * answer.error_px, *NOISE_PX)
    gain = np.clip((np.hypot(*moved_xy.T).mean() / noise_px) ** 3, LEAST_GAIN, 1)
    if gain == 1:
        return answer
    matrix = homography_between(answer.pose.target.corners_xy, before_xy + gain * moved_xy)
    pose = replace(answer.pose, photo_from_target=matrix)
    return replace(answer, fit=replace(answer.fit, pose=pose))
