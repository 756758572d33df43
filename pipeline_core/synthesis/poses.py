"""Random camera poses and occluders, in batches, for frozen scenes and fresh views alike."""

import numpy as np

from pipeline_core.geometry import Array, shift
from pipeline_core.params import Poses


def log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def wild_poses(
    rng: np.random.Generator, centre_xy: Array, size_px: Array, aspect: Array, poses: Poses
) -> Array:
    """`frame_from_unit`, (N, 3, 3), at any roll. `size_px` is the root of the unsquashed area."""
    count = len(aspect)
    # Most photos are taken from near the front.
    squash = 1 - (1 - poses.least_squash) * rng.random(count) ** 1.5
    roll = rng.uniform(-np.pi, np.pi, count)
    return _compose(rng, centre_xy, size_px, aspect, roll, squash, poses.keystone)


def stable_poses(
    rng: np.random.Generator, centre_xy: Array, size_px: Array, aspect: Array, poses: Poses
) -> Array:
    """HomoNav's Stable Warp: nearly upright, as the second pass sees a target."""
    count = len(aspect)
    roll, squash = rng.normal(0, 0.2, count), rng.uniform(0.75, 1, count)
    return _compose(rng, centre_xy, size_px, aspect, roll, squash, poses.keystone)


def random_occluders(rng: np.random.Generator, count: int, probability: float) -> Array:
    """Two boxes a view, (N, 2, 4), as centre and half-size in the target's unit square.

    As in HomoNav, the second comes with the square of the first one's probability. An absent one
    has no size.
    """
    present = rng.random((count, 1, 1)) < np.array([[probability], [probability**2]])
    half_size = rng.uniform(0.08, 0.25, (count, 2, 2)) * present
    return np.concatenate([rng.random((count, 2, 2)), half_size], axis=2)


def _compose(
    rng: np.random.Generator,
    centre_xy: Array,
    size_px: Array,
    aspect: Array,
    roll: Array,
    squash: Array,
    keystone: float,
) -> Array:
    count = len(aspect)
    lean = _stretch(np.ones(count), np.ones(count))
    lean[:, 2, :2] = rng.uniform(-keystone, keystone, (count, 2))
    axis = _turn(rng.uniform(0, np.pi, count))
    tilt = axis @ _stretch(squash, np.ones(count)) @ axis.transpose(0, 2, 1)
    place = _stretch(size_px, size_px)
    place[:, :2, 2] = centre_xy
    # Leaning before the stretch keeps the horizon clear of a long target's far end.
    proportions = _stretch(np.sqrt(aspect), 1 / np.sqrt(aspect))
    return place @ _turn(roll) @ tilt @ proportions @ lean @ shift(-0.5, -0.5)


def _stretch(x: Array, y: Array) -> Array:
    return np.stack([x, y, np.ones_like(x)], axis=1)[:, :, None] * np.eye(3)


def _turn(angle: Array) -> Array:
    turn = _stretch(np.cos(angle), np.cos(angle))
    turn[:, 1, 0], turn[:, 0, 1] = np.sin(angle), -np.sin(angle)
    return turn
