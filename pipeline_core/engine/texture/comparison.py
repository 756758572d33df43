"""Where the photo differs from a fitted reference, pixel by pixel."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import cv2
import numpy as np

from pipeline_core.engine.texture.patches import CONTRAST_GAIN, even_contrast
from pipeline_core.engine.texture.refine import TextureFit
from pipeline_core.geometry.plane import Array, project, resizing
from pipeline_core.media.images import grey, size_wh
from pipeline_core.media.pyramid import Pyramid

CELL_PX = 4
# Evened pictures have a variance of about 1 where they show anything.
LEAST_DETAIL = 0.25
# Pictures that have nothing in common differ by the sum of their variances.
LEAST_DIFFERENCE = 0.38
# The sides of the windows in which differences are sought, in cells, and how many of each are kept.
WINDOWS = ((5, 4), (11, 2), (21, 2), (43, 1))
LEAST_DENSITY = 0.05


class Spot(NamedTuple):
    """A square in the level's frame."""

    centre_xy: Array
    side_px: float
    # The share of its cells that differ.
    density: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """At the finest level that the photo shows clearly."""

    fit: TextureFit
    photo: Pyramid
    seen_rgb: Array
    # Both evened.
    own: Array
    seen: Array
    # One for each cell.
    is_compared: Array
    own_detail: Array
    seen_detail: Array
    differs: Array

    @classmethod
    def of(cls, fit: TextureFit, photo: Pyramid) -> "Comparison":
        tracks, warp = fit.finest.tracks, fit.pose.warp
        patches, own = tracks.patches, tracks.patches.softened(tracks.blur_px).evened
        some_xy = patches.target_xy[::8]
        moved_px = np.abs(warp.to_photo(some_xy) - tracks.pose.warp.to_photo(some_xy)).max()
        rgb, seen = tracks.rgb, tracks.evened
        if moved_px > 0.6 * fit.finest.scale:
            rgb = patches.cut(partial(photo.view_through, warp))
            seen = even_contrast(grey(rgb))
        columns, rows = (side // CELL_PX for side in size_wh(own))
        own, seen = (image[: rows * CELL_PX, : columns * CELL_PX] for image in (own, seen))
        middle = np.full_like(own, 128)
        own_detail, seen_detail, difference = (
            _mean_square(cv2.absdiff(*pair))
            for pair in ((own, middle), (seen, middle), (own, seen))
        )
        target_from_cell = patches.target_from_level @ resizing((1, 1), (CELL_PX, CELL_PX))
        is_compared = _shown(fit, photo, target_from_cell, (columns, rows))
        least = np.maximum(LEAST_DIFFERENCE * (own_detail + seen_detail), LEAST_DETAIL)
        details = own_detail > LEAST_DETAIL, seen_detail > LEAST_DETAIL
        return cls(
            fit, photo, rgb, own, seen, is_compared, *details, is_compared & (difference > least)
        )

    @cached_property
    def spots(self) -> list[Spot]:
        """Where the most detail is gone and has other detail in its place, at each size."""
        gone, new = (np.float32(self.differs & one) for one in (self.own_detail, self.seen_detail))
        spots = []
        for side, count in WINDOWS:
            if side > 1.5 * min(self.differs.shape):
                break
            blur = partial(cv2.blur, ksize=(side, side), borderType=cv2.BORDER_CONSTANT)
            density = blur(cv2.min(blur(gone), blur(new)), ksize=(side // 4 * 2 + 1,) * 2)
            # Or a cover, which differs all over, would take every spot.
            round_it = blur(np.float32(self.differs), ksize=(3 * side,) * 2)
            worth = density * (density > LEAST_DENSITY) * np.square(np.square(1 - round_it))
            for _ in range(count):
                _, most, _, (x, y) = cv2.minMaxLoc(worth)
                if most <= 0:
                    break
                centre_xy = CELL_PX * np.array([x + 0.5, y + 0.5])
                spots.append(Spot(centre_xy, CELL_PX * side, density[y, x]))
                cv2.circle(worth, (x, y), max(side, max(worth.shape) // 8), (0,), -1)
        return spots

    @cached_property
    def panel(self) -> tuple[int, int, int, int]:
        """The box round the largest piece that differs, in cells: x, y, width and height."""
        side = max(3, round(np.sqrt(self.differs.size) / 16)) | 1
        dense = cv2.blur(np.float32(self.differs), (side, side)) > 0.4
        pieces = cv2.morphologyEx(dense.view(np.uint8), cv2.MORPH_OPEN, np.ones((side, side)))
        count, _, boxes, _ = cv2.connectedComponentsWithStats(pieces)
        return tuple(boxes[1 + boxes[1:, 4].argmax(), :4].tolist()) if count > 1 else (0, 0, 0, 0)

    def in_target(self, level_xy: Array) -> Array:
        return project(self.fit.finest.tracks.patches.target_from_level, [level_xy])[0]


def _shown(fit: TextureFit, photo: Pyramid, target_from_view: Array, wh: tuple[int, int]) -> Array:
    """Which pixels of a view of the target are opaque and in frame."""
    photo_from_view = fit.pose.photo_from_target @ target_from_view
    # Evening spreads what lies beyond the photo's edge a little way into it.
    in_frame = cv2.erode(within(photo.wh, photo_from_view, wh).view(np.uint8), np.ones((5, 5)))
    inside = in_frame.view(bool) & within(fit.part.target.wh, target_from_view, wh)
    if fit.part.ground is None:
        return inside
    return inside & (fit.part.opacity(target_from_view, wh) > 200)


def within(source_wh: tuple[int, int], source_from_view: Array, wh: tuple[int, int]) -> Array:
    """Which pixels of the view lie within the source."""
    matrix = resizing(source_wh, (256, 256)) @ source_from_view
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(np.ones((256, 256), np.uint8), matrix, wh, flags=flags) > 0


def _mean_square(levels: Array) -> Array:
    """For each cell, in units of an evened picture's variance."""
    squares = cv2.multiply(levels, levels, scale=1 / CONTRAST_GAIN)
    for _ in range(CELL_PX // 2):  # Halving is several times faster than any other ratio.
        squares = cv2.resize(squares, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return squares / np.float32(CONTRAST_GAIN)
