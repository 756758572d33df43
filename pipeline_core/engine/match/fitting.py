"""Warps fitted straight to the correlation of two grids of descriptors, with no training."""

from functools import cache

import cv2
import numpy as np

from pipeline_core.engine.match.warps import (
    Projective,
    Spline,
    Warp,
    affine_basis,
    bending,
    cell_centres,
    lattice,
    spline_basis,
)
from pipeline_core.geometry.plane import Array, from_affine, is_front_view

TEMPERATURE = 0.045
# How far from the current warp a match may lie, at each refit.
AFFINE_REACHES = (9.0, 0.6, 0.35)
# Control points a side, and the reach.
SPLINE_STEPS = ((6, 0.35), (6, 0.25), (10, 0.18), (10, 0.12))
STIFFNESS = 3e-4
# Below 1, so that a few very sure cells do not set the whole warp.
WEIGHT_POWER = 0.7
RANSAC_TOLERANCE = 0.15


def fit_warps(a: Array, b: Array) -> dict[str, Warp]:
    """From unit descriptors, (G, G, C) each: refit while the reach narrows."""
    cells_xy, likeness = cell_centres(len(b)), _mutual_likeness(a, b)
    sent_xy, plane = cells_xy, affine_basis(cells_xy)
    for reach in AFFINE_REACHES:
        matched_xy, weights = _matches_near(likeness, sent_xy, reach)
        rows = _least_squares(plane, matched_xy, weights, 1e-9 * np.eye(3))
        sent_xy = plane @ rows
    affine = Projective(from_affine(rows.T))
    for count, reach in SPLINE_STEPS:
        matched_xy, weights = _matches_near(likeness, sent_xy, reach)
        basis = _cell_basis(len(b), count)
        penalty = STIFFNESS * bending(count) + 1e-9 * np.eye(count**2)
        controls_xy = _least_squares(basis, matched_xy, weights**WEIGHT_POWER, penalty)
        sent_xy = basis @ controls_xy
    homography = _homography(cells_xy, matched_xy, weights)
    is_sound = is_front_view(homography(lattice(2)[[0, 1, 3, 2]]))
    return {
        "affine": affine,
        "homography": homography if is_sound else affine,
        "spline": Spline(controls_xy),
    }


def ransac_affine(a: Array, b: Array) -> Warp:
    """The paper's baseline: mutual nearest neighbours and RANSAC."""
    correlation, cells_xy = _correlation(a, b), cell_centres(len(b))
    nearest = correlation.argmax(axis=1)
    mutual = correlation.argmax(axis=0)[nearest] == np.arange(len(nearest))
    rows = None
    if mutual.sum() >= 3:
        from_xy, to_xy = cells_xy[mutual], cells_xy[nearest[mutual]]
        rows, _ = cv2.estimateAffine2D(from_xy, to_xy, ransacReprojThreshold=RANSAC_TOLERANCE)
    return Projective(np.eye(3) if rows is None else from_affine(rows))


def _correlation(a: Array, b: Array) -> Array:
    """A row for each cell of B, and a column for each of A."""
    return b.reshape(-1, b.shape[2]) @ a.reshape(-1, a.shape[2]).T


def _mutual_likeness(a: Array, b: Array) -> Array:
    """(G², G, G): the product of the softmaxes along both axes."""
    odds = np.exp((_correlation(a, b) - 1) / TEMPERATURE)
    mutual = (odds / odds.sum(axis=0)) * (odds / odds.sum(axis=1, keepdims=True))
    return mutual.reshape(-1, *a.shape[:2])


def _matches_near(likeness: Array, sent_xy: Array, reach: float) -> tuple[Array, Array]:
    """Each cell's mean match under a Gaussian round where it is sent now, and that match's mass."""
    steps = cell_centres(likeness.shape[1])[: likeness.shape[1], 0]
    # The floor keeps float32 out of its slow subnormal range.
    near = np.exp(-0.5 * ((sent_xy.T[..., None] - steps) / reach) ** 2).clip(1e-9)
    across, down = (np.stack([g, g * steps], axis=2).astype(np.float32) for g in near)
    moments = (down.swapaxes(1, 2) @ likeness @ across).astype(float)
    mass = moments[:, 0, 0] + 1e-30
    return moments[:, [0, 1], [1, 0]] / mass[:, None], mass


def _least_squares(basis: Array, values: Array, weights: Array, penalty: Array) -> Array:
    weighted = basis.T * (weights / weights.sum())
    return np.linalg.solve(weighted @ basis + penalty, weighted @ values)


def _homography(b_xy: Array, a_xy: Array, weights: Array) -> Projective:
    design = np.zeros((len(b_xy), 2, 8))
    design[:, 0, :3] = design[:, 1, 3:6] = affine_basis(b_xy)
    design[:, :, 6:] = -a_xy[:, :, None] * b_xy[:, None, :]
    terms = _least_squares(design.reshape(-1, 8), a_xy.ravel(), weights.repeat(2), 1e-9 * np.eye(8))
    return Projective(np.append(terms, 1).reshape(3, 3))


@cache
def _cell_basis(cells: int, count: int) -> Array:
    return spline_basis(cell_centres(cells), count)
