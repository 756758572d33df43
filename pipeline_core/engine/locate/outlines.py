"""A photo from about the reference's own viewpoint, in other light: only its outlines are alike."""

from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from pipeline_core.engine.proposal import Proposal
from pipeline_core.geometry.plane import Array, extent, from_affine, resizing, shift
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import grey, resize, scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

# Roots of areas: the photo's, and the reference's as shares of that.
SIZE_PX, SHARES = 48, 0.92 ** np.arange(-1, 5)
ROLLS_DEGREES = (-14, -7, 0, 7, 14)
MARGIN_PX = 8
LEAST_LIKENESS, KEPT = 0.12, 2


def same_view(photo: Pyramid, target: Target) -> list[Proposal]:
    wh = scaled_wh(photo.wh, SIZE_PX / np.sqrt(np.prod(photo.wh)))
    seen = _directions(resize(grey(photo.shrunk(12 * SIZE_PX)), scaled_wh(wh, 3)), wh)
    seen = np.pad(seen, [(MARGIN_PX,), (MARGIN_PX,), (0,)])
    photo_from_seen, found = resizing(wh, photo.wh) @ shift(-MARGIN_PX, -MARGIN_PX), []
    for own, view_from_target in _views(target):
        if own.shape[0] <= seen.shape[0] and own.shape[1] <= seen.shape[1]:
            _, likeness, _, xy = cv2.minMaxLoc(cv2.matchTemplate(seen, own, cv2.TM_CCORR_NORMED))
            warp = Warp(photo_from_seen @ shift(*xy) @ view_from_target)
            # A smaller view is alike by chance more easily.
            found.append(Proposal(target, warp, likeness * np.sqrt(own.size / 2) / SIZE_PX))
    best = sorted(found, key=lambda one: -one.probability)[:KEPT]
    return [Proposal(target, one.warp) for one in best if one.probability > LEAST_LIKENESS]


@lru_cache(maxsize=16)
def _views(target: Target) -> list[tuple[Array, Array]]:
    """Each with its `view_from_target`."""
    reference, views = Pyramid(grey(target.image)), []
    for share, roll in product(SHARES, ROLLS_DEGREES):
        wh = scaled_wh(target.wh, share * SIZE_PX / extent(target.corners_xy))
        turn = from_affine(cv2.getRotationMatrix2D(tuple(np.subtract(wh, 1) / 2), roll, 1))
        view_from_target, large_wh = turn @ resizing(target.wh, wh), scaled_wh(wh, 3)
        target_from_large = np.linalg.inv(view_from_target) @ resizing(large_wh, wh)
        views.append(
            (_directions(reference.view(target_from_large, large_wh), wh), view_from_target)
        )
    return views


def _directions(levels: Array, wh: tuple[int, int]) -> Array:
    """Of its edges, at twice their angles, so that it does not matter which side is the darker."""
    dx, dy = (cv2.Sobel(levels, cv2.CV_32F, x, 1 - x) for x in (1, 0))
    energy = dx * dx + dy * dy
    doubled = (
        np.dstack([dx * dx - dy * dy, 2 * dx * dy])
        / (energy + cv2.blur(energy, (9, 9)) + 30)[..., None]
    )
    smooth = cv2.GaussianBlur(resize(doubled, wh), (0, 0), 0.7)
    return smooth - cv2.blur(smooth, (11, 11))
