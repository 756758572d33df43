"""Where a photo shows a marking of any design, and its silhouette with the wear filled in."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product

import cv2
import numpy as np

from pipeline_core.engine.runtime import Network
from pipeline_core.engine.shape.crops import CELL_PX, DEEPEST_STRIDE
from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    from_evened,
    overlap,
    project,
    resizing,
    shift,
    stretch,
)
from pipeline_core.media.images import resize, scaled_wh, size_wh
from pipeline_core.media.pyramid import Pyramid

# The spotter knows markings of 20 to 170 pixels. The finest view has this many pixels, or, of a
# large picture, enough for a marking of 60.
FINEST_PIXELS, LEAST_SCALE = 480_000, 1 / 3
VIEW_RATIO, COARSEST_SIDE = 2.2, 200
TILE_PX, TILE_MARGIN_PX = 1024, 96
# These two bound the work, and decide no verdict.
LEAST_PROBABILITY, MOST_IN_A_TILE = 0.08, 48
# In standard deviations from its centre: where a marking's paint mostly lies, and where it ends.
CORE, REACH = 2.4, 4.0
# Pieces of paint are cut at this logit, and joined across such gaps. One that no centre claims is
# a marking about this often.
PAINT_LOGIT, GAP_PX, PIECE_SHARE = -1.5, 5, 0.5
LEAST_PX, MOST_PX = 16, 220
SAME_SPOT = 0.75
CLOSE_VIEW_PX, CLOSE_MARKING_PX = 192, 80

# A probability, a silhouette, and where that lies in a tile.
_Found = tuple[float, Array, Array]


@dataclass(frozen=True, eq=False)
class Spot:
    probability: float
    # From 0 to 1.
    silhouette: Array
    photo_from_silhouette: Array

    @cached_property
    def corners_xy(self) -> Array:
        photo_from_even = self.photo_from_silhouette @ from_evened(self.silhouette, 1, 1)
        return project(photo_from_even, 4 * UNIT_CORNERS - 2)


def find_spots(spotter: Network, photo: Pyramid) -> list[Spot]:
    """The likeliest first."""
    spots = [
        spot
        for pixels, photo_from_view in _views(photo)
        for spot in _in_view(spotter, pixels, photo_from_view)
    ]
    kept: list[Spot] = []
    for spot in sorted(spots, key=lambda spot: -spot.probability):
        if all(overlap(spot.corners_xy, other.corners_xy) < SAME_SPOT for other in kept):
            kept.append(spot)
    return kept


def opinion_on(spotter: Network, photo: Pyramid, ink_xy: Array) -> tuple[float, float]:
    """From a wider view than the fitter has: the logits of a marking's centre amid these points,
    and of its paint on them."""
    step = max(1.0, float(np.ptp(ink_xy, axis=0).max()) / CLOSE_MARKING_PX)
    middle = (CLOSE_VIEW_PX - 1) / 2
    photo_from_view = shift(*ink_xy.mean(axis=0)) @ stretch(step, step) @ shift(-middle, -middle)
    (cells,), ((paint,),) = spotter(photo.view(photo_from_view, (CLOSE_VIEW_PX,) * 2)[None])
    x, y = project(np.linalg.inv(photo_from_view), ink_xy).round().clip(0, 2 * middle).astype(int).T
    amid = slice(len(cells[0]) // 2 - 1, len(cells[0]) // 2 + 1)
    return float(cells[0, amid, amid].max()), float(paint[y, x].mean())


def _views(photo: Pyramid) -> Iterator[tuple[Array, Array]]:
    scale = min(1.0, max(LEAST_SCALE, float(np.sqrt(FINEST_PIXELS / np.prod(photo.wh)))))
    pixels = photo.shrunk(max(scaled_wh(photo.wh, scale)))
    while True:
        yield pixels, resizing(size_wh(pixels), photo.wh)
        if max(pixels.shape) <= COARSEST_SIDE:
            return
        pixels = resize(pixels, scaled_wh(size_wh(pixels), 1 / VIEW_RATIO))


def _in_view(spotter: Network, pixels: Array, photo_from_view: Array) -> Iterator[Spot]:
    """In tiles, each of which answers for its middle and sees a margin round it."""
    for top, left in product(*(range(0, side, TILE_PX) for side in pixels.shape[:2])):
        y, x = max(0, top - TILE_MARGIN_PX), max(0, left - TILE_MARGIN_PX)
        tile = pixels[y : top + TILE_PX + TILE_MARGIN_PX, x : left + TILE_PX + TILE_MARGIN_PX]
        below, beside = (-side % DEEPEST_STRIDE for side in tile.shape[:2])
        padded = cv2.copyMakeBorder(tile, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        (cells,), ((paint,),) = spotter(padded[None])
        paint = paint[: tile.shape[0], : tile.shape[1]]
        centred = (
            spot for cell in _peaks(cells[0]) for spot in _round_a_centre(cells, cell, paint)
        )
        for probability, silhouette, corner_xy in chain(centred, _in_one_piece(paint)):
            middle_xy = corner_xy + np.divide(size_wh(silhouette), 2) + (x - left, y - top)
            if (np.abs(middle_xy - TILE_PX / 2) < TILE_PX / 2 + CELL_PX).all():
                yield Spot(
                    probability, silhouette, photo_from_view @ shift(x, y) @ shift(*corner_xy)
                )


def _in_one_piece(paint: Array) -> Iterator[_Found]:
    """Paint that hangs together. A long, thin marking has no clear centre."""
    is_paint = (paint > PAINT_LOGIT).astype(np.uint8)
    joined = cv2.dilate(is_paint, np.ones((GAP_PX, GAP_PX)))
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(joined)
    for label in 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA])[:MOST_IN_A_TILE]:
        x, y, width, height, _ = boxes[label]
        if LEAST_PX <= max(width, height) - GAP_PX <= MOST_PX:
            box = np.s_[y : y + height, x : x + width]
            silhouette = _sigmoid(paint[box]) * (pieces[box] == label)
            sureness = float(np.square(silhouette).sum() / silhouette.sum())
            yield PIECE_SHARE * sureness**2, silhouette, np.array([x, y])


def _sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _peaks(logits: Array) -> Array:
    least = np.log(LEAST_PROBABILITY / (1 - LEAST_PROBABILITY))
    is_peak = (logits >= cv2.dilate(logits, np.ones((3, 3)))) & (logits > least)
    return np.argwhere(is_peak)[np.argsort(-logits[is_peak])[:MOST_IN_A_TILE]]


def _round_a_centre(cells: Array, cell: Array, paint: Array) -> Iterator[_Found]:
    """The pieces of paint that lie mostly in the ellipse that the cell gives, if there are any."""
    logit, *offset_xy, log_wide, log_tall, slant = cells[:, cell[0], cell[1]]
    centre_xy = CELL_PX * (cell[::-1] + offset_xy + 0.5) - 0.5
    deviation_xy, slant = np.exp([log_wide, log_tall]) + 1, np.clip(slant, -0.95, 0.95)
    (x0, y0), (x1, y1) = (
        np.clip(centre_xy + side * REACH * deviation_xy, 0, size_wh(paint)).astype(int)
        for side in (-1, 1)
    )
    if x1 <= x0 or y1 <= y0:
        return
    window = _sigmoid(paint[y0:y1, x0:x1])
    x = (np.arange(x0, x1) - centre_xy[0]) / deviation_xy[0]
    y = (np.arange(y0, y1)[:, None] - centre_xy[1]) / deviation_xy[1]
    distance = np.sqrt((x - slant * y) ** 2 / (1 - slant**2) + y**2)
    is_paint = (window > 0.3 * window.max()) & (distance < REACH)
    count, pieces = cv2.connectedComponents(is_paint.astype(np.uint8))
    in_core = np.bincount(pieces[is_paint & (distance < CORE)], minlength=count)
    is_own = (in_core > 0.5 * np.bincount(pieces.ravel()))[pieces.astype(int)]
    if is_own.any():
        silhouette = window * cv2.dilate(is_own.astype(np.uint8), np.ones((3, 3)))
        yield float(_sigmoid(logit)), silhouette, np.array([x0, y0])
