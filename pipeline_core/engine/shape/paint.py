"""Where there is paint, whatever the light on it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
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
    colours: Array
    # Brightness. For dark paint, it is what the brightness lacks of `ceiling`.
    light: Array
    ceiling: float | None
    # How much brighter paint is than its ground, and how much the ground varies, as shares of it.
    contrast: float
    roughness: float
    # At the frame's own size. The second is 0 on the ground, and 1 on paint.
    ground: Array
    paint: Array
    # (2, 2): what a step of one pixel in the photo is in the frame.
    frame_per_photo: Array

    @cached_property
    def blur_px(self) -> Array:
        """A pixel of the photo, in the frame, across the outline at each of its points."""
        across = np.linalg.norm(self.outline.normals_xy @ self.frame_per_photo, axis=1)
        return across.astype(np.float32)

    @property
    def blob(self) -> Array:
        """The paint that hangs together with what lies near the pose, with its holes closed."""
        solid = cv2.morphologyEx(
            (self.paint > 0.55).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2))
        )
        closed = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((9, 9)))
        count, labels = cv2.connectedComponents(closed)
        is_kept = np.bincount(labels[self.outline.near], minlength=count) > 0.4 * np.bincount(
            labels.ravel(), minlength=count
        )
        return (closed * is_kept[labels.astype(int)]).astype(np.float32)

    @property
    def mottle(self) -> float:
        """How much the ground's hue varies round the shape, in percent. Shadows add little."""
        colours = resize(self.colours, self.outline.wh)[self.outline.ring][::5] + BLACK_LEVEL
        hues = colours / colours.sum(axis=1, keepdims=True)
        return 100 * float(np.linalg.norm(hues - np.median(hues, axis=0), axis=1).mean())

    @classmethod
    def of(cls, photo: Pyramid, pose: Pose, is_fine: bool = False) -> "PaintView":
        outline = outline_of(pose.target)
        photo_from_frame = pose.photo_from_target @ np.linalg.inv(outline.frame_from_target)
        box_xy = project(outline.frame_from_target, pose.target.corners_xy)
        zoom = (
            float(np.clip(extent(pose.corners_xy) / extent(box_xy), 1, MOST_ZOOM)) if is_fine else 1
        )
        zoom = round(4 * zoom) / 4
        wh = round(zoom * outline.wh[0]), round(zoom * outline.wh[1])
        colours = photo.view(photo_from_frame @ zoomed_out(zoom), wh)
        seen = grey(colours).astype(np.float32)
        small = resize(seen, outline.wh)
        ink, near = outline.mask > 127, outline.near
        is_dark = small[ink].mean() < small[near & ~ink].mean()
        # Against a ceiling a little above the ground, dark paint looks as light paint does.
        ceiling = 1.5 * float(seen.max()) if is_dark else None
        if ceiling:
            seen, small = ceiling - seen, ceiling - small
        steps = fit_affine(pose.corners_xy, box_xy)[:2, :2]
        stroke_px = outline.thickness_px + 2 * min(8, np.abs(steps).max())
        ground = _ground(small, outline, stroke_px, is_fine)
        rise = (cv2.GaussianBlur(small, (3, 3), 0.6) + BLACK_LEVEL) / ground - 1
        bare = np.sort(rise[near & ~ink][::3])
        floor, roughness = bare[len(bare) // 2], bare[len(bare) // 2] - bare[len(bare) // 6]
        painted = np.sort(rise[ink])
        level = max(float(painted[int(0.75 * len(painted))] - floor), 0.02)
        paint = ((rise - floor) / level).clip(0, 1)
        return cls(
            outline,
            photo_from_frame,
            zoom,
            colours,
            seen,
            ceiling,
            level,
            float(roughness),
            ground,
            paint,
            steps,
        )


def without_strokes(half: Array, stroke_px: float) -> tuple[Array, Array]:
    """A picture at half the frame's scale without its cracks, and then without its paint.

    An opening wider than any stroke takes the paint away and keeps the edges of shadows.
    """
    without_cracks = cv2.morphologyEx(half, cv2.MORPH_CLOSE, np.ones((3, 3)))
    span = 2 * int(0.25 * stroke_px + 2) + 1
    return without_cracks, cv2.morphologyEx(without_cracks, cv2.MORPH_OPEN, np.ones((span, span)))


def _ground(small: Array, outline: Outline, stroke_px: float, is_placed: bool) -> Array:
    half = resize(small, (outline.wh[0] // 2, outline.wh[1] // 2))
    without_cracks, opened = without_strokes(half, stroke_px)
    if is_placed:
        # The opening takes paint in a shadow for the lit ground beside it.
        opened = np.minimum(opened, cv2.blur(without_cracks.take(outline.nearest_ground), (3, 3)))
    return resize(opened, outline.wh) + BLACK_LEVEL
