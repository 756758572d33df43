"""Maps from image B to image A, in the frame where each image's edges are at -1 and 1."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from pipeline_core.geometry.plane import Array, from_affine, homography_between, project

Transform = Literal["affine", "homography", "spline"]


def lattice(count: int) -> Array:
    """(count², 2) points from edge to edge, row by row."""
    steps = np.linspace(-1, 1, count)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def cell_centres(count: int) -> Array:
    return lattice(count) * (1 - 1 / count)


def affine_basis(points_xy: Array) -> Array:
    return np.column_stack([points_xy, np.ones(len(points_xy))])


def spline_basis(points_xy: Array, count: int) -> Array:
    """(N, count²): each control point's share in where a thin-plate spline sends each point."""
    return np.hstack([_kernel(points_xy, count), affine_basis(points_xy)]) @ _coefficients(count)


def bending(count: int) -> Array:
    """The spline's bending energy, as a quadratic form in its control points."""
    return _coefficients(count)[: count**2]


def _kernel(points_xy: Array, count: int) -> Array:
    squared = ((points_xy[:, None] - lattice(count)) ** 2).sum(axis=2)
    return squared * np.log(squared + 1e-30)


@cache
def _coefficients(count: int) -> Array:
    plane = affine_basis(lattice(count))
    system = np.block([[_kernel(lattice(count), count), plane], [plane.T, np.zeros((3, 3))]])
    return np.linalg.inv(system)[:, : count**2]


@dataclass(frozen=True)
class Projective:
    a_from_b: Array

    def __call__(self, b_xy: Array) -> Array:
        return project(self.a_from_b, b_xy)


@dataclass(frozen=True)
class Spline:
    """A thin-plate spline that sends a square lattice over B to `controls_xy`."""

    controls_xy: Array

    @property
    def count(self) -> int:
        return round(len(self.controls_xy) ** 0.5)

    def __call__(self, b_xy: Array) -> Array:
        return spline_basis(b_xy, self.count) @ self.controls_xy


Warp = Projective | Spline
# A regressor's parameters for no movement: all those for x, and then all those for y.
IDENTITY: dict[Transform, Array] = {
    "affine": np.eye(3)[:2],
    "homography": lattice(2).T,
    "spline": lattice(3).T,
}


def warp_from(transform: Transform, theta: Array) -> Warp:
    if transform == "affine":
        return Projective(from_affine(theta))
    if transform == "homography":
        return Projective(homography_between(lattice(2), np.ascontiguousarray(theta.T)))
    return Spline(theta.T)
