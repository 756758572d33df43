"""Made-up drawings in one ink: arrows, words, crossings and symbols. Each is a tight mask."""

import string

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import resize
from pipeline_core.synthesis.materials import Materials

# Of an arrow's branches, in quarter turns, with their odds.
TURNS = {0: 0.32, -1: 0.23, 1: 0.23, -0.5: 0.07, 0.5: 0.07, -1.5: 0.02, 1.5: 0.02, -2: 0.04}
ALPHABETS = (string.ascii_uppercase, string.ascii_lowercase, string.ascii_lowercase, string.digits)


def word(rng: np.random.Generator, least: int = 2, most: int = 9) -> str:
    letters = ALPHABETS[rng.integers(len(ALPHABETS))]
    return "".join(
        letters[i] for i in rng.integers(len(letters), size=rng.integers(least, most + 1))
    )


def drawing(rng: np.random.Generator, materials: Materials, arrow_share: float = 0.55) -> Array:
    while True:
        kind = rng.random()
        if rng.random() < arrow_share:
            mask = _arrow(rng)
        elif kind < 0.45:
            mask = _road_word(rng, materials)
        elif kind < 0.53:
            mask = _crossing(rng)
        elif kind < 0.8 and materials.cutouts:
            mask = _silhouette(materials.cutout(rng))
        else:
            mask = _symbol(rng)
        x, y, width, height = cv2.boundingRect(mask)
        if min(width, height) > 8 and 0.08 < mask[y : y + height, x : x + width].mean() / 255 < 0.8:
            return mask[y : y + height, x : x + width]


def _arrow(rng: np.random.Generator) -> Array:
    """A stem with up to three branches, each with a head."""
    sheet, width = np.zeros((560, 560), np.uint8), rng.uniform(5, 40)
    head_length, head_half = rng.uniform(35, 115), width * rng.uniform(1.1, 2.4)
    for turn in rng.choice(
        list(TURNS), rng.choice([1, 1, 1, 2, 2, 3]), False, list(TURNS.values())
    ):
        rise = rng.uniform(120, 400) if turn == 0 else rng.uniform(30, 260)
        path, last = [np.array([280.0, 540]), np.array([280, 540 - rise])], (turn - 1) * np.pi / 2
        bend = width + rng.uniform(15, 100)
        # A branch curves away, or leaves the stem at an angle.
        shares = np.linspace(0.1, 1, 10) if rng.random() < 0.5 else rng.uniform(0.45, 1, 1)
        for heading in (turn * shares - 1) * np.pi / 2 if turn else []:
            path.append(
                path[-1] + bend / len(shares) * np.array([np.cos(heading), np.sin(heading)])
            )
        cv2.polylines(sheet, [np.array(path, np.int32)], False, 255, int(width))
        along, across = np.array([[np.cos(last), np.sin(last)], [-np.sin(last), np.cos(last)]])
        length = max(width, head_length * (rng.uniform(0.3, 0.9) if turn else 1)) * along
        wide = head_half * (rng.uniform(1, 2.2) if turn else 1) * across
        barb = rng.uniform(-0.05, 0.35) * (rng.random() < 0.35) * length
        head = path[-1] + np.array([wide - barb, length, -wide - barb, (0, 0)])
        cv2.fillPoly(sheet, [head.astype(np.int32)], 255)
    sheet[540:] = 0
    return sheet


def _road_word(rng: np.random.Generator, materials: Materials) -> Array:
    """Often drawn tall, to be read at a low angle."""
    mask = np.pad(materials.lettering(rng, word(rng, 1, 5).upper(), 96), 6)
    mask = cv2.dilate(mask, np.ones(tuple(rng.integers(1, 7, 2))))
    return resize(mask, (mask.shape[1], int(len(mask) * max(1, rng.uniform(0, 4.5)))))


def _crossing(rng: np.random.Generator) -> Array:
    stripes = np.tile(np.arange(24) < rng.integers(8, 16), rng.integers(3, 13))
    return np.tile(255 * stripes.astype(np.uint8), (int(rng.integers(40, 130)), 1))


def _silhouette(rgba: Array) -> Array:
    """Its darker part, which keeps the lines inside it."""
    return np.where(rgba[..., :3].mean(axis=2) < 170, rgba[..., 3], 0).astype(np.uint8)


def _symbol(rng: np.random.Generator) -> Array:
    mask = np.zeros((300, 300), np.uint8)
    for _ in range(rng.integers(2, 7)):
        points, width = rng.integers(45, 255, (rng.integers(3, 5), 2)), int(rng.integers(6, 27))
        kind = rng.random()
        if kind < 0.3:
            filling = int(rng.choice([-1, width]))
            cv2.circle(mask, points[0].tolist(), int(rng.integers(18, 50)), 255, filling)
        elif kind < 0.5:
            cv2.fillPoly(mask, [points.astype(np.int32)], 255)
        else:
            cv2.polylines(mask, [points.astype(np.int32)], rng.random() < 0.3, 255, width)
    return mask
