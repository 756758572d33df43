"""What a lens or a curved surface adds to a plane: a smooth field of shifts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.geometry.plane import Array

# The second differences of the controls are expected to be this many times the shifts, over the
# number of cells.
CURVATURE = 4.0


@dataclass(frozen=True, eq=False)
class Bend:
    """A cubic B-spline over a box, beyond which it keeps the shifts of the box's edge."""

    # (2, 2): the top-left and the bottom-right corner.
    box_xy: Array
    # (rows, columns, 2)
    controls: Array

    @classmethod
    def like(cls, other: "Bend", shifts_at: Callable[[Array], Array]) -> "Bend":
        """The one with the same lattice of controls that is nearest to these shifts."""
        rows, columns, _ = other.controls.shape
        diagonal_xy = np.linspace(other.box_xy[0], other.box_xy[1], 2 * max(rows, columns))
        across, down = map(np.linalg.pinv, _basis(other.box_xy, (columns, rows), diagonal_xy))
        lattice_xy = np.dstack(np.meshgrid(*diagonal_xy.T))
        shifts_xy = shifts_at(lattice_xy.reshape(-1, 2)).reshape(lattice_xy.shape)
        return cls(
            other.box_xy, (down @ shifts_xy.transpose(2, 0, 1) @ across.T).transpose(1, 2, 0)
        )

    def shifts(self, points_xy: ArrayLike) -> Array:
        rows, columns, _ = self.controls.shape
        across, down = _basis(self.box_xy, (columns, rows), np.asarray(points_xy, float))
        in_row = (down @ self.controls.reshape(rows, -1)).reshape(-1, columns, 2)
        return np.einsum("nc,nck->nk", across, in_row)

    def undone(self, bent_xy: Array) -> Array:
        """The points that it moves there."""
        points_xy = bent_xy
        for _ in range(40):
            missed_xy = bent_xy - points_xy - self.shifts(points_xy)
            points_xy = points_xy + missed_xy
            if not (np.abs(missed_xy) > 1e-4).any():
                break
        return points_xy


def fit_bend(
    box_xy: Array,
    counts: tuple[int, int],
    points_xy: Array,
    shifts_xy: Array,
    weights: Array,
    misfit_xy: Array,
    tolerance: float,
) -> Bend:
    """A robust fit with so many columns and rows of controls.

    `weights` are (N, 2, 2), and `misfit_xy` is what the best account so far leaves.
    """
    across, down = _basis(box_xy, counts, points_xy)
    near_across, near_down = _overlaps(across), _overlaps(down)
    weights = weights / np.median(np.trace(weights, axis1=1, axis2=2) / 2)
    amplitude = np.mean(shifts_xy**2) * CURVATURE**2 / np.prod(np.subtract(counts, 3))
    penalty = _curvature(*counts) / (amplitude + 1e-9)
    least = 1.0
    for _ in range(3):
        squared = np.einsum("ni,nij,nj->n", misfit_xy, weights, misfit_xy)
        # At first a misfit may be the bend itself, so only a gross one counts for less.
        typical = max(float(np.median(squared)), least * tolerance**2 / 4)
        robust = weights / (typical * (1 + squared / (4 * typical)) ** 2)[:, None, None]
        xx, xy, yy = (
            np.append((near_down.T * robust[:, i, j]) @ near_across, 0)[_places(*counts)]
            for i, j in ((0, 0), (0, 1), (1, 1))
        )
        pull = (down.T * np.einsum("nij,nj->in", robust, shifts_xy)[:, None]) @ across
        normal = np.block([[xx, xy], [xy, yy]]) + penalty
        _, controls = cv2.solve(normal, pull.reshape(-1, 1), flags=cv2.DECOMP_CHOLESKY)
        controls = controls.reshape(pull.shape)
        fitted_xy = ((down @ controls) * across).sum(axis=2).T
        misfit_xy, least = shifts_xy - fitted_xy, least / 4
    return Bend(box_xy, controls.transpose(1, 2, 0).copy())


def _overlaps(basis: Array) -> Array:
    """(N, 4 * count): each control's weight times its own, and times those of the next three."""
    count, padded = basis.shape[1], np.hstack([basis, np.zeros((len(basis), 3))])
    return np.hstack([basis * padded[:, apart : apart + count] for apart in range(4)])


@cache
def _places(columns: int, rows: int) -> Array:
    """For each pair of controls, its place among the products of `_overlaps`, or else -1."""
    row, column = (
        np.abs(own[:, None] - own) * count + np.minimum(own[:, None], own)
        for own, count in zip(
            np.divmod(np.arange(rows * columns), columns), (rows, columns), strict=True
        )
    )
    return np.where((row < 4 * rows) & (column < 4 * columns), row * 4 * columns + column, -1)


@cache
def _curvature(columns: int, rows: int) -> Array:
    """The thin plate's energy as a matrix over the controls, with a slight pull to no shift."""
    x, y = (
        [np.diff(np.eye(count), order, axis=0) for order in range(3)] for count in (columns, rows)
    )
    terms = np.vstack([np.kron(y[0], x[2]), np.sqrt(2) * np.kron(y[1], x[1]), np.kron(y[2], x[0])])
    return np.kron(np.eye(2), terms.T @ terms + np.eye(rows * columns) / (rows * columns))


def _basis(box_xy: Array, counts: tuple[int, int], points_xy: Array) -> list[Array]:
    """For x and for y, (N, count): each control's weight at each point."""
    unit_xy = ((points_xy - box_xy[0]) / (box_xy[1] - box_xy[0])).clip(0, 1)
    weights = []
    for unit, count in zip(unit_xy.T, counts, strict=True):
        apart = np.abs(unit[:, None] * (count - 3) + 1 - np.arange(count))
        outer, inner = np.maximum(2 - apart, 0), np.maximum(1 - apart, 0)
        weights.append((outer * outer * outer - 4 * inner * inner * inner) / 6)
    return weights
