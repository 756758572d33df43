"""The misfit that alignment leaves between two photos, measured between the two themselves."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pipeline_core.apps.compare.tiles import CELL, MARGIN, Level, Tile, to_cells
from pipeline_core.engine.texture.patches import even_contrast
from pipeline_core.geometry.plane import Array, resizing
from pipeline_core.media.images import grey

# In cells. Slips vary over far more than a mark's width, so that they cannot take one out.
STIFFNESS = 1.5
DAMPING = 2.0
# A cell has detail if it varies more than this, with its contrast evened out.
LEAST_VARIANCE = 200.0


@dataclass(frozen=True)
class Slips:
    """For each cell of a level, how far off the later photo shows it, in view pixels."""

    level: Level
    cells: Array

    @classmethod
    def none(cls, level: Level) -> "Slips":
        return cls(level, np.zeros((*(-(-n // CELL) for n in level.wh[::-1]), 2), np.float32))

    def of(self, tile: Tile) -> Array:
        view_from_cells = self.level.view_from_level @ resizing((1, 1), (CELL, CELL))
        return tile.at_cells(self.cells, np.linalg.inv(view_from_cells))

    def record(self, tile: Tile, cells: Array) -> None:
        (x, y), ring = np.floor_divide(tile.core_xy, CELL), MARGIN // CELL
        core = cells[ring:-ring, ring:-ring]
        self.cells[y : y + core.shape[0], x : x + core.shape[1]] = core


class Likeness:
    """Of two tiles' detail, cell by cell, whatever the light."""

    def __init__(self, before: Array, after: Array, seen: Array) -> None:
        self._first, self._second = (
            even_contrast(grey(picture)).astype(np.float32) - 128 for picture in (before, after)
        )
        self._seen = (to_cells(seen) == 255).astype(np.float32)
        self._variances = to_cells(self._first**2), to_cells(self._second**2)

    @cached_property
    def correlation(self) -> Array:
        spread = np.sqrt(self._variances[0] * self._variances[1]) + 0.1 * LEAST_VARIANCE
        return self._seen * (to_cells(self._first * self._second) / spread).clip(0)

    @property
    def has_detail(self) -> Array:
        """In either tile."""
        return self._seen * np.maximum(*self._variances) > LEAST_VARIANCE

    def slip(self) -> Array:
        """One step of Lucas-Kanade for each cell, in the tile's pixels."""
        both, gap = self._first + self._second, self._first - self._second
        dx, dy = (cv2.Sobel(both, cv2.CV_32F, x, 1 - x, scale=1 / 16) for x in (1, 0))
        # A cell that has changed has no say.
        weights = self.correlation**3
        xx, xy, yy, along_x, along_y = (
            cv2.GaussianBlur(weights * to_cells(product), (0, 0), STIFFNESS)
            for product in (dx * dx, dx * dy, dy * dy, dx * gap, dy * gap)
        )
        xx, yy = xx + DAMPING, yy + DAMPING
        step = np.dstack([yy * along_x - xy * along_y, xx * along_y - xy * along_x])
        return (step / (xx * yy - xy * xy)[..., None]).clip(-1.5, 1.5)
