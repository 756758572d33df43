"""Least squares: for a homography near the identity, and for a probability."""

import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.geometry.plane import Array


def jacobian(points_xy: Array) -> Array:
    """(N, 2, 8): how points move with the terms of a homography near the identity."""
    terms = np.zeros((2, 8, len(points_xy)))
    terms[0, :2] = terms[1, 3:5] = points_xy.T
    terms[0, 2] = terms[1, 5] = 1
    terms[:, 6:] = -terms[0, :2, None] * terms[0, :2]
    return terms.transpose(2, 0, 1)


def near_identity(terms: Array) -> Array:
    return np.add([*terms, 0], (1, 0, 0, 0, 1, 0, 0, 0, 1)).reshape(3, 3)


def deviations(points_xy: Array, covariance: Array) -> Array:
    """How far points are expected to be off, given the covariance of the eight terms."""
    moves = jacobian(points_xy)
    return np.sqrt(((moves @ covariance) * moves).sum(axis=(1, 2)))


def mean_deviation(points_xy: Array, covariance: Array) -> float:
    return float(deviations(points_xy, covariance).mean())


def sigmoid(logits: ArrayLike) -> Array:
    return 0.5 + 0.5 * np.tanh(np.asarray(logits) / 2)


def logistic_weights(evidence: Array, is_true: Array, ridge: float = 0.05) -> Array:
    """For (N, terms) evidence, the weights whose sum is the logit of being true."""
    weights, penalty = np.zeros(evidence.shape[1]), ridge * np.eye(evidence.shape[1])
    for _ in range(25):
        probability = sigmoid(evidence @ weights)
        curvature = (evidence.T * (probability * (1 - probability))) @ evidence + penalty
        slope = evidence.T @ (is_true - probability) - penalty @ weights
        weights += np.linalg.solve(curvature, slope)
    return weights
