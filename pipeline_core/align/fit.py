"""What a refiner hands the verifier, and the least squares that both refiners share."""

from dataclasses import dataclass

import numpy as np

from pipeline_core.align.guess import Guess
from pipeline_core.geometry import Array


@dataclass(frozen=True)
class Paint:
    # The share of the shape that has paint.
    left: float
    # The paint that goes on beyond it, as a share of that inside.
    spill: float
    # The same, with paint that is near it but not joined to it.
    stray: float
    # The share of its outline that is met exactly, and not just nearly as by another design.
    exact: float
    # 0 if the paint has the shape's hollows, and 1 if it has none, like a plain stroke.
    plainness: float
    # The correlation of the paint with the drawing.
    likeness: float
    # The paint's contrast, in units of the ground's roughness.
    clarity: float
    # How much the ground's hue varies round it, in percent.
    mottle: float
    # The area of paint that the shape explains, less a price for the bare ground that it claims.
    explained_px: float
    # A map round the shape, from 0 where its paint is gone to 1 where it is whole.
    kept: Array
    photo_from_map: Array


@dataclass(frozen=True)
class Fit:
    pose: Guess
    # For each patch or outline point that is in frame: where on the target, and if it agrees.
    unit_xy: Array
    agrees: Array
    share_in_frame: float
    error_px: float
    paint: Paint | None = None

    @property
    def agreement(self) -> float:
        return float(self.agrees.mean())


def jacobian(points_xy: Array) -> Array:
    """(N, 2, 8): how points move with the terms of a homography near the identity."""
    terms = np.zeros((len(points_xy), 2, 8))
    terms[:, 0, :2] = terms[:, 1, 3:5] = points_xy
    terms[:, 0, 2] = terms[:, 1, 5] = 1
    terms[:, :, 6:] = -points_xy[:, :, None] * points_xy[:, None, :]
    return terms


def near_identity(terms: Array) -> Array:
    return np.eye(3) + np.append(terms, 0).reshape(3, 3)


def mean_deviation(points_xy: Array, covariance: Array) -> float:
    """How far points are expected to be off, given the covariance of the eight terms."""
    moves = jacobian(points_xy)
    return float(np.sqrt(((moves @ covariance) * moves).sum(axis=(1, 2))).mean())
