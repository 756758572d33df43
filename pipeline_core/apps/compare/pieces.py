"""What one level of one tile shows of a change."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.apps.compare.tiles import Tile
from pipeline_core.geometry.plane import Array, project

Window = tuple[slice, slice]
# The clarity of what lies in a blown-out area, whose bloom takes any form.
BLOOM = 0.8
# And of what a change of lamps could make just as well.
MAY_BE_LIGHT = 0.5


@dataclass(frozen=True)
class Piece:
    # Pieces of one scale never cover the same place twice. The lowest measures best.
    scale: int
    # Each is (N, 2), in view pixels, as are the area and the mass.
    outlines: list[Array]
    area: float
    # The summed difference, which blur does not change. A scale that sees only a part has less.
    mass: float
    # In grey levels. It is negative if the place has darkened.
    contrast: float
    # How far the difference exceeds what noise or light could make. Over 1, it is a change.
    clarity: float

    @classmethod
    def of(
        cls, tile: Tile, scale: int, window: Window, own: Array, difference: Array, clarity: float
    ) -> "Piece":
        """`own` and `difference` are those of the tile's `window`."""
        corner_xy, side = (window[1].start, window[0].start), 1 << tile.level.halvings
        outlines, _ = cv2.findContours(
            own.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner_xy
        )
        inside = difference[own]
        sizes = np.linalg.norm(inside, axis=1)
        return cls(
            scale,
            [project(tile.view_from_tile, outline[:, 0]) for outline in outlines],
            len(inside) * side**2,
            float(sizes.sum()) * side**2,
            float(np.copysign(np.quantile(sizes, 0.75), inside[:, 0].sum())),
            clarity,
        )


def parts(mask: Array, seeds: Array, margin: int) -> Iterator[tuple[Window, Array]]:
    """Each connected part that holds a seed: a window round it, and its mask there."""
    if not seeds.any():
        return
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    for label in np.setdiff1d(labels[seeds], 0):
        x, y, width, height, _ = boxes[label].tolist()
        left, top = max(0, x - margin), max(0, y - margin)
        window = np.s_[top : y + height + margin, left : x + width + margin]
        yield window, labels[window] == label


def above_half_height(sizes: Array, own: Array, side: int) -> Array:
    """Where a blurred mark truly ends."""
    return own & (sizes >= 0.5 * cv2.dilate(sizes * own, np.ones((side, side), np.uint8)))


def distance_from(own: Array) -> Array:
    return cv2.distanceTransform((~own).astype(np.uint8), cv2.DIST_L2, 3)
