"""Grounds for paint: asphalt with lane lines, lettering, cracks and patches. And worn paint."""

import string

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array, box_corners, from_affine, homography_between
from pipeline_core.media.images import resize, size_wh

GLYPHS = list(string.ascii_uppercase + string.digits)


def blobs(rng: np.random.Generator, wh: tuple[int, int], size_px: float) -> Array:
    """Smooth noise with a deviation of about 1, and features of about `size_px`."""
    coarse = rng.standard_normal([round(side / size_px) + 2 for side in wh[::-1]], np.float32)
    return 1.2 * cv2.resize(coarse, wh, interpolation=cv2.INTER_CUBIC)


def wear(rng: np.random.Generator, paint: Array, size_px: float, most_lost: float = 0.45) -> Array:
    """Take a random share of the paint away, in ragged patches. `size_px` is the shape's."""
    wh = size_wh(paint)
    field = blobs(rng, wh, max(3, size_px * rng.uniform(0.06, 0.25)))
    field += rng.uniform(0.2, 0.9) * blobs(rng, wh, max(2, size_px * 0.02))
    return paint * (field >= np.quantile(field[::3, ::3], rng.uniform(0, most_lost)))


def stray_paint(rng: np.random.Generator, wh: tuple[int, int]) -> Array:
    """Lane lines, dashes, words and spills, 0 to 255: paint that is no target."""
    paint, side = np.zeros(wh[::-1], np.uint8), max(wh)
    vanishing_xy = np.array([rng.uniform(-1, 2), rng.uniform(-1.5, 0.1)]) * side
    for _ in range(rng.integers(0, 7)):
        near_xy = np.array([rng.uniform(-0.7, 1.7), 1.0]) * side
        along = np.sort(rng.random(2)) if rng.random() < 0.5 else np.array([-0.1, 1])
        if rng.random() < 0.2:
            corners_xy = cv2.boxPoints(
                (
                    (rng.random(2) * wh).tolist(),
                    (side * rng.uniform(0.1, 2), side * rng.uniform(0.005, 0.04)),
                    rng.uniform(0, 180),
                )
            )
        else:
            half = np.array([side * 0.003 * 12 ** rng.random(), 0])
            edges = [
                (near_xy + sign * half, t)
                for sign, t in zip((-1, 1, 1, -1), along.repeat(2), strict=True)
            ]
            corners_xy = np.array([xy + t * (vanishing_xy - xy) for xy, t in edges])
        cv2.fillConvexPoly(paint, (16 * corners_xy).astype(np.int32), 255, cv2.LINE_AA, 4)
    for _ in range(rng.integers(0, 3)):
        paint |= _word(rng, wh)
    for _ in range(rng.integers(0, 4)):
        spill_xy = rng.random(2) * wh + rng.normal(0, side * rng.uniform(0.01, 0.06), (4, 2))
        cv2.fillPoly(paint, [spill_xy.astype(np.int32)], 255, cv2.LINE_AA)
    return wear(rng, paint, side / 3, 0.5) if rng.random() < 0.5 else paint


def road(rng: np.random.Generator, photo: Array) -> Array:
    """RGB, of the photo's size. The photo stains it."""
    wh, tone = size_wh(photo), rng.uniform(30, 130)
    surface = tone + rng.uniform(0, 0.35) * (photo - photo.mean(axis=(0, 1))).astype(np.float32)
    surface += (rng.uniform(0, 0.1) * tone * blobs(rng, wh, rng.uniform(1, 3)))[..., None]
    for _ in range(rng.integers(0, 3)):
        steps = rng.normal(rng.uniform(-4, 4, 2), 3, (60, 2)) * max(wh) / 256
        crack_xy = (rng.random(2) * wh + steps.cumsum(axis=0)).astype(np.int32)
        cv2.polylines(
            surface, [crack_xy], False, [tone * rng.uniform(0.2, 0.7)] * 3, int(rng.integers(1, 3))
        )
    colour = np.array([250, 250, 250] if rng.random() < 0.8 else [250, 200, 60], np.float32)
    strength = np.float32(rng.uniform(0.3, 1) / 255) * stray_paint(rng, wh)[..., None]
    return (surface + strength * (colour - surface)).clip(0, 255).astype(np.uint8)


def shadowed(rng: np.random.Generator, picture: Array) -> Array:
    wh = size_wh(picture)
    shade = (4 * blobs(rng, wh, max(wh) * rng.uniform(0.1, 0.4)) - 2).clip(0, 1)
    return (picture * (1 - rng.uniform(0, 0.5) * shade[..., None])).astype(np.uint8)


def _word(rng: np.random.Generator, wh: tuple[int, int]) -> Array:
    """Road lettering is tall and narrow, and is seen at a slant."""
    text = "".join(rng.choice(GLYPHS, rng.integers(1, 6)))
    sheet: Array = np.zeros((80, 80 * len(text)), np.uint8)
    cv2.putText(sheet, text, (8, 64), int(rng.choice([0, 2])), 2.0, 255, 2, cv2.LINE_AA)
    sheet = cv2.dilate(sheet, np.ones(tuple(rng.integers(1, 8, 2))))
    x, y, width, height = cv2.boundingRect(sheet)
    word_wh = (
        max(wh) * rng.uniform(0.06, 0.2) * np.array([0.7 * len(text), rng.uniform(0.6, 2)])
    ).astype(int) + 2
    word = resize(sheet[y : y + height, x : x + width], (int(word_wh[0]), int(word_wh[1])))
    own_xy = box_corners(0, 0, *word_wh)
    slant = from_affine(np.array([[1, rng.uniform(-1, 1), 0], [rng.uniform(-0.1, 0.1), 1, 0]]))
    placed_xy = (own_xy - word_wh / 2) @ slant[:2, :2].T + rng.random(2) * wh
    return cv2.warpPerspective(word, homography_between(own_xy, placed_xy), wh)
