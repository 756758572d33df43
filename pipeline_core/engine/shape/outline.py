"""A shape as the refiner uses it: a frame to look in, and points along its outline."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    homography_between,
    project,
    shift,
    stretch,
)
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

POINTS = 160
# The root of the box's area in the frame, and the ground kept round it.
SIZE_PX = 96
MARGIN_PX = 36
TRACED_ZOOM = 4


@dataclass(frozen=True)
class Outline:
    """The frame shows the shape upright, and a thin one widened."""

    wh: tuple[int, int]
    frame_from_target: Array
    mask: Array
    # The ink and the ground close to it.
    near: Array
    # In order along the outline, with normals that point out of the ink.
    points_xy: Array
    normals_xy: Array
    unit_xy: Array
    # Of the largest circle in the ink.
    thickness_px: float
    # For each pixel of the frame at half its size, the flat index of the nearest one off the ink.
    nearest_ground: Array

    @cached_property
    def centred_from_frame(self) -> Array:
        return stretch(2 / SIZE_PX, 2 / SIZE_PX) @ shift(*(1 - np.array(self.wh)) / 2)


@lru_cache(maxsize=512)
def outline_of(shape: Target) -> Outline:
    size_xy = SIZE_PX * shape.focus_aspect ** np.array([0.5, -0.5])
    width, height = (4 * round((side + 2 * MARGIN_PX) / 4) for side in size_xy)
    box_xy = (UNIT_CORNERS - 0.5) * size_xy + ((width - 1) / 2, (height - 1) / 2)
    frame_from_target = homography_between(shape.corners_xy, box_xy)
    frame_from_fine = zoomed_out(TRACED_ZOOM)
    fine = Pyramid(shape.mask).view(
        np.linalg.inv(frame_from_target) @ frame_from_fine,
        (TRACED_ZOOM * width, TRACED_ZOOM * height),
        cv2.BORDER_CONSTANT,
    )
    fine_xy, normals_xy = _trace(fine)
    points_xy = project(frame_from_fine, fine_xy)
    mask = cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)
    depth = cv2.distanceTransform((fine > 127).astype(np.uint8), cv2.DIST_L2, 3)
    unit_xy = project(np.linalg.inv(frame_from_target @ shape.target_from_unit), points_xy)
    return Outline(
        (width, height),
        frame_from_target,
        mask,
        cv2.dilate(mask, np.ones((21, 21))) > 127,
        points_xy,
        normals_xy,
        unit_xy.clip(0, 0.999),
        2 * float(depth.max()) / TRACED_ZOOM,
        _nearest_ground(mask),
    )


def zoomed_out(zoom: float) -> Array:
    """From the pixels of a picture that is `zoom` times finer."""
    return shift(-0.5, -0.5) @ stretch(1 / zoom, 1 / zoom) @ shift(0.5, 0.5)


def _nearest_ground(mask: Array) -> Array:
    near_ink = (cv2.dilate(mask, np.ones((7, 7)))[::2, ::2] > 0).astype(np.uint8)
    _, labels = cv2.distanceTransformWithLabels(
        near_ink, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.flatnonzero(near_ink == 0).take(labels.astype(int) - 1)


def _trace(mask: Array) -> tuple[Array, Array]:
    contours, _ = cv2.findContours(
        (mask > 127).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
    )
    border = np.vstack(contours)[:, 0] if contours else np.zeros((1, 2), int)
    x, y = border[np.linspace(0, len(border), POINTS, endpoint=False).astype(int)].T
    soft = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), TRACED_ZOOM / 2)
    outward = -np.column_stack([cv2.Sobel(soft, -1, dx, 1 - dx)[y, x] for dx in (1, 0)])
    normals_xy = outward / (np.linalg.norm(outward, axis=1, keepdims=True) + 1e-6)
    # A contour runs through the last pixels of ink, a little inside the edge.
    return np.column_stack([x, y]) + 0.45 * normals_xy, normals_xy
