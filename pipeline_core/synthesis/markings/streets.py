"""Bare streets and floors as any camera sees them, with the places where markings may lie.

The markings are painted in while training, so that one street serves many times.
"""

from typing import NamedTuple

import cv2
import numpy as np

from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    box_corners,
    edge_lengths,
    extent,
    is_front_view,
    project,
    shared_area,
    shift,
    stretch,
)
from pipeline_core.synthesis.clutter import clutter
from pipeline_core.synthesis.markings import ground as layers
from pipeline_core.synthesis.markings import roadside
from pipeline_core.synthesis.markings.ground import Ground
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.poses import turn

PLACES = 4
LEAST_EXTENT_PX, LEAST_HEIGHT_PX = 17, 7


class Street(NamedTuple):
    # (H, W, 5): red, green, blue, the light that falls there, and 0 where paint would be hidden.
    layers: Array
    # (PLACES, 3, 3): from the room for a marking, which runs from -0.5 to 0.5.
    frame_from_room: Array
    # The room's width over its length, on the ground. It is 0 for a place that is not used.
    aspects: Array
    is_ahead: bool


def random_street(rng: np.random.Generator, materials: Materials, wh: tuple[int, int]) -> Street:
    """Seen from a vehicle, from above, or no street but any photo."""
    kind = rng.choice(["ahead", "above", "floor", "photo"], p=[0.54, 0.14, 0.2, 0.12])
    photo = clutter(rng, materials.photos, wh, 0.15)
    focal_px = np.exp(rng.uniform(np.log(280), np.log(950)))
    white = np.full(wh[::-1], 255, np.uint8)
    camera = _from_a_vehicle(rng, wh, focal_px) if kind == "ahead" else _from_above(rng, wh)
    ground = Ground(
        camera, rng.choice([0, rng.normal(0, 0.004)]), photo.copy(), white, white.copy()
    )
    lanes = rng.integers(1, 6)
    edges_m = rng.uniform(2.8, 3.9) * (np.arange(lanes + 1) - rng.integers(lanes) - 0.5)
    if kind != "photo":
        tone = rng.uniform(35, 135) if rng.random() < 0.85 else rng.uniform(135, 200)
        layers.surface(rng, ground, photo, tone)
        layers.lines(rng, ground, edges_m if kind != "floor" else rng.uniform(-12, 12, 2), tone)
        layers.cracks(rng, ground, tone)
        if kind != "floor" and rng.random() < 0.8:
            layers.verges(rng, ground, edges_m, photo)
        if rng.random() < 0.5:
            layers.shadows(rng, ground)
    if kind == "ahead":
        roadside.skyline(rng, ground, photo)
        roadside.uprights(rng, ground, edges_m, focal_px)
        if rng.random() < 0.4:
            roadside.bonnet(rng, ground, photo)
    elif rng.random() < 0.2:  # Something lies or is parked on it.
        box = rng.uniform(0, wh).tolist(), rng.uniform(15, 90, 2).tolist(), rng.uniform(0, 180)
        roadside.cover(ground, cv2.boxPoints(box), layers.tinted(rng, rng.uniform(20, 240), 0.3))
    is_empty = rng.random() < (0.75 if kind == "photo" else 0.05)
    rooms = [] if is_empty else _rooms(rng, ground, edges_m, str(kind))
    rooms += [(stretch(50, 50), 0.0)] * (PLACES - len(rooms))
    return Street(
        np.dstack([_compressed(rng, ground.colours), ground.light, ground.paintable]),
        np.stack([matrix for matrix, _ in rooms]),
        np.array([aspect for _, aspect in rooms]),
        kind == "ahead",
    )


def _from_a_vehicle(rng: np.random.Generator, wh: tuple[int, int], focal_px: float) -> Array:
    """The horizon is anywhere in the frame or above it, as in any crop of any dashcam's picture."""
    height_m = rng.uniform(1.1, 2.3) if rng.random() < 0.8 else rng.uniform(2.3, 7)
    horizon = wh[1] * (rng.uniform(0, 0.55) if rng.random() < 0.75 else -rng.exponential(0.4))
    camera_from_ground = np.array([[1, 0, 0], [0, 0, height_m], [0, 1, 0]])
    heading = turn(rng.normal(0, [rng.choice([0.05, 0.25])]))[0] @ shift(rng.normal(0, 0.5), 0)
    lens = turn(rng.normal(0, [0.03]))[0] @ stretch(focal_px, focal_px)
    return shift(wh[0] * rng.uniform(0.1, 0.9), horizon) @ lens @ camera_from_ground @ heading


def _from_above(rng: np.random.Generator, wh: tuple[int, int]) -> Array:
    px_per_m = np.exp(rng.uniform(np.log(11), np.log(50)))
    roll, axis = turn(rng.uniform(-np.pi, np.pi, 2))
    keystone = np.eye(3)
    keystone[2, :2] = rng.uniform(-0.45, 0.45, 2) / max(wh) * (rng.random() < 0.8)
    tilt = axis @ stretch(1 - 0.62 * rng.random() ** 1.5, 1) @ axis.T
    frame_from_ground = shift(wh[0] / 2, wh[1] / 2) @ tilt @ keystone @ roll
    # Far enough off that no part of the street is behind the camera.
    return 20 * frame_from_ground @ stretch(px_per_m, -px_per_m) @ shift(0, -5)


def _rooms(
    rng: np.random.Generator, ground: Ground, edges_m: Array, kind: str
) -> list[tuple[Array, float]]:
    rooms: list[tuple[Array, float]] = []
    taken: list[Array] = []
    ground_from_frame, frame_xy = (
        np.linalg.inv(ground.frame_from_ground),
        box_corners(0, 0, *ground.wh),
    )
    rows, columns = np.nonzero(ground.paintable[::4, ::4] == 255)
    for pick in rng.integers(len(rows), size=30) if len(rows) else []:
        x, y = project(ground_from_frame, [[4 * columns[pick], 4 * rows[pick]]])[0]
        heading = rng.uniform(-np.pi, np.pi)
        width = length = float(np.exp(rng.uniform(np.log(2.2), np.log(9))))
        if kind in ("ahead", "above") and rng.random() < 0.88:
            lanes_m = (edges_m[1:] + edges_m[:-1]) / 2 + ground.curvature * y * y
            x = lanes_m[np.abs(lanes_m - x).argmin()] + rng.normal(0, 0.2)
            heading = rng.normal(-2 * ground.curvature * y, 0.03) + np.pi * (rng.random() < 0.12)
            width = rng.uniform(1.8, 3) if rng.random() < 0.94 else rng.uniform(3, 9)
            length = rng.uniform(2.2, 7)
        elif kind == "ahead":
            width = length = rng.uniform(1.5, 4)
        placing = shift(x, y) @ turn(np.array([heading]))[0] @ stretch(width, -length)
        matrix = ground.frame_from_ground @ placing
        quad_xy = project(matrix, UNIT_CORNERS - 0.5)
        if (
            np.abs(matrix[2, :2]).sum() < 1.1 * matrix[2, 2]
            and is_front_view(quad_xy)
            and extent(quad_xy) > 1.5 * LEAST_EXTENT_PX
            and np.ptp(quad_xy[:, 1]) > 1.3 * LEAST_HEIGHT_PX
            and edge_lengths(quad_xy).max() < rng.choice([0.55, 0.55, 0.55, 0.9]) * max(ground.wh)
            and shared_area(quad_xy, frame_xy) > rng.uniform(0.7, 1) * extent(quad_xy) ** 2
            and not any(shared_area(quad_xy, other) for other in taken)
        ):
            rooms.append((matrix / matrix[2, 2], width / length))
            taken.append(quad_xy)
            if len(rooms) == PLACES:
                break
    return rooms


def _compressed(rng: np.random.Generator, picture: Array) -> Array:
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 100))]
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_COLOR))
