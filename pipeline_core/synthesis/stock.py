"""A stock of made-up targets and grounds, drawn on every core, from which views are painted."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import over, resize, scaled_wh, size_wh
from pipeline_core.store.params import Compute
from pipeline_core.synthesis.clutter import clutter
from pipeline_core.synthesis.drawings import drawing
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.pictures import picture
from pipeline_core.synthesis.roads import road, shadowed
from pipeline_core.targets.target import SPRITE_MARGIN, Target
from pipeline_core.workers import map_on_workers

GROUND_WH = (256, 256)
# The roots of the areas of made-up sprites, with their margins.
PICTURE_PX, DRAWING_PX = 184, 112
IN_ONE_JOB = 50

type Draw[Drawn] = Callable[[np.random.Generator, Materials], Drawn]


@dataclass(frozen=True)
class Sprite:
    """RGBA: a target's box, and `SPRITE_MARGIN` round it."""

    pixels: Array
    aspect: float
    is_shape: bool

    @classmethod
    def of(cls, target: Target) -> "Sprite":
        return cls(target.sprite, target.aspect, target.kind == "shape")


@dataclass(frozen=True)
class Stock:
    materials: Materials
    seed: int
    compute: Compute

    def sprites(self, pictures: int, drawings: int) -> list[Sprite]:
        return [
            Sprite(pixels, pixels.shape[1] / pixels.shape[0], draw is _drawing_sprite)
            for draw, count in ((_picture_sprite, pictures), (_drawing_sprite, drawings))
            for pixels in self.drawn(draw, count)
        ]

    def grounds(self, count: int) -> list[Array]:
        return self.drawn(_ground, count)

    def roads(self, count: int) -> list[Array]:
        return self.drawn(road_ground, count)

    def drawn[Drawn](self, draw: Draw[Drawn], count: int) -> list[Drawn]:
        jobs = [range(count)[first : first + IN_ONE_JOB] for first in range(0, count, IN_ONE_JOB)]
        done = map_on_workers(partial(self._some, draw), jobs, self.compute)
        return [pixels for some in done for pixels in some]

    def _some[Drawn](self, draw: Draw[Drawn], indices: range) -> list[Drawn]:
        kind = zlib.crc32(draw.__name__.encode())
        return [draw(np.random.default_rng([self.seed, kind, i]), self.materials) for i in indices]


def road_ground(rng: np.random.Generator, materials: Materials) -> Array:
    surface = road(rng, clutter(rng, materials.photos, GROUND_WH, 0))
    return cv2.GaussianBlur(shadowed(rng, surface), (0, 0), rng.uniform(0.4, 1.2))


def _ground(rng: np.random.Generator, materials: Materials) -> Array:
    """Often other pictures, which the encoder must not take for its targets."""
    ground = clutter(rng, materials.photos, GROUND_WH, 0.4)
    for _ in range(rng.integers(1, 5) * (rng.random() < 0.45)):
        other = picture(rng, materials, int(rng.uniform(70, 300)))
        turned = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360) * (rng.random() < 0.6), 1)
        turned[:, 2] = rng.random(2) * GROUND_WH - turned[:, :2] @ size_wh(other) / 2
        ground = over(cv2.warpAffine(other, turned, GROUND_WH), ground)
    return ground


def _picture_sprite(rng: np.random.Generator, materials: Materials) -> Array:
    """The box may lie inside a larger picture, which then shows as its surroundings."""
    rgba = picture(rng, materials)
    is_cropped = rgba[..., 3].all() and rng.random() < 0.3
    return _sized(rgba if is_cropped else _with_margin(rgba), PICTURE_PX)


def _drawing_sprite(rng: np.random.Generator, materials: Materials) -> Array:
    mask = drawing(rng, materials)
    return _sized(_with_margin(np.dstack([np.full_like(mask, 255)] * 3 + [mask])), DRAWING_PX)


def _with_margin(rgba: Array) -> Array:
    x, y = (round(SPRITE_MARGIN * side) for side in size_wh(rgba))
    padded = cv2.copyMakeBorder(rgba, y, y, x, x, cv2.BORDER_REPLICATE)
    padded[..., 3] = np.pad(rgba[..., 3], ((y, y), (x, x)))
    return padded


def _sized(rgba: Array, size_px: int) -> Array:
    return resize(rgba, scaled_wh(size_wh(rgba), size_px / np.sqrt(rgba[..., 0].size)))
