"""Why a photo gave no sure answer, in words that say what to do about it."""

from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.geometry.plane import Array, extent, resizing
from pipeline_core.media.images import grey, resize, scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

SMALL_PX = 64
LOOKED_AT_PX = 128
# Below this share of the reference's fine detail, a view is blurred.
BLURRED = 0.55
# The same for a whole photo, which has no reference: a sharp one has about twice this.
BLURRED_PHOTO = 0.2
DARK_LEVEL = 30
GLARE_LEVEL, GLARE_SHARE = 245, 0.2


def sharpness(grey_image: Array) -> float:
    """Fine detail over coarse detail, which neither exposure nor contrast changes."""
    levels = grey_image.astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(levels, (0, 0), sigma) for sigma in (0.5, 1.2, 4))
    return float(np.linalg.norm(fine - middle) / (np.linalg.norm(middle - coarse) + 1e-3))


def beside_reference(pose: Pose, photo: Pyramid, size_px: float) -> tuple[Array, Array]:
    """The rectified target and its reference, grey and of one size."""
    target = pose.target
    wh = scaled_wh(target.wh, size_px / extent(target.corners_xy))
    seen = photo.view(pose.photo_from_target @ resizing(wh, target.wh), wh)
    return grey(seen), _reference(target, wh)


@lru_cache(maxsize=16)
def _reference(target: Target, wh: tuple[int, int]) -> Array:
    return grey(resize(target.image, wh))


def glare_share(seen: Array, reference: Array) -> float:
    return float(np.mean((seen > GLARE_LEVEL) & (reference < 200)))


def why_little_matches(pose: Pose, photo: Pyramid) -> str:
    if extent(pose.corners_xy) < SMALL_PX:
        return "it is too small: go closer"
    seen, reference = beside_reference(pose, photo, LOOKED_AT_PX)
    if glare_share(seen, reference) > GLARE_SHARE:
        return "glare hides it: change the angle"
    if sharpness(seen) < BLURRED * sharpness(reference):
        return "it is blurred: focus and hold still"
    return "it is mostly hidden, or is something else"


def why_absent(photo: Pyramid) -> str:
    wh = scaled_wh(photo.wh, min(1.0, 320 / max(photo.wh)))
    small = grey(photo.view(resizing(wh, photo.wh), wh))
    if min(photo.wh) < SMALL_PX:
        cause = "the photo is too small"
    elif np.percentile(small[::4, ::4], 98) < DARK_LEVEL:
        cause = "the photo is too dark"
    elif sharpness(small) < BLURRED_PHOTO:
        cause = "the photo is blurred or blank"
    else:
        cause = "it is not there, or is too small or mostly hidden"
    return f"no target was recognised: {cause}"
