"""What stands above a made-up street: sky, trees, houses, poles, cars and the camera's bonnet.
Much of it is bright, thin or pointed, as a marking is."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.geometry.plane import Array, box_corners
from pipeline_core.synthesis.markings.ground import Ground, blend, fill, tinted
from pipeline_core.synthesis.roads import blobs

# In metres from the middle of its rear, with y upwards.
CAR = np.array([[-9, 1], [-9, 9], [-6.5, 15], [6.5, 15], [9, 9], [9, 1]]) / 10
WINDOW = np.array([[-7.5, 9.5], [-6, 14], [6, 14], [7.5, 9.5]]) / 10


def skyline(rng: np.random.Generator, ground: Ground, photo: Array) -> None:
    """Everything beyond the far end of the ground."""
    wh = ground.wh
    rows, columns = np.indices(wh[::-1], np.float32)
    horizon = np.linalg.inv(ground.frame_from_ground)[2]
    horizon = (horizon / np.hypot(*horizon[:2])).astype(np.float32)
    height_px = rng.uniform(2, 12) - (horizon[0] * columns + horizon[1] * rows + horizon[2])
    if height_px.max() < 0:
        return
    far = photo.copy()
    if rng.random() < 0.7:
        far[:] = (tinted(rng, rng.uniform(0.6, 1.6), 0.15) * (130, 170, 235)).clip(0, 255)
        clouds = blobs(rng, (wh[0] // 2, wh[1]), rng.uniform(10, 40))
        clouds += 0.35 * blobs(rng, (wh[0] // 2, wh[1]), 5)
        cover = rng.uniform(0.3, 2) * (cv2.resize(clouds, wh) - rng.uniform(-1, 2))
        blend(far, np.full_like(far, 250), cover.clip(0, 1))
        for _ in range(rng.integers(0, 5)):
            x = int(rng.integers(wh[0]))
            _house(rng, far, x, int(np.abs(height_px[:, x]).argmin()))
        leaves = blobs(rng, wh, rng.uniform(2, 6))
        crowns = blobs(rng, (wh[0], 1), rng.uniform(15, 90)) + 0.5 * blobs(rng, wh, 14)
        crowns += 0.35 * leaves + 1 - height_px / np.float32(rng.uniform(10, 90))
        green = (tinted(rng, rng.uniform(0.2, 1.8), 0.2) * (45, 55, 35)).astype(np.float32)
        trees = ((1 + 0.4 * leaves[..., None]) * green).clip(0, 255).astype(np.uint8)
        blend(far, trees, (5 * crowns).clip(0, 1))
    blend(ground.colours, far, height_px.clip(0, 1))
    ground.light[height_px > 0], ground.paintable[height_px > 0] = 255, 0


def _house(rng: np.random.Generator, picture: Array, x: int, foot: int) -> None:
    width, height = rng.uniform(20, 140), rng.uniform(10, 110)
    fill(picture, box_corners(x, foot - height, x + width, foot), tinted(rng, rng.uniform(30, 250)))
    glass, (across, up) = tinted(rng, rng.uniform(10, 220), 0.1), rng.uniform(8, 30, 2)
    pane_xy = box_corners(0, 0, across * rng.uniform(0.3, 1), up * rng.uniform(0.2, 0.7))
    for left in np.arange(x + 2, x + width - across, across):
        for top in np.arange(foot - height + 3, foot - up, up):
            fill(picture, pane_xy + np.array([left, top]), glass)


def uprights(rng: np.random.Generator, ground: Ground, edges_m: Array, focal_px: float) -> None:
    """From far to near: cars on the road, and lamps, signs and railings beside it."""
    for y in np.sort(rng.uniform(5, 60, rng.integers(0, 9)))[::-1]:
        is_car = rng.random() < 0.45
        beside = rng.choice([edges_m[0] - 1, edges_m[-1] + 1]) + rng.normal(0, 0.7)
        foot_xy, depths = ground.seen([[rng.uniform(-12, 12) if is_car else beside, y]])
        if len(depths):
            for outline_m, colour in _car(rng) if is_car else _post(rng):
                cover(ground, foot_xy + outline_m * (1, -1) * focal_px / depths[0], colour)


def _car(rng: np.random.Generator) -> list[tuple[Array, Array]]:
    body = tinted(rng, rng.choice([25.0, 70, 150, 240]), rng.choice([0.03, 0.5]))
    dark, shine = tinted(rng, 18), tinted(rng, rng.uniform(150, 255))
    flank = np.array([rng.normal(0, 0.7), 0.15])
    parts = [(box_corners(-1.1, -0.1, 1.1, 0.4), dark), (CAR + flank, 0.7 * body), (CAR, body)]
    parts += [(WINDOW, tinted(rng, rng.uniform(15, 120)))]
    parts += [(box_corners(-0.25, 0.4, 0.25, 0.55), shine)]
    parts += [(box_corners(x, 0.7, x + 0.3, 0.85), shine * (1, 0.3, 0.3)) for x in (-0.85, 0.55)]
    glints = rng.uniform((-0.8, 0.5), (0.8, 1.4), (2, 1, 2)) + rng.normal(0, (0.3, 0.06), (2, 4, 2))
    scale = rng.uniform(0.9, (1.3, 1.8))
    return [(xy * scale, colour) for xy, colour in parts + [(xy, shine) for xy in glints]]


def _post(rng: np.random.Generator) -> list[tuple[Array, Array]]:
    colour, pick = tinted(rng, rng.choice([25.0, 90, 200, 245])), rng.random()
    half = rng.uniform(0.03, 0.12)
    if pick < 0.25:  # A railing.
        rails = [box_corners(x, 0, x + half, 1) for x in np.arange(-1.5, 1.5, 0.3)]
        return [(xy, colour) for xy in [*rails, box_corners(-1.5, 0.9, 1.3, 1)]]
    height = rng.uniform(1, 3) if pick < 0.55 else rng.uniform(4, 9)
    top, pole = np.array([0, height]), box_corners(-half, 0, half, height)
    if pick < 0.55:  # A sign.
        angles = np.linspace(0, 2 * np.pi, rng.choice([3, 4, 8]), endpoint=False)
        plate = rng.uniform(0.25, 0.6) * np.column_stack([np.sin(angles), np.cos(angles)])
        return [(pole, colour), (top + plate, tinted(rng, 190, 0.4))]
    sweep = np.linspace(0, np.pi / 2, 6)
    arm = np.column_stack([1 - np.cos(sweep), np.sin(sweep)]) * rng.uniform((-3, 0), (3, 1.5))
    lamp = arm[-1] + rng.normal(0, (0.4, 0.15), (4, 2))
    outlines = [pole, top + np.vstack([arm, arm[::-1] - (0, 2 * half)]), top + lamp]
    return [(xy, colour) for xy in outlines]


def bonnet(rng: np.random.Generator, ground: Ground, photo: Array) -> None:
    """With what it mirrors, and its glints."""
    width, height = ground.wh
    x = np.linspace(-0.1, 1.1, 16)
    top = height * (rng.uniform(0.6, 0.95) + rng.uniform(0, 0.7) * (x - rng.uniform(0.2, 0.8)) ** 2)
    outline_xy = np.vstack([np.column_stack([x * width, top]), [(width, 999), (0, 999)]])
    mirrored = cv2.resize(ground.colours[::-1] if rng.random() < 0.6 else photo, None, None, 1, 0.4)
    metal = np.roll(np.vstack([mirrored] * 3)[:height], int(top.min()), axis=0)
    metal = cv2.convertScaleAbs(metal, None, rng.uniform(0.1, 0.8), rng.choice([0.0, 15, 90]))
    for _ in range(rng.integers(0, 6)):
        centre_xy = rng.uniform((0, top.min()), ground.wh)
        glint_xy = centre_xy + rng.normal(0, rng.uniform((6, 1), (40, 6)), (rng.integers(3, 7), 2))
        fill(metal, glint_xy, tinted(rng, rng.uniform(60, 255), 0.1))
    mask = np.zeros_like(ground.light)
    fill(mask, outline_xy, 255)
    blend(ground.colours, metal, mask / np.float32(255))
    ground.light[mask > 127], ground.paintable[mask > 127] = 255, 0


def cover(ground: Ground, polygon_xy: Array, colour: ArrayLike) -> None:
    fill(ground.colours, polygon_xy, colour)
    fill(ground.light, polygon_xy, 255)
    fill(ground.paintable, polygon_xy, 0)
