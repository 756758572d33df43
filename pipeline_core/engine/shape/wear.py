"""How much of a marking's paint is left, and how well that stands out."""

from typing import NamedTuple

import cv2
import numpy as np

from pipeline_core.engine.shape.fitter import Fitted
from pipeline_core.engine.shape.paint import BLACK_LEVEL, PaintView
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import grey

# As shares of the paint's contrast: below the first it is gone, and above the second whole.
GONE, WHOLE = 0.27, 0.77


class Wear(NamedTuple):
    left: float
    # Of the paint with the drawing.
    correlation: float
    # In the outline's frame, from 0 where paint is gone to 1 where it is whole or never was.
    kept: Array
    photo_from_map: Array


def wear_of(view: PaintView, moved: Array, fitted: Fitted) -> Wear:
    """`moved` takes the outline to where it lies in the view."""
    outline, flags = view.outline, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    paint = cv2.warpPerspective(view.paint, moved, outline.wh, flags=flags)
    crop_from_frame = np.linalg.inv(fitted.photo_from_crop) @ view.photo_from_frame @ moved
    as_seen = cv2.warpPerspective(fitted.paint[0], crop_from_frame, outline.wh, flags=flags)
    ink = outline.mask.astype(np.float32) / 255
    # Where another painter laid none, none is missing.
    is_exact = 0.5 + 0.5 * np.tanh(fitted.exact / 2)
    laid = ink * (is_exact + (1 - is_exact) * (as_seen > 0.5 * as_seen.max()))
    # Against the ink as blurred as the paint is, or a thin stroke would always seem worn.
    sigma_x, sigma_y = np.hypot(0.7, 0.6 * np.hypot(*view.frame_per_photo.T)).clip(max=6)
    expected = cv2.GaussianBlur(ink, (0, 0), sigma_x, None, sigma_y)
    weights = laid * (expected > 0.7 * np.median(expected[ink > ink.max() / 2]))
    level = paint / np.maximum(expected / expected.max(), 0.3)
    kept = ((level - GONE) / (WHOLE - GONE)).clip(0, 1)
    left = float((kept * weights).sum() / (weights.sum() + 1e-6))
    first, second = (
        levels[outline.near] - levels[outline.near].mean() for levels in (paint, expected)
    )
    correlation = float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
    return Wear(left, correlation, np.maximum(kept, laid < 0.5), view.photo_from_frame @ moved)


def contrast_of(fitted: Fitted) -> float:
    """By what share the paint that is left is brighter than the ground beside it, or darker."""
    laid, left = fitted.paint
    levels, on_ink = grey(fitted.crop) + BLACK_LEVEL, (laid >= laid.max() / 2).astype(np.uint8)
    inner, outer = (cv2.dilate(on_ink, np.ones((side, side))) for side in (5, 13))
    paint = float(np.median(levels[left >= 0.9 * left.max()]))
    ground = float(np.median(levels[outer > inner] if (outer > inner).any() else levels))
    return max(paint, ground) / min(paint, ground) - 1
