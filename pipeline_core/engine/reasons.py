"""Why a photo gave no sure answer, in words that say what to do about it."""

from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.geometry.plane import Array, extent, project, resizing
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
PLACES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)


class Reason(str):
    """A sentence for people, with a code for programs. The wording may change, the code not."""

    code: str

    @classmethod
    def of(cls, code: str, sentence: str) -> "Reason":
        reason = cls(sentence)
        reason.code = code
        return reason


TOO_SMALL = Reason.of("too_small", "it is too small: go closer")
OUT_OF_VIEW = Reason.of("out_of_view", "too little of it is in view to fix its corners: step back")
MIRRORED = Reason.of("mirrored", "it is a mirror image")
NEGATIVE = Reason.of("negative", "it is a negative: light and dark are exchanged")
BGR = Reason.of("bgr", "its red and blue are exchanged: give RGB, not BGR")
OTHER_COLOURS = Reason.of(
    "colours", "its pattern matches but its colours do not: it may be another edition"
)
REFLOWED = Reason.of("reflowed", "parts of it have moved against each other, so no one pose fits")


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


def why_little_matches(pose: Pose, photo: Pyramid) -> Reason:
    if extent(pose.corners_xy) < SMALL_PX:
        return TOO_SMALL
    seen, reference = beside_reference(pose, photo, LOOKED_AT_PX)
    if glare_share(seen, reference) > GLARE_SHARE:
        return Reason.of("glare", "glare hides it: change the angle")
    if sharpness(seen) < BLURRED * sharpness(reference):
        return Reason.of("blurred", "it is blurred: focus and hold still")
    if not ((pose.corners_xy > -SMALL_PX) & (pose.corners_xy < np.add(photo.wh, SMALL_PX))).all():
        return OUT_OF_VIEW
    return Reason.of("hidden", "it is mostly hidden, or is something else")


def look_alike(name: str) -> Reason:
    return Reason.of("look_alike", f"it cannot be told from {name}: go closer")


def another_edition(target: Target, target_xy: Array) -> Reason:
    column, row = (3 * target_xy / target.wh).clip(0, 2).astype(int)
    x, y = project(target.reference_from_target, [target_xy])[0]
    where = f"{PLACES[row][column]}, round {x:.0f},{y:.0f} in the reference"
    return Reason.of("edition", f"it is another edition: it differs {where}")


def why_absent(photo: Pyramid) -> Reason:
    wh = scaled_wh(photo.wh, min(1.0, 320 / max(photo.wh)))
    small = grey(photo.view(resizing(wh, photo.wh), wh))
    if min(photo.wh) < SMALL_PX:
        code, cause = "too_small", "the photo is too small"
    elif np.percentile(small[::4, ::4], 98) < DARK_LEVEL:
        code, cause = "dark", "the photo is too dark"
    elif sharpness(small) < BLURRED_PHOTO:
        code, cause = "blurred", "the photo is blurred or blank"
    else:
        code, cause = "not_found", "it is not there, or is too small or mostly hidden"
    return Reason.of(code, f"no target was recognised: {cause}")
