"""HomoNav's tracking regime: measure where each target was, and search now and then for more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pipeline_core.apps.aligner import Aligner
from pipeline_core.engine.alignment import Alignment, without_overlaps
from pipeline_core.engine.blas import one_blas_thread
from pipeline_core.engine.finder import PLAINLY_SEEN, Finder
from pipeline_core.engine.proposal import Proposal, is_same_object
from pipeline_core.engine.texture.following import Held
from pipeline_core.engine.texture.judge import SURE
from pipeline_core.geometry.fitting import sigmoid
from pipeline_core.geometry.plane import Array, extent
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import PictureSource
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import of_kind

# One frame in so many gets the search's first looks, which find large targets, and all its looks.
LOOK_EVERY = {"held": (15, 60), "glimpsed": (2, 6), "lost": (1, 4), "surveying": (1, 1)}
TRY_HARDER_EVERY = 60
# A target is judged in one frame in so many, and whenever its look changes.
JUDGE_EVERY = 15
# The verdict of the frame before counts with this weight, and as no surer than this.
MEMORY, MOST_TRUST = 0.8, 0.9
# A move of under this many error bars is mostly noise, and is followed only slowly.
NOISE_BARS = 2.0
NOISE_PX = (0.3, 0.8)
LEAST_GAIN = 0.12


@dataclass(frozen=True)
class _Track:
    """Only poses are carried over. Each frame is measured against the reference, so none drifts."""

    answer: Alignment
    velocity_xy: Array
    held: Held | None = None


class Tracker:
    """Follows targets through consecutive frames."""

    def __init__(self, aligner: Aligner | Finder) -> None:
        """With the targets that it has now."""
        self.finder = aligner.finder if isinstance(aligner, Aligner) else aligner
        self._tracks: list[_Track] = []
        self._frames = 0
        self._has_shapes = bool(of_kind(self.finder.targets, "shape"))

    @classmethod
    def load(cls, folder: str | Path, threads: int | None = None) -> "Tracker":
        return cls(Aligner.load(folder, threads))

    @classmethod
    def from_reference(
        cls, path: PictureSource, box: Sequence[float] | None = None, threads: int | None = None
    ) -> "Tracker":
        return cls(Aligner.from_reference(path, box, threads))

    @one_blas_thread()
    def track(self, frame: PictureSource, *, bgr: bool = False) -> list[Alignment]:
        """The targets in the next frame, as `Aligner.align` gives them."""
        photo = Pyramid.open(frame, bgr)
        tracks = [new for old in self._tracks if (new := self._followed(photo, old))]
        tracks += [_Track(answer, np.zeros((4, 2))) for answer in self._further(photo, tracks)]
        answers = without_overlaps(track.answer for track in tracks)
        self._tracks = [track for track in tracks if track.answer in answers]
        self._frames += 1
        return answers

    def _further(self, photo: Pyramid, tracks: Sequence[_Track]) -> list[Alignment]:
        held = [track.answer.pose for track in tracks if track.answer.verdict == "aligned"]
        # A marking leaves the frame as the next one enters, so shapes are sought all the time.
        is_surveying = self._has_shapes and all(t.answer.paint_left is not None for t in tracks)
        state = "held" if held else "glimpsed" if tracks else "lost"
        first, whole = LOOK_EVERY["surveying" if is_surveying else state]
        if self._frames % first:
            return []
        count = (1 if held else 2) if self._frames % whole else None
        looks = islice(self.finder.looks(photo, held), count)
        # Another name for what is held is measured too, and may take its place.
        further = (
            proposal
            for proposal in chain(*looks)
            if not any(
                pose.target is proposal.target and is_same_object(pose, proposal) for pose in held
            )
        )
        found = list(self.finder.answers(photo, further))
        is_lost = not held and all(one.reason for one in found)
        if is_lost and not self._frames % TRY_HARDER_EVERY:
            return self.finder.try_harder(photo, found)
        return found

    def _followed(self, photo: Pyramid, track: _Track) -> _Track | None:
        before, target = track.answer, track.answer.pose.target
        ahead = Warp.between(target.corners_xy, before.corners + track.velocity_xy)
        is_due = not self._frames % JUDGE_EVERY
        held = track.held.followed(photo, ahead) if track.held and not is_due else None
        answer = held.answer if held else self._judged(photo, before, ahead)
        if answer is None:
            return None
        moved_xy = answer.corners - before.corners
        has_jumped = (
            answer.target != before.target or np.abs(moved_xy).max() > extent(before.corners) / 2
        )
        if not held:
            # By its own verdict, so that a doubt is looked into again in the next frame.
            held = self._held(answer)
            answer = answer if before.reason or has_jumped else _in_the_light_of(before, answer)
        if answer.reason or before.reason or has_jumped:
            return _Track(answer, np.zeros((4, 2)), held)
        return _Track(_steadied(answer, before.corners), 0.8 * moved_xy, held)

    def _judged(self, photo: Pyramid, before: Alignment, ahead: Warp) -> Alignment | None:
        target, answer = before.pose.target, None
        starts = [Proposal(target, ahead, is_close=True), Proposal(target, before.pose.warp)]
        for start in starts[1:] if before.reason else starts:
            if start.is_plausible:
                answer = next(self.finder.answers(photo, [start]), answer)
            if answer and (answer.verdict == "aligned" or answer.agreement > PLAINLY_SEEN):
                break
        return answer

    def _held(self, answer: Alignment) -> Held | None:
        """A shape, and a target that another may be taken for, is judged in every frame."""
        target = answer.pose.target
        is_plain = target.kind == "photo" and not self.finder.catalogue.look_alikes(target)
        return Held.of(answer) if is_plain else None


def _in_the_light_of(before: Alignment, answer: Alignment) -> Alignment:
    """A passing glint may look like other print, so one frame alone does not settle that."""
    if answer.reason_code not in (None, "edition") or answer.paint_left is not None:
        return answer
    old, new = np.clip([before.confidence, answer.confidence], 1e-6, (MOST_TRUST, 1 - 1e-6))
    confidence = float(sigmoid(MEMORY * np.log(old / (1 - old)) + np.log(new / (1 - new))))
    return replace(
        answer, confidence=confidence, reason=answer.reason if confidence < SURE else None
    )


def _steadied(answer: Alignment, before_xy: Array) -> Alignment:
    moved_xy = answer.corners - before_xy
    noise_px = np.clip(NOISE_BARS * answer.error_px, *NOISE_PX)
    gain = np.clip((np.hypot(*moved_xy.T).mean() / noise_px) ** 3, LEAST_GAIN, 1)
    if gain == 1:
        return answer
    warp = Warp.between(answer.pose.target.corners_xy, before_xy + gain * moved_xy)
    return answer.on_plane(warp.photo_from_target)
