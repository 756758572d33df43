"""Random camera poses and occluders, in batches, for frozen scenes and fresh views alike."""

import numpy as np

from pipeline_core.geometry.plane import Array, shift
from pipeline_core.store.params import Poses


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
    rng: np.random.Generator,
    centre_xy: Array,
    size_px: Array,
    aspect: Array,
    poses: Poses,
    looseness: Array,
) -> Array:
    """HomoNav's Stable Warp: nearly upright, as the second pass sees a target."""
    roll, squash = rng.normal(0, 0.2 * looseness), rng.uniform(1 - 0.25 * looseness, 1)
    return _compose(rng, centre_xy, size_px, aspect, roll, squash, poses.keystone)


def dashcam_poses(
    rng: np.random.Generator, centre_xy: Array, size_px: Array, aspect: Array
) -> Array:
    """A marking ahead, in any lane, in a frame that is stretched in height as the search does."""
    count = len(aspect)
    seen = (aspect * log_uniform(rng, 1, 4, count)).clip(
        np.minimum(aspect, 0.3), np.maximum(aspect, 2.2)
    )
    lean, slant = (stretches(np.ones(count), np.ones(count)) for _ in range(2))
    lean[:, 2, 1] = -rng.uniform(0.1, 0.8, count)
    slant[:, 0, 1] = rng.triangular(-1.8, 0, 1.8, count)
    size_px = fitting_size(size_px, seen) / (1 + slant[:, 0, 1] ** 2) ** 0.15
    place = stretches(size_px, size_px)
    place[:, :2, 2] = centre_xy
    proportions = stretches(np.sqrt(seen), 1 / np.sqrt(seen))
    return place @ turn(rng.normal(0, 0.08, count)) @ slant @ proportions @ lean @ shift(-0.5, -0.5)


def fitting_size(size_px: Array, aspect: Array) -> Array:
    """The root of the area at which a long target takes about as much room as a square one."""
    return size_px / np.maximum(aspect, 1 / aspect) ** 0.35


def random_occluders(rng: np.random.Generator, chance: Array) -> Array:
    """Two boxes a view, (N, 2, 4), as centre and half-size in the target's unit square.

    As in HomoNav, the second comes with the square of the first one's chance. An absent one has no
    size.
    """
    count = len(chance)
    present = rng.random((count, 1, 1)) < chance[:, None, None] ** np.array([[1], [2]])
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
    lean = stretches(np.ones(count), np.ones(count))
    lean[:, 2, :2] = rng.uniform(-keystone, keystone, (count, 2))
    axis = turn(rng.uniform(0, np.pi, count))
    tilt = axis @ stretches(squash, np.ones(count)) @ axis.transpose(0, 2, 1)
    place = stretches(size_px, size_px)
    place[:, :2, 2] = centre_xy
    # Leaning before the stretch keeps the horizon clear of a long target's far end.
    proportions = stretches(np.sqrt(aspect), 1 / np.sqrt(aspect))
    return place @ turn(roll) @ tilt @ proportions @ lean @ shift(-0.5, -0.5)


def stretches(x: Array, y: Array) -> Array:
    return np.stack([x, y, np.ones_like(x)], axis=1)[:, :, None] * np.eye(3)


def turn(angle: Array) -> Array:
    turn = stretches(np.cos(angle), np.cos(angle))
    turn[:, 1, 0], turn[:, 0, 1] = np.sin(angle), -np.sin(angle)
    return turn
