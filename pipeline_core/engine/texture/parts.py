"""What a photo can show of a target: the part that is in frame, on the ground that it stands on."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose, Proposal
from pipeline_core.geometry.plane import Array, box_corners, extent, project, resizing, shift
from pipeline_core.media.images import grey, over, resize, scaled_wh, size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

# Boxes and grounds come in these steps, so that what is made from them can be used again.
BOX_STEPS, GROUND_STEP = 32, 32
# With a box of more than this share, all of the target is used.
MOST_OF_IT = 0.5


@dataclass(frozen=True)
class Part:
    target: Target
    # x0, y0, x1, y1, in `BOX_STEPS` of the target's sides.
    box: tuple[int, ...] = (0, 0, BOX_STEPS, BOX_STEPS)
    # RGB, behind a target that is not opaque.
    ground: tuple[int, ...] | None = None
    by_outlines: bool = False

    @classmethod
    def in_view(cls, pose: Proposal, photo: Pyramid) -> "Part | None":
        target, frame_xy = pose.target, box_corners(0, 0, *photo.wh).astype(np.float32)
        ground = None if target.is_opaque else _ground(pose, photo)
        part = cls(target, ground=ground, by_outlines=pose.by_outlines)
        if ((pose.corners_xy >= 0) & (pose.corners_xy <= photo.wh)).all():
            return part
        shared, outline_xy = cv2.intersectConvexConvex(pose.corners_xy.astype(np.float32), frame_xy)
        if shared < 1:
            return None
        target_xy = project(np.linalg.inv(pose.photo_from_target), outline_xy.reshape(-1, 2))
        steps_xy = (BOX_STEPS * (target_xy + 0.5) / target.wh).clip(0.1, BOX_STEPS - 0.1)
        box = np.r_[np.floor(steps_xy.min(axis=0)), np.ceil(steps_xy.max(axis=0))].astype(int)
        seen = replace(part, box=tuple(box.tolist()))
        return seen if seen.share < MOST_OF_IT else part

    @property
    def share(self) -> float:
        x0, y0, x1, y1 = self.box
        return (x1 - x0) * (y1 - y0) / BOX_STEPS**2

    @cached_property
    def corners_xy(self) -> Array:
        """Its outer edges, in the target's frame."""
        return box_corners(*self.box) / BOX_STEPS * self.target.wh - 0.5

    @property
    def finest_px(self) -> float:
        """The root of its area in the best picture that there is of it."""
        return float(np.sqrt(self.share * np.prod(self.target.details_wh)))

    def finest_px_in(self, pose: Pose) -> float:
        """The size up to which both the photo and the reference have detail."""
        seen_px = extent(project(pose.photo_from_target, self.corners_xy))
        return min(1.25 * seen_px, 1.1 * self.finest_px)

    def frame(self, size_px: float, least_side: int) -> tuple[Array, tuple[int, int]]:
        """For a picture of it with that root of its area: `target_from_picture`, and its size."""
        own_wh = tuple(self.corners_xy[2] - self.corners_xy[0])
        width, height = scaled_wh(own_wh, size_px / np.sqrt(np.prod(own_wh)))
        wh = max(width, least_side), max(height, least_side)
        return shift(*self.corners_xy[0] + 0.5) @ resizing(wh, own_wh), wh

    def view(self, target_from_view: Array, wh: tuple[int, int]) -> Array:
        """RGB, as the photo should show it."""
        is_enlarged = abs(np.linalg.det(target_from_view)) < 0.8
        picture = _details(self.target) if is_enlarged else _image(self.target)
        picture_from_target = np.linalg.inv(self.target.from_size(picture.wh))
        # At twice the size and then halved, or thin strokes would alias.
        double_wh = 2 * wh[0], 2 * wh[1]
        picture_from_double = picture_from_target @ target_from_view @ resizing(double_wh, wh)
        is_shrunk = abs(np.linalg.det(picture_from_double)) > 0.4
        colours = (
            resize(picture.view(picture_from_double, double_wh), wh)
            if is_shrunk
            else picture.view(picture_from_target @ target_from_view, wh)
        )
        if self.ground is None:
            return colours
        return over(np.dstack([colours, self.opacity(target_from_view, wh)]), np.array(self.ground))

    def levels(self, rgb: Array) -> Array:
        """What is tracked in a picture: its brightness, or the strength of its edges."""
        if not self.by_outlines:
            return grey(rgb)
        smooth = cv2.GaussianBlur(np.float32(grey(rgb)), (0, 0), 0.8)
        slope = cv2.magnitude(*(cv2.Sobel(smooth, cv2.CV_32F, x, 1 - x) for x in (1, 0)))
        return cv2.convertScaleAbs(np.sqrt(slope), alpha=12)

    def opacity(self, target_from_view: Array, wh: tuple[int, int]) -> Array:
        return _mask(self.target).view(target_from_view, wh)


def _ground(pose: Pose, photo: Pyramid) -> tuple[int, ...]:
    seen = photo.view(pose.photo_from_target @ resizing((32, 32), pose.target.wh), (32, 32))
    opacity = Part(pose.target).opacity(resizing(size_wh(seen), pose.target.wh), size_wh(seen))
    colour = np.median(seen[opacity <= int(opacity.min()) + 32], axis=0)
    return tuple(((colour // GROUND_STEP + 0.5) * GROUND_STEP).astype(int).tolist())


@lru_cache(maxsize=32)
def _image(target: Target) -> Pyramid:
    return Pyramid(target.image)


@lru_cache(maxsize=32)
def _mask(target: Target) -> Pyramid:
    return Pyramid(target.mask)


def _details(target: Target) -> Pyramid:
    return _image(target) if target.details_wh == target.wh else _large(target)


@lru_cache(maxsize=2)
def _large(target: Target) -> Pyramid:
    return Pyramid(target.details)
