"""One tile of both photos, alike in all but what has changed."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pipeline_core.apps.compare.focus import equally_sharp
from pipeline_core.apps.compare.light import CLIPPED, WHITISH, Light
from pipeline_core.apps.compare.noise import OPPONENT
from pipeline_core.apps.compare.slips import Likeness
from pipeline_core.apps.compare.tiles import Sighting, Tile, sampled
from pipeline_core.geometry.plane import Array

# In a tile's pixels. A smaller slip is not worth sampling the photo again.
LEAST_SLIP = 0.15


@dataclass(frozen=True)
class Fitted:
    """The later photo is bent onto the earlier."""

    tile: Tile
    before: Array
    after: Array
    # 255 on the target where both have it in frame.
    seen: Array
    slips: Array

    @classmethod
    def of(
        cls, tile: Tile, before: Sighting, after: Sighting, slips: Array, steps: int
    ) -> "Fitted":
        """`slips` are the first guess, which each step improves."""
        first, in_first = sampled(before.photo, tile.places(before))
        shown = in_first & tile.surface(before.target)
        second, in_second = sampled(after.photo, tile.places(after, slips))
        for _ in range(steps):
            step = Likeness(first, second, shown & in_second).slip()
            if np.abs(step).max() < LEAST_SLIP:
                break
            slips = slips + step * (1 << tile.level.halvings)
            second, in_second = sampled(after.photo, tile.places(after, slips))
        return cls(tile, first, second, shown & in_second, slips)

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.before, self.after, self.seen)

    def is_blown_out(self, window: tuple[slice, slice], where: Array) -> bool:
        """In only one of the photos, over most of `where`."""
        first, second = (one[window][where].min(axis=1) for one in (self.before, self.after))
        is_blown = (np.maximum(first, second) > CLIPPED) & (np.minimum(first, second) < WHITISH)
        return bool(2 * is_blown.sum() > len(is_blown))


@dataclass(frozen=True)
class Evened:
    """Equally sharp, and both in the later photo's light."""

    fitted: Fitted
    before: Array
    after: Array
    blur_px: float

    @classmethod
    def of(cls, fitted: Fitted, light: Light) -> "Evened":
        relit = light.on(fitted.tile, fitted.before, fitted.after)
        return cls(fitted, *equally_sharp(relit, np.float32(fitted.after), fitted.seen))

    @cached_property
    def seen(self) -> Array:
        """Less the rim, into which the blur has carried what lies round the target."""
        side = 2 * round(1 + 1.5 * self.blur_px) + 1
        return cv2.erode(self.fitted.seen, np.ones((side, side), np.uint8))

    @cached_property
    def difference(self) -> Array:
        """In opponent colours."""
        return cv2.transform(self.after - self.before, OPPONENT)
