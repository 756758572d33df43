"""Which of two fitted references a photo shows, judged only where the two differ."""

from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.texture.colour import NO_COLOUR
from pipeline_core.engine.texture.comparison import within
from pipeline_core.engine.texture.patches import CONTRAST_GAIN, even_contrast
from pipeline_core.engine.texture.refine import TextureFit
from pipeline_core.geometry.bend import Bend
from pipeline_core.geometry.plane import Array, extent, resizing
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import grey, scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

SIZE_PX = (48, 384)
# Evened pictures that have nothing in common differ by twice their variance.
LEAST_DIFFERENCE = 0.6 * CONTRAST_GAIN**2
# A difference of a few pixels says little, so the evidence is weighed against as much doubt.
DOUBT = 6 * CONTRAST_GAIN**2


def lead(photo: Pyramid, first: TextureFit, second: TextureFit) -> float:
    """About 1 if it shows the first, -1 if the second, and 0 if it cannot tell."""
    target, seen_px = first.pose.target, extent(first.pose.corners_xy)
    size_px = np.clip(min(seen_px, extent(target.corners_xy)), *SIZE_PX)
    wh = scaled_wh(target.wh, size_px / extent(target.corners_xy))
    first_from_frame = resizing(wh, target.wh)
    seen = _described(grey(photo.view_through(first.pose.warp, first_from_frame, wh)))
    is_compared = within(photo.wh, first.pose.photo_from_target @ first_from_frame, wh)
    blur_px = first.finest.tracks.blur_px * first.finest.scale * size_px / seen_px
    pictures = []
    for pose in (first.pose, second.pose):
        warp = _between(first.pose, pose)
        drawn = _grey_and_opacity(pose.target).view_through(warp, first_from_frame, wh)
        levels, opacity = cv2.split(drawn)
        is_compared &= opacity > 250
        is_compared &= within(pose.target.wh, warp.photo_from_target @ first_from_frame, wh)
        pictures.append(_described(cv2.GaussianBlur(levels, (0, 0), blur_px + 0.01)))
    difference, middle = pictures[0] - pictures[1], (pictures[0] + pictures[1]) / 2
    is_compared &= cv2.blur(difference[..., 0] ** 2, (5, 5)) > LEAST_DIFFERENCE
    towards, apart = (seen - middle)[is_compared].ravel(), difference[is_compared].ravel()
    by_pattern = float(2 * towards @ apart / (apart @ apart + DOUBT))
    # A fit that has no colour to compare must not win by that.
    if NO_COLOUR in (first.colour_match, second.colour_match):
        return by_pattern
    return by_pattern + first.colour_match - second.colour_match


def _between(first: Pose, second: Pose) -> Warp:
    """From the first's frame, through the photo, to the second's."""
    plane = np.linalg.inv(second.photo_from_target) @ first.photo_from_target
    bend = first.warp.bend or second.warp.bend
    if bend is None or first is second:
        return Warp(plane)
    like = first.warp.bend or Bend(first.target.corners_xy[::2], bend.controls)
    return Warp.following(lambda xy: second.warp.to_target(first.warp.to_photo(xy)), plane, like)


def _described(levels: Array) -> Array:
    """Its pattern, and how much of any there is: or a blank would beat strokes that lie amiss."""
    pattern = even_contrast(levels) - np.float32(128)
    return np.dstack([pattern, cv2.sqrt(cv2.blur(pattern * pattern, (7, 7)))])


@lru_cache(maxsize=64)
def _grey_and_opacity(target: Target) -> Pyramid:
    return Pyramid(np.dstack([grey(target.image), target.mask]))
