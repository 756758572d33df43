"""Cracks, flakes and holes: what differs over a few pixels of a level, against its surroundings."""

import cv2
import numpy as np

from pipeline_core.apps.compare.crazing import find_crazing
from pipeline_core.apps.compare.noise import Noise, busyness, detail
from pipeline_core.apps.compare.pair import Evened
from pipeline_core.apps.compare.pieces import BLOOM, Piece, above_half_height, distance_from, parts
from pipeline_core.apps.compare.tiles import to_cells, to_pixels
from pipeline_core.geometry.plane import Array

# In standard deviations: where a mark ends, what it must reach, and its least sum above the first.
EDGE, PEAK, LEAST_EXCESS = 3.5, 9.0, 20.0
# In grey levels. JPEG's ringing can be a little less.
LEAST_CONTRAST = 12.0
# A mark exceeds nine tenths of its surroundings so many times, in deviations and in grey levels.
OVER_SCORES, OVER_SIZES = 5.0, 4.0
# And the light's unevenness so many times. Where the light has moved, a glint can be very bright.
OVER_SHADE, OVER_GLINT = 5.0, 13.0
SHEEN_PX, AROUND_PX = 4, 24
# The share of the sheen that is not known.
SHEEN_DOUBT = 0.2


def find_marks(pair: Evened, unevenness: float) -> tuple[list[Piece], Array]:
    """Also, for each cell that is seen, the least peak in grey levels that would be listed."""
    tile, seen = pair.fitted.tile, pair.seen
    blocks = _sheen(pair.difference, seen)
    sheen = to_pixels(np.linalg.norm(blocks, axis=2), SHEEN_PX)
    mask = None if seen.all() else seen
    difference = cv2.subtract(pair.difference, to_pixels(blocks, SHEEN_PX), mask=mask)
    details = detail(pair.before), detail(pair.after)
    noise = Noise.of(difference, busyness(*details), seen)
    scores = noise.scores(difference, (SHEEN_DOUBT * sheen) ** 2)
    in_core, pieces = tile.in_core, list(find_crazing(tile, difference, noise, seen))
    for window, own in parts(scores > EDGE, (scores > PEAK) & in_core, AROUND_PX):
        score, inside = scores[window], difference[window][own]
        contrast = float(np.linalg.norm(inside, axis=1).max())
        if (score[own] - EDGE).sum() < LEAST_EXCESS or contrast < LEAST_CONTRAST:
            continue
        sizes, away = np.linalg.norm(difference[window], axis=2), distance_from(own)
        shown = above_half_height(sizes, own, 5) & in_core[window]
        # Other marks are left out, or a field of flakes would hide each of them.
        others = cv2.dilate(np.uint8(score > 3 * PEAK), np.ones((9, 9))) > 0
        around = (away > 3) & (seen[window] > 0) & ~others
        usual = [_most(field[around]) for field in (score, sizes, sheen[window])]
        over_noise = min(
            score[own].max() / max(PEAK, OVER_SCORES * usual[0]),
            contrast / max(LEAST_CONTRAST, OVER_SIZES * usual[1]),
        )
        if over_noise < 1 or not shown.any():
            continue
        # The photo with more detail there is the one that has the mark.
        is_new = details[1][window][own].sum() > details[0][window][own].sum()
        is_pale = (inside[:, 0].sum() > 0) == is_new
        is_at_rim = not seen[window][away < 2].all()
        bar = (OVER_GLINT if is_pale or is_at_rim else OVER_SHADE) * (unevenness + usual[2] / 3)
        clarity = float(min(over_noise, contrast / (bar + 1e-6)))
        if pair.fitted.is_blown_out(window, around):
            clarity = min(clarity, BLOOM)
        pieces.append(
            Piece.of(tile, tile.level.halvings, window, shown, difference[window], clarity)
        )
    is_used = to_cells(seen * in_core) > 127
    return pieces, np.maximum(PEAK * noise.deviation[is_used], LEAST_CONTRAST)


def _most(values: Array) -> float:
    """The value that nine tenths stay under."""
    rank = int(0.9 * len(values))
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


def _sheen(difference: Array, seen: Array) -> Array:
    """The difference without its marks. A median keeps the edge of a shadow, and leaves no halo."""
    blocks, share = to_cells(difference, SHEEN_PX), to_cells(seen, SHEEN_PX)
    if share.min() < 255:
        known = (share == 255).astype(np.float32)[..., None]
        nearby = cv2.blur(blocks * known, (7, 7)) / (cv2.blur(known, (7, 7))[..., None] + 1e-6)
        blocks = np.where(known, blocks, nearby)
    return cv2.medianBlur(blocks, 5)
