"""The ground of a made-up street, in metres: x runs across the road and y along it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.geometry.plane import Array, project, shift, stretch
from pipeline_core.synthesis.roads import blobs

NEAREST_M = 0.7
# Lines are cut at these distances, so that they can bend.
STATIONS_M = np.concatenate([np.arange(-30, 30, 1.5), np.geomspace(30, 200, 14)])
TILE_PX = 192


@dataclass
class Ground:
    """Pictures of the frame, which are drawn on in the ground's own coordinates."""

    # Its last row gives the depth in metres.
    frame_from_ground: Array
    curvature: float
    colours: Array
    # 255 where the sun reaches, and where paint would be seen.
    light: Array
    paintable: Array

    @property
    def wh(self) -> tuple[int, int]:
        return self.colours.shape[1], self.colours.shape[0]

    def bent(self, road_xy: ArrayLike) -> Array:
        x, y = np.asarray(road_xy, float).T
        return np.column_stack([x + self.curvature * y * y, y])

    def seen(self, road_xy: ArrayLike) -> tuple[Array, Array]:
        """Those of the points that lie before the camera, in the frame, and their depths."""
        ground_xy = self.bent(road_xy)
        depths = ground_xy @ self.frame_from_ground[2, :2] + self.frame_from_ground[2, 2]
        is_ahead = depths > NEAREST_M
        return project(self.frame_from_ground, ground_xy[is_ahead]), depths[is_ahead]

    def fill(self, picture: Array, road_xy: ArrayLike, colour: ArrayLike) -> None:
        fill(picture, self.seen(road_xy)[0], colour)

    def textured(self, rng: np.random.Generator, size_m: float, along: float = 1) -> Array:
        """Noise that lies on the ground, with features of `size_m`, and `along` times as long."""
        tile = blobs(rng, (TILE_PX, TILE_PX), 4)
        ground_from_tile = stretch(size_m / 4, along * size_m / 4) @ shift(-96, -96)
        matrix = self.frame_from_ground @ ground_from_tile
        return cv2.warpPerspective(tile, matrix, self.wh, borderMode=cv2.BORDER_REFLECT)


def fill(picture: Array, polygon_xy: ArrayLike, colour: ArrayLike) -> None:
    points = (8 * np.asarray(polygon_xy).clip(-2e4, 2e4)).astype(np.int32)
    if len(points) > 2:
        cv2.fillPoly(picture, [points], np.ravel(colour).tolist(), cv2.LINE_AA, 3)


def band(x: float, width: float, start: float = -30, end: float = 200, slope: float = 0) -> Array:
    """The outline of a strip along the road, from `x` at its start."""
    y = np.concatenate([[start], STATIONS_M[(start < STATIONS_M) & (end > STATIONS_M)], [end]])
    left = np.column_stack([x + slope * (y - start) - width / 2, y])
    return np.vstack([left, left[::-1] + np.array([width, 0])])


def tinted(rng: np.random.Generator, tone: float, spread: float = 0.04) -> Array:
    return tone * np.exp(rng.normal(0, spread, 3))


def surface(rng: np.random.Generator, ground: Ground, photo: Array, tone: float) -> None:
    """Asphalt or concrete, with patches, joints, tyre tracks, stains and grain."""
    ground.colours[:] = tinted(rng, tone).clip(0, 255)
    for _ in range(rng.integers(0, 5)):
        x, y = rng.uniform(-8, 8), rng.uniform(-8, 25)
        patch = band(x, np.exp(rng.uniform(-1.2, 1.5)), y, y + np.exp(rng.uniform(-0.5, 3.5)))
        ground.fill(ground.colours, patch, tinted(rng, tone * np.exp(rng.normal(0, 0.2))))
    if rng.random() < 0.15:  # Slabs or tiles.
        pitch, joint = np.exp(rng.uniform(-0.7, 1.5)), [tone * rng.uniform(0.5, 1.3)] * 3
        for at in pitch * np.arange(-10, 14):
            ground.fill(ground.colours, band(at, 0.02), joint)
            ground.fill(ground.colours, band(at, 0.03, -20, 20)[:, ::-1], joint)
    rough = rng.uniform(0, 0.1) * ground.textured(rng, rng.uniform(0.5, 4))
    rough += rng.uniform(0, 0.08) * ground.textured(rng, rng.uniform(0.2, 0.8), 25)
    rough += 0.16 * rng.random() ** 2 * blobs(rng, ground.wh, rng.uniform(1, 3))
    stains = np.float32(0.4 * rng.random() ** 2) * (photo.astype(np.float32) - np.float32(110))
    stains = stains if rng.random() < 0.2 else stains[..., 1:2]
    ground.colours[:] = (ground.colours * (1 + rough[..., None]) + stains).clip(0, 255)


def lines(rng: np.random.Generator, ground: Ground, edges_m: Array, tone: float) -> None:
    """Lane lines, stop lines, forks, hatching and parking bays: paint that is no marking."""
    white, yellow = np.zeros((2, *ground.light.shape), np.uint8)
    for x in edges_m:
        layer, width = yellow if rng.random() < 0.18 else white, rng.uniform(0.06, 0.24)
        for offset in (0, 2.2 * width)[: rng.choice([0, 1, 2], p=[0.12, 0.76, 0.12])]:
            is_solid, dash = rng.random() < 0.45, np.exp(rng.uniform(-0.7, 1.7))
            starts = np.arange(rng.uniform(-14, -8), 45, dash * rng.uniform(1.7, 4.5))[:24]
            for start in [rng.choice([-30, rng.uniform(0, 15)])] if is_solid else starts:
                end = rng.choice([200, start + rng.uniform(5, 45)]) if is_solid else start + dash
                ground.fill(layer, band(x + offset, width, start, end), 255)
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        x, y, pick = rng.choice(edges_m), rng.uniform(-4, 22), rng.random()
        width = rng.uniform(0.1, 0.45)
        if pick < 0.4:
            across = band(y, width, x, x + rng.uniform(1, 12), rng.normal(0, 0.1))
            ground.fill(white, across[:, ::-1], 255)
        elif pick < 0.7:
            ground.fill(white, band(x, width, y, y + rng.uniform(3, 20), rng.normal(0, 0.15)), 255)
        else:
            reach, slope = rng.uniform(0.5, 2.5), rng.choice([0, rng.normal(0, 1)])
            for at in y + rng.uniform(1.5, 6) * np.arange(rng.integers(1, 6)):
                ground.fill(white, band(at, width, x - reach, x + reach / 3, slope)[:, ::-1], 255)
    kept = (rng.uniform(0.4, 3) + 0.6 * ground.textured(rng, rng.uniform(0.1, 0.6))).clip(0, 1)
    kept *= rng.uniform(0.35, 1) / 255
    bright = max(rng.uniform(190, 255), tone + 40)
    for layer, colour in ((white, tinted(rng, bright)), (yellow, tinted(rng, 1) * (235, 180, 60))):
        blend(ground.colours, np.full_like(ground.colours, colour.clip(0, 255)), layer * kept)
    ground.paintable[(white | yellow) > 127] = 128


def cracks(rng: np.random.Generator, ground: Ground, tone: float) -> None:
    """Tar is dark, or shines in a low sun. What is drawn into the light also crosses paint."""
    for _ in range(rng.choice([0, 0, 1, 2, 4, 7])):
        steps = rng.normal(rng.normal(0, 0.15, 2), 0.1, (rng.integers(8, 60), 2))
        path_xy = ground.seen(rng.uniform((-6, -6), (6, 20)) + steps.cumsum(axis=0))[0]
        crosses_paint = rng.random() < 0.4
        level = rng.uniform(60, 200) if crosses_paint else tone * rng.choice([0.3, 0.6, 0.7, 1.5])
        picture = ground.light if crosses_paint else ground.colours
        path = [path_xy.clip(-2e4, 2e4).astype(np.int32)]
        cv2.polylines(picture, path, False, [level] * 3, int(rng.choice([1, 1, 2])), cv2.LINE_AA)
    for _ in range(rng.choice([0, 0, 1, 2])):  # Manholes, puddles and litter.
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        rim = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.1, 0.6)
        rim *= 1 + rng.choice([0, 0.4]) * rng.normal(0, 1, (12, 1))
        colour = tinted(rng, tone * np.exp(rng.normal(0, 0.6)))
        ground.fill(ground.colours, rng.uniform((-6, -6), (6, 20)) + rim, colour)


def verges(rng: np.random.Generator, ground: Ground, edges_m: Array, photo: Array) -> None:
    """Kerbs, pavements, grass and islands."""
    outside = np.zeros_like(ground.light)
    kerb = tinted(rng, rng.uniform(90, 240), rng.choice([0.03, 0.03, 0.3]))
    for x, side in ((edges_m[0] - 0.5, -1), (edges_m[-1] + 0.5, 1)):
        start = rng.choice([-30, rng.uniform(3, 20)])
        end = rng.choice([200, start + rng.uniform(4, 50)])
        width, slope = np.exp(rng.uniform(-0.3, 3.5)), rng.choice([0, side * rng.uniform(0, 0.3)])
        middle = x + side * width / 2
        ground.fill(ground.colours, band(middle, width + 0.15, start - 0.2, end, slope), 0.4 * kerb)
        ground.fill(ground.colours, band(middle, width, start, end, slope), kerb)
        ground.fill(ground.paintable, band(middle, width, start, end, slope), 0)
        rim = min(rng.choice([0.2, 0.2, 1.5]), width / 3)
        ground.fill(outside, band(middle, width - 2 * rim, start + 0.5, end, slope), 255)
    growth = tinted(rng, 1, 0.25) * (70, 80, 45) * rng.uniform(0.5, 1.8)
    leaves = 1 + rng.uniform(0.1, 0.4) * blobs(rng, ground.wh, rng.uniform(1.5, 6))
    grass = (leaves[..., None] * growth.astype(np.float32)).clip(0, 255).astype(np.uint8)
    blend(ground.colours, photo if rng.random() < 0.35 else grass, outside / np.float32(255))


def shadows(rng: np.random.Generator, ground: Ground) -> None:
    """Of trees, with dapples of sun, and of poles and buildings."""
    shade = np.zeros_like(ground.light)
    for _ in range(rng.choice([0, 0, 1, 2])):
        width = np.exp(rng.uniform(-2, 2))
        strip = band(rng.uniform(-5, 20), width, -15, rng.uniform(0, 15), rng.normal(0, 0.6))
        ground.fill(shade, strip[:, :: rng.choice([-1, 1])], 255)
    depth = cv2.GaussianBlur(shade, (0, 0), rng.uniform(0.5, 2)) / np.float32(255)
    if rng.random() < 0.7:
        crowns = ground.textured(rng, rng.uniform(2, 7))
        crowns += rng.uniform(0, 0.8) * ground.textured(rng, rng.uniform(0.25, 0.9))
        depth = np.maximum(depth, (rng.uniform(2, 9) * (crowns - rng.uniform(-0.5, 1))).clip(0, 1))
    ground.light[:] = ground.light * (1 - rng.uniform(0.15, 0.8) * depth)


def blend(picture: Array, other: Array, share: Array) -> None:
    share = share.astype(np.float32)
    picture[:] = cv2.blendLinear(other, picture, share, 1 - share)
