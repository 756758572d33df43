"""Damp, soot and bleaching: what is so wide and soft that it has been evened out as light."""

from collections.abc import Iterator

import cv2
import numpy as np

from pipeline_core.apps.compare.light import Light, solved
from pipeline_core.apps.compare.noise import OPPONENT
from pipeline_core.apps.compare.pair import Evened
from pipeline_core.apps.compare.pieces import MAY_BE_LIGHT, Piece, parts
from pipeline_core.apps.compare.tiles import to_cells, to_pixels
from pipeline_core.geometry.plane import Array

# Lamps make brightness slope or bow across a surface. For each degree of polynomial: the share by
# which a shade departs from the nearest one.
DEPARTURES = {1: 0.2, 2: 0.1}
# In grey levels. Of near black, a share says little.
DARK = 20
SCALE = 300


def find_shades(pair: Evened, light: Light) -> Iterator[Piece]:
    tile, seen = pair.fitted.tile, to_cells(pair.seen) == 255
    if not seen.any():
        return
    gain = tile.at_cells(light.gain, light.field_from_view).mean(axis=2)
    before, after = (to_cells(one).mean(axis=2) for one in (pair.before, pair.after))
    # With what the fitted light has left, but without small things, which are patches.
    left = cv2.medianBlur(np.float32(seen * np.log((after + DARK) / (before + DARK))), 5)
    rise = np.log(gain) + left
    for scale, (degree, least) in enumerate(DEPARTURES.items(), SCALE):
        share = np.float32(seen * _beyond_polynomial(rise, seen, degree, least / 3))
        sizes = to_pixels(np.abs(cv2.medianBlur(share, 3))) * (pair.seen > 0)
        for window, own in parts(sizes > least / 2, sizes > least, 0):
            difference = (to_pixels(share)[window][..., None] * pair.before[window]) @ OPPONENT.T
            yield Piece.of(tile, scale, window, own, difference, MAY_BE_LIGHT)


def _beyond_polynomial(values: Array, used: Array, degree: int, usual: float) -> Array:
    """What a robust fit leaves."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in values.shape), indexing="ij")
    terms = np.polynomial.legendre.legvander2d(x, y, (degree, degree))
    rest = values - np.median(values[used])
    for _ in range(5):
        weights = 1 / (1 + (rest[used] / usual) ** 2)
        fit = solved(terms[used], values[used], weights, np.full(terms.shape[2], 1e-3))
        rest = values - terms @ fit
    return rest
