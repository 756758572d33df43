"""Plane transforms as 3x3 matrices, named `to_from_source`. Pixel centres are OpenCV's."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

UNIT_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


def project(to_from_source: Array, points_xy: ArrayLike) -> Array:
    """Map (N, 2) points."""
    points = np.asarray(points_xy, float)
    # A third of numpy's time on a few points, which is the usual case.
    return cv2.perspectiveTransform(points[None], to_from_source)[0] if len(points) else points


def box_corners(x0: float, y0: float, x1: float, y1: float) -> Array:
    """Top-left, top-right, bottom-right, bottom-left."""
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], float)


def homography_between(source_xy: Array, to_xy: Array) -> Array:
    return cv2.getPerspectiveTransform(source_xy.astype(np.float32), to_xy.astype(np.float32))


def from_affine(rows: Array) -> Array:
    return np.concatenate([rows, [[0.0, 0.0, 1.0]]])


def fit_affine(source_xy: Array, to_xy: Array) -> Array:
    """The least-squares affine map."""
    homogeneous = np.column_stack([source_xy, np.ones(len(source_xy))])
    return from_affine(np.linalg.lstsq(homogeneous, to_xy, rcond=None)[0].T)


def shift(x: float, y: float) -> Array:
    return np.array([[1.0, 0.0, x], [0.0, 1.0, y], [0.0, 0.0, 1.0]])


def stretch(x: float, y: float) -> Array:
    return np.array([[x, 0.0, 0.0], [0.0, y, 0.0], [0.0, 0.0, 1.0]])


def resizing(source_wh: tuple[float, float], to_wh: tuple[float, float]) -> Array:
    """What `cv2.resize` does to coordinates: the outer edges map to each other."""
    x, y = to_wh[0] / source_wh[0], to_wh[1] / source_wh[1]
    return np.array([[x, 0.0, (x - 1) / 2], [0.0, y, (y - 1) / 2], [0.0, 0.0, 1.0]])


def from_evened(blob: Array, side: int, span: float) -> Array:
    """To a picture of a blob, from a square of `side` pixels and `span` standard deviations in
    which it is centred and evenly spread. Rows stay rows."""
    moments = cv2.moments(blob)
    mass = moments["m00"] + 1e-9
    spread = np.array([[moments["mu02"], moments["mu11"]], [moments["mu11"], moments["mu20"]]])
    root = np.linalg.cholesky(spread / mass + 0.05 * np.eye(2))[::-1, ::-1] * span / side
    centre_xy = np.array([moments["m10"], moments["m01"]]) / mass
    return from_affine(np.column_stack([root, centre_xy - root.sum(axis=1) * (side - 1) / 2]))


def area(quad_xy: Array) -> float:
    """Positive when the corners run clockwise on the screen."""
    return cv2.contourArea(quad_xy.astype(np.float32), oriented=True)


def extent(quad_xy: Array) -> float:
    """The side of a square of the same area."""
    return math.sqrt(abs(area(quad_xy)))


def edge_lengths(quad_xy: Array) -> Array:
    """Top, right, bottom, left."""
    return np.hypot(*(quad_xy - quad_xy.take((1, 2, 3, 0), axis=0)).T)


def is_front_view(quad_xy: Array) -> bool:
    """Whether a camera could see a rectangle's front like this: convex and not mirrored."""
    if not np.isfinite(quad_xy).all():
        return False
    return cv2.isContourConvex(quad_xy.astype(np.float32)) and area(quad_xy) > 0


def shared_area(first_xy: Array, second_xy: Array) -> float:
    """Of two convex quads."""
    return cv2.intersectConvexConvex(first_xy.astype(np.float32), second_xy.astype(np.float32))[0]


def overlap(first_xy: Array, second_xy: Array) -> float:
    """Intersection over union of two convex quads."""
    shared = shared_area(first_xy, second_xy)
    return shared / (abs(area(first_xy)) + abs(area(second_xy)) - shared)
