"""Measure a photo target's pose against the reference itself, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.proposal import Pose, Proposal
from pipeline_core.engine.texture.bends import BENT_FROM, shows_a_bend, with_bend
from pipeline_core.engine.texture.lens import off_plane_px
from pipeline_core.engine.texture.parts import Part
from pipeline_core.engine.texture.patches import Patches
from pipeline_core.engine.texture.steps import Step, exact_step, rough_step
from pipeline_core.engine.texture.tracks import track
from pipeline_core.geometry.plane import extent, project
from pipeline_core.media.pyramid import Pyramid

# The root of the rectified area at each level, and about how many patches are tracked there.
ROUGH, FIRST, MIDDLE, FINE = (64, 64), (128, 128), (256, 200), (448, 300)
# A strong bend is measured with more patches, and on one more level.
BENT = ((256, 400), (448, 700), (800, 1200))
# Beyond those, only so many tiles are rectified, at sizes that are at most this far apart.
TILES, BENT_TILES, TILED_STEP = 48, 160, 3
# In a blurred photo a finer level sees only noise, and a few chance matches fit all too well.
LEAST_FINE_POINTS = 24
# These bound the work, and decide no verdict. Shares of the patches, and pixels of a level.
HOPELESS, POOR, NEARLY_ALL = 0.1, 0.5, 0.9
MOST_PASSES, LEAST_GROWTH = 6, 0.02
SMALL_STEP, EXACT_ENOUGH_PX, LIKELY = 0.04, 0.1, 0.5


@dataclass(frozen=True, kw_only=True)
class TextureFit(Measurement):
    part: Part
    # The steps at the first level, at the finest one that is seen clearly, and that gave the pose.
    first: Step
    finest: Step
    last: Step

    @classmethod
    def of(cls, steps: Sequence[Step], last: Step) -> "TextureFit":
        """`steps` are from coarse to fine."""
        best = max(steps, key=lambda step: step.agreement)
        seen, patches = best.tracks.in_frame, best.tracks.patches
        return cls(
            last.pose,
            (patches.target_xy[seen] + 0.5) / patches.part.target.wh,
            best.agrees[seen],
            patches.part.share * float(seen.mean()),
            last.error_px,
            part=patches.part,
            first=steps[0],
            finest=[step for step in steps if step.agreement >= POOR * best.agreement][-1],
            last=last,
        )

    def plain(self) -> Measurement:
        """Without the steps' pictures, which an answer need not carry."""
        return Measurement(self.pose, self.unit_xy, self.agrees, self.share_in_frame, self.error_px)

    @cached_property
    def least_error_px(self) -> float:
        """What noise leaves open of its corners, and how far they lie off the plane."""
        bent_xy = self.pose.warp.to_photo(self.pose.target.corners_xy)
        bent_px = np.hypot(*(bent_xy - self.pose.corners_xy).T).mean()
        return float(np.linalg.norm([self.error_px, bent_px, off_plane_px(self.last), 0.02]))


class TextureRefiner:
    def __init__(self) -> None:
        self._patches = lru_cache(maxsize=384)(Patches.of)
        self._tiles = lru_cache(maxsize=32)(self._tiles_of)

    def refine(self, photo: Pyramid, guess: Proposal) -> TextureFit | None:
        part = Part.in_view(guess, photo)
        if part is None or (first := self._first_step(photo, part, guess)) is None:
            return None
        finest_px = part.finest_px_in(first.pose)
        steps, last = [first], first
        if first.agreement >= HOPELESS or guess.is_exact:
            start = guess if guess.is_exact and first.agreement < POOR else first.pose
            level, most_px = FIRST, min(finest_px, MIDDLE[0]) if guess.is_close else finest_px
            while finer := [one for one in _finer_levels(last, most_px) if one > level]:
                level = finer[0]
                step = self._step(photo, part, start, self._patches(part, *level))
                if step is None:
                    break
                steps.append(step)
                last = better(last, step)
                start = last.pose
        if last is steps[-1] and finest_px > FINE[0] and not guess.is_close:
            last = self._at_full_size(photo, part, last, finest_px)
        return TextureFit.of(steps, last)

    def _first_step(self, photo: Pyramid, part: Part, guess: Proposal) -> Step | None:
        patches = self._patches(part, *FIRST)
        if guess.is_close:
            return self._step(photo, part, guess, patches, reach=1)

        def direct() -> Step | None:
            return self._step(photo, part, guess, patches, reach=int(not guess.is_exact))

        def from_coarse() -> Step | None:
            coarse = self._patches(part, *ROUGH)
            pose = rough_step(track(photo, guess, coarse, reach=1))
            # A step that mends much is not exact.
            if pose and pose.distance(guess) > SMALL_STEP:
                pose = rough_step(track(photo, pose, coarse, reach=1))
            return self._step(photo, part, pose, patches) if pose else None

        # Fine rules and small print are a blur at the coarse level, which may lead astray.
        usual, other = (direct, from_coarse) if guess.is_exact else (from_coarse, direct)
        step = usual()
        if guess.probability < LIKELY or (step and step.agreement >= POOR):
            return step
        return max(filter(None, [step, other()]), key=lambda one: one.agreement, default=None)

    def _step(
        self, photo: Pyramid, part: Part, pose: Pose, patches: Patches, reach: int = 0
    ) -> Step | None:
        """Through a bend it is taken again, since more patches then come within reach."""
        best = None
        for _ in range(MOST_PASSES):
            step = exact_step(track(photo, pose, patches, 1 if pose.warp.bend else reach), part)
            if step is None:
                break
            is_bending = shows_a_bend(step)
            step = with_bend(step, part) if is_bending or pose.warp.bend else step
            if best and step.agreement < best.agreement:
                break
            has_grown = best is None or step.agreement > best.agreement + LEAST_GROWTH
            best, pose = step, step.pose
            # It is over once all that can be seen is within reach.
            if not (is_bending and has_grown and pose.warp.bend) or step.agreement > NEARLY_ALL:
                break
        return best

    def _at_full_size(self, photo: Pyramid, part: Part, last: Step, finest_px: float) -> Step:
        # In steps of the root of two, so that the tiles serve other photos too.
        full_px = FINE[0] * 2 ** (np.floor(2 * np.log2(finest_px / FINE[0])) / 2)
        size_px = extent(project(last.pose.photo_from_target, part.corners_xy)) / last.scale
        while size_px < 0.75 * full_px and last.error_px > EXACT_ENOUGH_PX:
            size_px = full_px / TILED_STEP ** np.ceil(
                np.log(full_px / size_px) / np.log(TILED_STEP) - 1
            )
            tiles = self._tiles(part, round(size_px), BENT_TILES if last.pose.warp.bend else TILES)
            step = exact_step(track(photo, last.pose, tiles, reach=0), part)
            if step and (last.pose.warp.bend or shows_a_bend(step)):
                step = with_bend(step, part)
            if step is None or better(last, step) is last:
                break
            last = step
        return last

    def _tiles_of(self, part: Part, size_px: int, count: int) -> Patches:
        return Patches.round(part, size_px, Patches.of(part, MIDDLE[0], count).target_xy)


def _finer_levels(step: Step, finest_px: float) -> list[tuple[int, int]]:
    """A bend may show only at a fine level, and a sure plane needs only the finest."""
    if step.pose.warp.bend:
        return [one for one in BENT if one[0] <= finest_px]
    levels = [one for one in (MIDDLE, FINE) if one[0] <= finest_px]
    is_sure = step.error_in_view_px < 0.3 * step.scale and step.shared_misfit < BENT_FROM / 2
    return levels[-1:] if is_sure else levels


def better(coarse: Step, fine: Step) -> Step:
    """A step may never spoil a better pose."""
    if fine.agrees.sum() < LEAST_FINE_POINTS:
        return coarse
    is_bent = fine.pose.warp.bend and fine.agreement > POOR * coarse.agreement
    return fine if is_bent or fine.error_px < coarse.error_px else coarse
