"""What a lens or a curved surface adds to a plane: a smooth field of shifts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.geometry.plane import Array


@dataclass(frozen=True, eq=False)
class Bend:
    """A cubic B-spline over a box, beyond which it keeps the shifts of the box's edge."""

    # (2, 2): the top-left and the bottom-right corner.
    box_xy: Array
    # (rows, columns, 2)
    controls: Array

    def shifts(self, points_xy: ArrayLike) -> Array:
        rows, columns, _ = self.controls.shape
        across, down = basis(self.box_xy, (columns, rows), np.asarray(points_xy, float))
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


def basis(box_xy: Array, counts: tuple[int, int], points_xy: Array) -> list[Array]:
    """For x and for y, (N, count): each control's weight at each point."""
    unit_xy = ((points_xy - box_xy[0]) / (box_xy[1] - box_xy[0])).clip(0, 1)
    weights = []
    for unit, count in zip(unit_xy.T, counts, strict=True):
        apart = np.abs(unit[:, None] * (count - 3) + 1 - np.arange(count))
        outer, inner = np.maximum(2 - apart, 0), np.maximum(1 - apart, 0)
        weights.append((outer * outer * outer - 4 * inner * inner * inner) / 6)
    return weights
