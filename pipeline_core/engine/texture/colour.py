"""Colour, which the refiner does not see: editions of one design may differ in nothing else."""

from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.measurement import Measurement
from pipeline_core.geometry.plane import Array, resizing
from pipeline_core.media.images import resize
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

SIDE = 24
# Red against green, and yellow against blue.
OPPONENTS = np.array([[1, -1, 0], [0.5, 0.5, -1]], np.float32)
GREY = np.full(3, 1 / 3, np.float32)
# In grey levels. With less colour than this on either side, there is none to compare.
LEAST_CHROMA = 8.0
# The match then, since nothing speaks against it.
NO_COLOUR = 1.0
KEPT_SHARE = 0.9


def colour_match(fit: Measurement, photo: Pyramid, is_bgr: bool = False) -> float:
    """The correlation of colours round the patches that agree, from -1 to 1."""
    target = fit.pose.target
    near_agreeing = np.zeros((SIDE, SIDE), np.uint8)
    x, y = (fit.unit_xy[fit.agrees] * SIDE).astype(int).T
    near_agreeing[y, x] = 1
    near_agreeing[SIDE // 2, SIDE // 2] |= not fit.agrees.any()
    compared = cv2.dilate(near_agreeing, np.ones((3, 3))) > 0
    view_wh = (2 * SIDE, 2 * SIDE)
    seen = photo.view(fit.pose.photo_from_target @ resizing(view_wh, target.wh), view_wh)
    seen = resize(seen, (SIDE, SIDE))[..., :: -1 if is_bgr else 1]
    cells = np.stack([_thumbnail(target), seen])[:, compared]
    # The rim of something gaudy in front of the target would outweigh all the rest.
    oddness = np.linalg.norm(_own_colour(cells[1]) - _own_colour(cells[0]), axis=1)
    ours, theirs = map(
        _own_colour, cells[:, oddness.argsort()[: int(KEPT_SHARE * len(oddness)) + 1]]
    )
    spreads = [np.sqrt(np.sum(chroma**2) / len(chroma)) for chroma in (ours, theirs)]
    if min(spreads) < LEAST_CHROMA:
        return NO_COLOUR
    return float(np.sum(ours * theirs) / len(ours) / (spreads[0] * spreads[1]))


@lru_cache(maxsize=1024)
def _thumbnail(target: Target) -> Array:
    return resize(target.image, (SIDE, SIDE))


def _own_colour(rgb: Array) -> Array:
    """(N, 2) chroma, less what brightness explains: that much is a tint, or the light's colour."""
    brightness, chroma = rgb @ GREY, rgb @ OPPONENTS.T
    brightness, chroma = brightness - brightness.mean(), chroma - chroma.mean(axis=0)
    return chroma - np.outer(brightness, brightness @ chroma / (brightness @ brightness + 1e-6))
