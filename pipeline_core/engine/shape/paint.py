"""How a marking's paint stands out from its ground, whatever the light on it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.shape.fitter import Fitted
from pipeline_core.engine.shape.outline import Outline, outline_of, zoomed_out
from pipeline_core.geometry.plane import Array, extent, fit_affine, project
from pipeline_core.media.images import grey, resize
from pipeline_core.media.pyramid import Pyramid

# Added to grey levels, so that noise in a black shadow is not taken for contrast.
BLACK_LEVEL = 12.0
MOST_ZOOM = 2.5


@dataclass(frozen=True)
class PaintView:
    """The photo round a pose, rectified into the outline's frame and `zoom` times finer."""

    outline: Outline
    photo_from_frame: Array
    zoom: float
    # Brightness. For dark paint, it is what the brightness lacks of a ceiling.
    light: Array
    # How much brighter paint is than its ground, and how much the ground varies, as shares of it.
    contrast: float
    roughness: float
    # At the frame's own size: the light on bare ground, and 0 there and 1 on paint.
    ground: Array
    paint: Array
    # (2, 2): what a step of one pixel in the photo is in the frame.
    frame_per_photo: Array

    @cached_property
    def blur_px(self) -> Array:
        """A pixel of the photo, in the frame, across the outline at each of its points."""
        across = np.linalg.norm(self.outline.normals_xy @ self.frame_per_photo, axis=1)
        return across.astype(np.float32)

    @classmethod
    def of(cls, photo: Pyramid, pose: Pose, fitted: Fitted) -> "PaintView":
        outline = outline_of(pose.target)
        photo_from_frame = pose.photo_from_target @ np.linalg.inv(outline.frame_from_target)
        box_xy = project(outline.frame_from_target, pose.target.corners_xy)
        zoom = round(4 * np.clip(extent(pose.corners_xy) / extent(box_xy), 1, MOST_ZOOM)) / 4
        wh = round(zoom * outline.wh[0]), round(zoom * outline.wh[1])
        light = grey(photo.view(photo_from_frame @ zoomed_out(zoom), wh)).astype(np.float32)
        frame_from_crop = np.linalg.inv(photo_from_frame) @ fitted.photo_from_crop
        left = cv2.warpPerspective(fitted.paint[1], frame_from_crop, outline.wh)
        is_paint, is_bare = left >= 0.8 * left.max(), outline.near & (outline.mask < 127)
        small = resize(light, outline.wh)
        if small[is_paint].mean() < small[is_bare].mean():
            # Against a ceiling a little above the ground, dark paint looks as light paint does.
            light, small = 1.5 * light.max() - light, 1.5 * light.max() - small
        steps = fit_affine(pose.corners_xy, box_xy)[:2, :2]
        ground = _ground(small, outline, outline.thickness_px + 2 * min(8, np.abs(steps).max()))
        rise = (cv2.GaussianBlur(small, (3, 3), 0.6) + BLACK_LEVEL) / ground - 1
        low, floor = np.quantile(rise[is_bare][::3], (1 / 6, 1 / 2))
        contrast, roughness = max(float(np.median(rise[is_paint]) - floor), 0.02), floor - low
        paint = ((rise - floor) / contrast).clip(0, 1)
        return cls(
            outline, photo_from_frame, zoom, light, contrast, roughness, ground, paint, steps
        )


def _ground(small: Array, outline: Outline, stroke_px: float) -> Array:
    """An opening wider than any stroke takes the paint away and keeps the edges of shadows."""
    half = resize(small, (outline.wh[0] // 2, outline.wh[1] // 2))
    without_cracks = cv2.morphologyEx(half, cv2.MORPH_CLOSE, np.ones((3, 3)))
    span = 2 * int(0.25 * stroke_px + 2) + 1
    opened = cv2.morphologyEx(without_cracks, cv2.MORPH_OPEN, np.ones((span, span)))
    # The opening takes paint in a shadow for the lit ground beside it.
    opened = np.minimum(opened, cv2.blur(without_cracks.take(outline.nearest_ground), (3, 3)))
    return resize(opened, outline.wh) + BLACK_LEVEL
