"""The front view that two photos share, at their full resolution and each halving, in tiles."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.blas import one_blas_thread
from pipeline_core.geometry.plane import Array, extent, project, resizing, shift, stretch
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

# Slips, light and noise are known for each cell of so many pixels.
CELL = 16
TILE, MARGIN = 640, 2 * CELL
# The coarsest level, which is one tile, has at most this root of its area.
OVERVIEW_PX = 560
LEAST_SIDE = 2 * CELL


@dataclass(frozen=True)
class Sighting:
    """A target in a photo."""

    target: Target
    photo: Pyramid
    warp: Warp
    # Why the aligner is uncertain, if it is.
    doubt: str | None = None
    paint_left: float | None = None

    @classmethod
    def of(cls, found: Alignment) -> "Sighting":
        return cls(found.pose.target, found.photo, found.pose.warp, found.reason, found.paint_left)

    @classmethod
    def of_reference(cls, target: Target) -> "Sighting":
        details_from_target = np.linalg.inv(target.from_size(target.details_wh))
        return cls(target, Pyramid(target.details), Warp(details_from_target))

    def shows(self, target_xy: Array) -> Array:
        photo_xy = self.warp.to_photo(target_xy)
        return np.asarray(((photo_xy >= -0.5) & (photo_xy < self.photo.wh)).all(axis=1))


@dataclass(frozen=True)
class Level:
    halvings: int
    view_wh: tuple[int, int]
    target_from_view: Array

    @property
    def wh(self) -> tuple[int, int]:
        return self.view_wh[0] >> self.halvings, self.view_wh[1] >> self.halvings

    @property
    def view_from_level(self) -> Array:
        return resizing((1, 1), (1 << self.halvings,) * 2)

    def whole(self) -> "Tile":
        return Tile(self, (0, 0), self.wh)

    def tiles(self, side: int = TILE) -> Iterator["Tile"]:
        """Of about one size, since a sliver has too few cells to tell its noise."""
        width, height = self.wh
        across, down = (CELL * -(-n // (CELL * -(-n // side))) for n in self.wh)
        for y in range(0, height, down):
            for x in range(0, width, across):
                yield Tile(self, (x, y), (min(across, width - x), min(down, height - y)))


@dataclass(frozen=True)
class Tile:
    """A part of a level: its core, and a margin that gives it context."""

    level: Level
    core_xy: tuple[int, int]
    core_wh: tuple[int, int]

    @property
    def cells_wh(self) -> tuple[int, int]:
        return -(-(self.core_wh[0] + 2 * MARGIN) // CELL), -(
            -(self.core_wh[1] + 2 * MARGIN) // CELL
        )

    @property
    def wh(self) -> tuple[int, int]:
        return CELL * self.cells_wh[0], CELL * self.cells_wh[1]

    @property
    def core(self) -> tuple[slice, slice]:
        return np.s_[MARGIN : MARGIN + self.core_wh[1], MARGIN : MARGIN + self.core_wh[0]]

    @cached_property
    def in_core(self) -> Array:
        mask = np.zeros(self.wh[::-1], bool)
        mask[self.core] = True
        return mask

    @cached_property
    def view_from_tile(self) -> Array:
        return self.level.view_from_level @ shift(*np.subtract(self.core_xy, MARGIN))

    def at_cells(self, field: Array, field_from_view: Array) -> Array:
        """A smooth field's values at the cells' centres."""
        field_from_cells = field_from_view @ self.view_from_tile @ resizing((1, 1), (CELL, CELL))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            field, field_from_cells[:2], self.cells_wh, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    def places(self, sighting: Sighting, slips: Array | None = None) -> Array:
        """(height, width, 2): each pixel in the photo. `slips` move each cell, in view pixels."""
        columns, rows = self.cells_wh
        # With a ring of cells more, between which the outermost pixels lie.
        y, x = CELL * np.mgrid[-1 : rows + 1, -1 : columns + 1] + (CELL - 1) / 2
        view_xy = project(self.view_from_tile, np.c_[x.ravel(), y.ravel()])
        if slips is not None:
            view_xy += np.pad(slips, ((1, 1), (1, 1), (0, 0)), "edge").reshape(-1, 2)
        photo_xy = sighting.warp.to_photo(project(self.level.target_from_view, view_xy))
        return photo_xy.reshape(*x.shape, 2).astype(np.float32)

    def surface(self, target: Target) -> Array:
        """255 on the target, and 0 beyond the view and where its reference is transparent."""
        mask = np.zeros(self.wh[::-1], np.uint8)
        left, top = np.subtract(MARGIN, self.core_xy)
        mask[max(top, 0) : top + self.level.wh[1], max(left, 0) : left + self.level.wh[0]] = 255
        if target.kind == "photo" and target.mask.min() < 128:
            target_from_tile = self.level.target_from_view @ self.view_from_tile
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            mask[cv2.warpAffine(target.mask, target_from_tile[:2], self.wh, flags=flags) < 128] = 0
        return mask


@contextmanager
def tile_workers() -> Iterator[ThreadPoolExecutor]:
    """One for each core."""
    with one_blas_thread(), ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        yield pool


def sampled(photo: Pyramid, places: Array) -> tuple[Array, Array]:
    """The photo's pixels at a tile's `places`, and a mask of those that are in its frame."""
    middle = places[len(places) // 2 - 1 :, places.shape[1] // 2 - 1 :]
    step_px = extent(middle[[0, 0, 1, 1], [0, 1, 1, 0]]) / CELL
    halvings = int(np.clip(np.log2(1.1 * step_px + 1e-9), 0, np.log2(max(1, min(photo.wh) / 4))))
    side = 1 << halvings
    level_xy, last_xy = (places + 0.5) / side - 0.5, np.floor_divide(photo.wh, side) - 1
    x0, y0 = (level_xy.min(axis=(0, 1)) - 4).clip(0, last_xy).astype(int)
    x1, y1 = (level_xy.max(axis=(0, 1)) + 4).clip(0, last_xy).astype(int)
    photo_from_part, wh = resizing((1, 1), (side, side)) @ shift(x0, y0), (x1 - x0 + 1, y1 - y0 + 1)
    part = photo.view(photo_from_part, wh) if halvings else photo.pixels[y0 : y1 + 1, x0 : x1 + 1]
    if step_px > 1.2 * side:  # Or a print's screen would alias.
        part = cv2.GaussianBlur(part, (0, 0), 0.5 * np.sqrt((step_px / side) ** 2 - 1))
    cells_xy = level_xy - np.array([x0, y0], np.float32)
    part_xy = to_pixels(cells_xy)[CELL:-CELL, CELL:-CELL]
    frame = np.full(2, -0.75), np.subtract(size_wh(part), 0.25)
    if cv2.inRange(cells_xy, *frame).all():
        in_frame: Array = np.full(part_xy.shape[:2], 255, np.uint8)
    else:
        in_frame = cv2.inRange(part_xy, *frame)
    # OpenCV samples four channels in less than half the time of three.
    part = cv2.cvtColor(part, cv2.COLOR_RGB2RGBA)
    pixels = cv2.remap(part, part_xy, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), in_frame


def to_cells(pixels: Array, side: int = CELL) -> Array:
    """The mean of each cell."""
    if pixels.dtype == np.float32 and not len(pixels) % side:
        # Whole rows add up several times faster than cells do.
        rows = pixels.reshape(-1, side, *pixels.shape[1:]).sum(axis=1)
        return cv2.resize(rows, None, fx=1 / side, fy=1, interpolation=cv2.INTER_AREA) / side
    return cv2.resize(pixels, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)


def to_pixels(cells: Array, side: int = CELL) -> Array:
    return cv2.resize(cells, None, fx=side, fy=side, interpolation=cv2.INTER_LINEAR)


def shared_levels(before: Sighting, after: Sighting) -> list[Level]:
    """Coarsest first. They span what both photos have in frame, and are none if that is nothing."""
    target, steps = before.target, 64
    y, x = np.mgrid[:steps, :steps]
    target_from_grid = resizing((steps, steps), target.wh)
    grid_xy = np.c_[x.ravel(), y.ravel()]
    target_xy = project(target_from_grid, grid_xy)
    shared_xy = grid_xy[before.shows(target_xy) & after.shows(target_xy)]
    if not len(shared_xy):
        return []
    ends = np.array([shared_xy.min(axis=0) - 1.5, shared_xy.max(axis=0) + 1.5])
    (x0, y0), (x1, y1) = project(target_from_grid, ends.clip(-0.5, steps - 0.5))
    box_xy = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])
    scale = min(extent(one.warp.to_photo(box_xy)) for one in (before, after)) / extent(box_xy)
    width, height = (max(LEAST_SIDE, round(scale * side)) for side in (x1 - x0, y1 - y0))
    target_from_view = shift(x0, y0) @ stretch((x1 - x0) / width, (y1 - y0) / height)
    coarsest = int(np.ceil(np.log2(max(1, np.sqrt(width * height) / OVERVIEW_PX))))
    return [
        Level(halvings, (width, height), target_from_view @ shift(0.5, 0.5))
        for halvings in range(coarsest, -1, -1)
    ]
