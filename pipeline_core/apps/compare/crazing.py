"""Craquelure, dust and abrasion: marks so many and so faint that they would pass for noise."""

from collections.abc import Iterator

import cv2
import numpy as np

from pipeline_core.apps.compare.noise import Noise
from pipeline_core.apps.compare.pieces import MAY_BE_LIGHT, Piece, parts
from pipeline_core.apps.compare.tiles import CELL, Tile, to_cells
from pipeline_core.geometry.plane import Array

# Noise is as often lighter as darker. Marks all lean one way, which skews the difference.
LEAST_SKEW = 0.55
# In grey levels.
LEAST_SPREAD = 2.5
LEAST_CELLS = 16
# After the marks and the patches, which measure better.
FIRST_SCALE = 200


def find_crazing(tile: Tile, difference: Array, noise: Noise, seen: Array) -> Iterator[Piece]:
    levels = cv2.extractChannel(difference, 0)
    # Where both photos have detail, a difference in sharpness would lean one way too.
    weights = np.float32(seen > 0) / (1 + noise.busy * (noise.misfit[0] / noise.grain[0]))
    total, moments = to_cells(weights) + 1e-6, []
    for _ in range(3):
        weights *= levels
        moments.append(to_cells(weights) / total)
    mean, square, cube = moments
    spread = np.sqrt((square - mean**2).clip(1e-3))
    skew = (cube - 3 * mean * spread**2 - mean**3) / spread**3
    # Medians over cells, which a single mark does not move.
    is_crazed = np.abs(cv2.medianBlur(skew, 5)) > LEAST_SKEW
    is_crazed &= cv2.medianBlur(spread, 5) > LEAST_SPREAD
    if is_crazed.sum() < LEAST_CELLS:
        return
    crazed = is_crazed.repeat(CELL, axis=0).repeat(CELL, axis=1) & (seen > 0)
    for window, own in parts(crazed, crazed & tile.in_core, 0):
        if own.sum() >= LEAST_CELLS * CELL**2:
            shown, scale = own & tile.in_core[window], FIRST_SCALE + tile.level.halvings
            yield Piece.of(tile, scale, window, shown, difference[window], MAY_BE_LIGHT)
