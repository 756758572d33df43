"""From frame to frame: a target that was aligned, and still looks the same, keeps its verdict."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.proposal import Pose, Proposal
from pipeline_core.engine.texture.bends import shows_a_bend, with_bend
from pipeline_core.engine.texture.parts import Part
from pipeline_core.engine.texture.patches import Patches
from pipeline_core.engine.texture.refine import FIRST, MIDDLE, POOR, ROUGH, TextureFit, better
from pipeline_core.engine.texture.steps import Step, exact_step, rough_step
from pipeline_core.engine.texture.tracks import track
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.pyramid import Pyramid

# It has changed if this share of its patches matched clearly a frame ago and now not at all,
CLEAR_CORRELATION, MOST_REPLACED = 0.75, 0.02
# or if its agreement, or how much of it is in frame, has moved by this share since it was judged.
MOST_DRIFT = 0.25
# An error under this share of the move from one frame to the next is not worth a finer level.
UNSEEN_ERROR = 0.05
# In its pixels: what the first level leaves of a move, beyond the noise.
COARSE_ERROR = 0.05

_patches = lru_cache(maxsize=64)(Patches.of)


@dataclass(frozen=True)
class Held:
    answer: Alignment
    # This frame's, from coarse to fine.
    _steps: list[Step]
    # In the frame that was judged: the first step, and the error bar over the fit's own.
    _judged: Step
    _widening: float

    @classmethod
    def of(cls, answer: Alignment) -> "Held | None":
        pose, photo = answer.pose, answer.photo
        if answer.reason or not (part := Part.in_view(Proposal(pose.target, pose.warp), photo)):
            return None
        step = _step(photo, pose, _patches(part, *FIRST), reach=0)
        if step is None or step.agreement < POOR:
            return None
        fit = replace(TextureFit.of([step], step), error_px=answer.measurement.error_px)
        return cls(answer, [step], step, answer.error_px / fit.least_error_px)

    def followed(self, photo: Pyramid, plane: Warp) -> "Held | None":
        """In the next frame, where it should lie on about this plane. None if it must be judged."""
        before, part = self.answer.pose, self._judged.tracks.patches.part
        first = self._first_step(photo, Pose(before.target, replace(plane, bend=before.warp.bend)))
        if first is None:
            return None
        steps, last = [first], first
        moved_px = np.hypot(*(first.pose.corners_xy - before.corners_xy).T).mean()
        if first.error_px > UNSEEN_ERROR * moved_px and part.finest_px_in(first.pose) >= MIDDLE[0]:
            fine = _step(photo, first.pose, _patches(part, *MIDDLE), reach=0)
            if fine is None or any(_is_replaced(old, fine) for old in self._steps[1:]):
                return None
            steps, last = [first, fine], better(first, fine)
        fit = TextureFit.of(steps, last)
        coarse_px = COARSE_ERROR * first.scale if last is first else 0
        error_px = math.hypot(self._widening * fit.least_error_px, coarse_px)
        answer = replace(self.answer, measurement=fit.plain(), error_px=error_px, photo=photo)
        return replace(self, answer=answer, _steps=steps)

    def _first_step(self, photo: Pyramid, guess: Pose) -> Step | None:
        patches = self._judged.tracks.patches
        step = _step(photo, guess, patches, reach=1)
        if step and self._is_as_before(step):
            return step
        # After a jolt, patches may only have been out of reach.
        if step and step.agreement >= POOR:
            nearer: Pose | None = step.pose
        else:
            nearer = rough_step(track(photo, guess, _patches(patches.part, *ROUGH), reach=1))
        step = _step(photo, _bent_as(guess, nearer), patches, reach=0) if nearer else None
        return step if step and self._is_as_before(step) else None

    def _is_as_before(self, step: Step) -> bool:
        judged = self._judged
        has_slid = abs(step.tracks.in_frame.sum() / judged.tracks.in_frame.sum() - 1) > MOST_DRIFT
        has_faded = step.agreement < (1 - MOST_DRIFT) * judged.agreement
        return not (has_slid or has_faded or _is_replaced(self._steps[0], step))


def _is_replaced(before: Step, now: Step) -> bool:
    old, new = before.tracks, now.tracks
    replaced = old.matched & (old.correlation > CLEAR_CORRELATION) & new.in_frame & ~new.matched
    return bool(replaced.sum() > MOST_REPLACED * new.in_frame.sum())


def _step(photo: Pyramid, start: Pose, patches: Patches, reach: int) -> Step | None:
    """A bend is fitted anew only if the old one leaves misfits."""
    step = exact_step(track(photo, start, patches, reach), patches.part)
    if step and shows_a_bend(step):
        return with_bend(step, patches.part)
    return replace(step, pose=_bent_as(start, step.pose)) if step and start.warp.bend else step


def _bent_as(bent: Pose, other: Pose) -> Pose:
    return Pose(other.target, Warp(other.photo_from_target, other.warp.bend or bent.warp.bend))
