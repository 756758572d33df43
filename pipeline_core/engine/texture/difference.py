"""Which of two fitted references a photo shows, judged only where the two differ."""

from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.texture.comparison import within
from pipeline_core.engine.texture.patches import CONTRAST_GAIN, even_contrast
from pipeline_core.geometry.plane import Array, extent, resizing
from pipeline_core.media.images import grey, scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

SIZE_PX = (48, 384)
# Evened pictures that have nothing in common differ by twice their variance.
LEAST_DIFFERENCE = 0.6 * CONTRAST_GAIN**2
# A difference of a few pixels says little, so the evidence is weighed against as much doubt.
DOUBT = 6 * CONTRAST_GAIN**2


def lead(photo: Pyramid, first: Measurement, second: Measurement) -> float:
    """About 1 if it shows the first, -1 if the second, and 0 if it cannot tell."""
    target = first.pose.target
    size_px = np.clip(min(extent(first.pose.corners_xy), extent(target.corners_xy)), *SIZE_PX)
    wh = scaled_wh(target.wh, size_px / extent(target.corners_xy))
    photo_from_frame = first.pose.photo_from_target @ resizing(wh, target.wh)
    seen, is_compared = (
        _evened(grey(photo.view(photo_from_frame, wh))),
        within(photo.wh, photo_from_frame, wh),
    )
    pictures = []
    for pose in (first.pose, second.pose):
        target_from_frame = np.linalg.inv(pose.photo_from_target) @ photo_from_frame
        levels, opacity = cv2.split(_grey_and_opacity(pose.target).view(target_from_frame, wh))
        is_compared &= (opacity > 250) & within(pose.target.wh, target_from_frame, wh)
        pictures.append(_evened(levels))
    difference, middle = pictures[0] - pictures[1], (pictures[0] + pictures[1]) / 2
    is_compared &= cv2.blur(difference * difference, (5, 5)) > LEAST_DIFFERENCE
    towards, apart = (seen - middle)[is_compared], difference[is_compared]
    by_pattern = float(2 * towards @ apart / (apart @ apart + DOUBT))
    return by_pattern + first.colour_match - second.colour_match


def _evened(levels: Array) -> Array:
    return even_contrast(levels).astype(np.float32)


@lru_cache(maxsize=64)
def _grey_and_opacity(target: Target) -> Pyramid:
    return Pyramid(np.dstack([grey(target.image), target.mask]))
