"""From a network's votes, each "this pixel is that point of that target", to poses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.align.guess import Guess
from pipeline_core.geometry import Array, from_affine, project
from pipeline_core.targets.target import Target

LEAST_CONFIDENCE = 0.12
LEAST_VOTES = 3
LEAST_SUPPORT = 1.0
VOTES_FOR_AFFINE = 15
VOTES_FOR_HOMOGRAPHY = 60
MOST_TARGETS = 16
MOST_COPIES = 24
TOLERANCE_PX = 6.0


@dataclass(frozen=True)
class Votes:
    image_xy: Array
    target: Array
    unit_xy: Array
    confidence: Array


def guesses_from(votes: Votes, targets: Sequence[Target], photo_from_image: Array) -> list[Guess]:
    """Best first."""
    sure = votes.confidence > LEAST_CONFIDENCE
    mass = np.bincount(votes.target[sure], votes.confidence[sure], len(targets))
    guesses = [
        Guess(targets[index], photo_from_image @ image_from_target, support)
        for index in np.argsort(-mass)[:MOST_TARGETS]
        if mass[index] >= LEAST_SUPPORT
        for image_from_target, support in _copies(
            votes, np.flatnonzero(sure & (votes.target == index)), targets[index]
        )
    ]
    return sorted((g for g in guesses if g.is_plausible), key=lambda guess: -guess.support)


def _copies(votes: Votes, left: Array, target: Target) -> Iterator[tuple[Array, float]]:
    """Fit the strongest copy, take away the votes that it covers, and go on."""
    for _ in range(MOST_COPIES):
        if len(left) < LEAST_VOTES or votes.confidence[left].sum() < LEAST_SUPPORT:
            return
        target_xy = project(target.target_from_unit, votes.unit_xy[left])
        fit = _fit(target_xy, votes.image_xy[left].astype(float))
        if fit is None:
            return
        image_from_target, agree = fit
        support = float(votes.confidence[left][agree].sum())
        if support < LEAST_SUPPORT:
            return
        yield image_from_target, support
        unit_from_image = np.linalg.inv(image_from_target @ target.target_from_unit)
        covered = np.abs(project(unit_from_image, votes.image_xy[left]) - 0.5).max(axis=1) < 0.55
        left = left[~(agree | covered)]


def _fit(target_xy: Array, image_xy: Array) -> tuple[Array, Array] | None:
    """The richest transform that the agreeing votes can carry, and which votes those are."""
    # Votes on a large target are off by more pixels.
    tolerance = max(TOLERANCE_PX, 0.5 * np.sqrt(len(image_xy)))
    rows, agree = cv2.estimateAffinePartial2D(
        target_xy, image_xy, ransacReprojThreshold=tolerance, maxIters=200
    )
    if rows is None or agree.sum() < LEAST_VOTES or np.linalg.det(rows[:, :2]) < 1e-8:
        return None
    best = from_affine(rows), agree.ravel() > 0
    if len(image_xy) >= VOTES_FOR_AFFINE:
        rows, agree = cv2.estimateAffine2D(
            target_xy, image_xy, ransacReprojThreshold=tolerance, maxIters=200
        )
        if (
            rows is not None
            and agree.sum() >= VOTES_FOR_AFFINE
            and np.linalg.det(rows[:, :2]) > 1e-8
        ):
            best = from_affine(rows), agree.ravel() > 0
    if best[1].sum() >= VOTES_FOR_HOMOGRAPHY:
        near = np.linalg.norm(project(best[0], target_xy) - image_xy, axis=1) < 1.5 * tolerance
        matrix, _ = cv2.findHomography(target_xy[near], image_xy[near])
        if matrix is not None and np.linalg.det(matrix) > 1e-8:
            best = matrix, near
    return best
