"""What makes a view no plane, as shifts over a photo in which the target has `size_px`."""

import cv2
import numpy as np

from pipeline_core.geometry.bend import Bend
from pipeline_core.geometry.plane import Array

# Enough controls a side for a fold or a step to be sharp.
FINE = 27


def through_a_lens(rng: np.random.Generator, wh: tuple[int, int], size_px: float) -> Bend:
    radius = np.hypot(*wh) / 2 * rng.uniform(1, 2.5)
    centre_xy = np.divide(wh, 2) + rng.uniform(-0.7, 0.7, 2) * (radius - np.hypot(*wh) / 2)
    barrel = rng.uniform(-0.03, 0.1) / radius**2

    def shifts(xy: Array) -> Array:
        return barrel * (xy - centre_xy) * ((xy - centre_xy) ** 2).sum(axis=1, keepdims=True)

    return Bend.like(_over(wh, np.zeros((4, 4, 2))), shifts)


def curled(rng: np.random.Generator, wh: tuple[int, int], size_px: float) -> Bend:
    cells = int(rng.choice([1, 2, 3, 5, 8]))
    controls = rng.normal(0, size_px * rng.uniform(0.004, 0.11) / cells, (cells + 3, cells + 3, 2))
    # A page or a bottle bends along one axis only.
    return _over(wh, controls[[0] * len(controls)] if rng.random() < 0.3 else controls)


def folded(rng: np.random.Generator, wh: tuple[int, int], size_px: float) -> Bend:
    """Flat pieces that meet at lines, as a letter's or a box's do."""
    unit_xy, controls = np.mgrid[-0.5 : 0.5 : FINE * 1j, -0.5 : 0.5 : FINE * 1j].T, 0
    for _ in range(folds := int(rng.integers(1, 5))):
        angle = rng.integers(2) * np.pi / 2 + rng.normal(0, 0.4) * (rng.random() < 0.4)
        apart = np.abs(unit_xy @ (np.cos(angle), np.sin(angle)) - rng.uniform(-0.3, 0.3))
        controls += (apart - apart.mean())[..., None] * rng.normal(0, 0.07 / folds**0.5, 2)
    return _over(wh, size_px * np.asarray(controls))


def in_relief(rng: np.random.Generator, wh: tuple[int, int], size_px: float) -> Bend:
    """As a facade or a landscape: what stands out moves one way, by as much as it stands out."""
    fields = (cv2.resize(rng.normal(size=(n, n)), (FINE, FINE)) for n in (3, rng.integers(4, 14)))
    depth = np.tanh(rng.uniform(0.5, 4) * next(fields)) + rng.uniform(0.1, 0.6) * next(fields)
    return _over(wh, depth[..., None] * rng.normal(0, 0.008 * size_px, 2))


def _over(wh: tuple[int, int], controls: Array) -> Bend:
    return Bend(np.array([(0, 0), wh], float), controls)
