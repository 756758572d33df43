"""From the votes of a format 1 bundle's dense head, each "this pixel is that point of that
target", to poses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from pipeline_core.engine.proposal import Proposal
from pipeline_core.geometry.plane import Array, box_corners, from_affine, project, shared_area
from pipeline_core.geometry.warp import Warp
from pipeline_core.targets.target import STRIDE, Target

LEAST_CONFIDENCE = 0.12
LEAST_VOTES = 3
LEAST_SUPPORT = 0.4
# Chance fits lie below this support, nearly always.
FIRM_SUPPORT = 4.0
# A true pose has at least about this much confidence for each cell that it covers.
FULL_DENSITY = 0.25
INKED_SHARE = 0.4
VOTES_FOR_AFFINE = 15
VOTES_FOR_HOMOGRAPHY = 60
TOLERANCE_PX = 6.0


@dataclass(frozen=True)
class Votes:
    SIDE_STEP: ClassVar[int] = 16

    image_xy: Array
    target: Array
    unit_xy: Array
    confidence: Array

    def guesses(
        self, targets: Sequence[Target | None], wh: tuple[int, int], patience: int
    ) -> list[Proposal]:
        """Poses in the voters' image, best first.

        Targets are tried from the most voted down, until `patience` give nothing firm.
        """
        sure = self.confidence > LEAST_CONFIDENCE
        sureness = np.bincount(self.target[sure], self.confidence[sure] ** 2)
        guesses: list[Proposal] = []
        for index in np.argsort(-sureness)[: np.count_nonzero(sureness)].tolist():
            if (target := targets[index]) is None:
                continue
            copies = list(_copies(self, np.flatnonzero(sure & (self.target == index)), target, wh))
            guesses += copies
            patience -= all(copy.probability < 0.5 for copy in copies)
            if patience <= 0:
                break
        return sorted(guesses, key=lambda guess: -guess.probability)


def _copies(votes: Votes, left: Array, target: Target, wh: tuple[int, int]) -> Iterator[Proposal]:
    """Fit the strongest copy, take away the votes that it covers, and go on while that pays."""
    frame_xy, weak_fits = box_corners(0, 0, *wh), 0
    inked = 1 if target.kind == "photo" else INKED_SHARE
    while len(left) >= LEAST_VOTES and weak_fits < (2 if target.kind == "photo" else 4):
        image_xy = votes.image_xy[left].astype(float)
        fit = (_fit if target.kind == "photo" else _fit_shape)(
            target, votes.unit_xy[left], image_xy
        )
        if fit is None:
            return
        guess, taken = Proposal(target, Warp(fit[0])), fit[1]
        mass = float(votes.confidence[left][taken].sum())
        support = 0.0
        if guess.is_plausible:
            # Clutter gives scattered votes that agree by chance. A target's votes fill its outline.
            cells = max(1.0, shared_area(guess.corners_xy, frame_xy) * inked / STRIDE**2)
            support = mass * min(1.0, mass / cells / FULL_DENSITY)
        if support >= LEAST_SUPPORT:
            yield Proposal(target, guess.warp, support / (support + FIRM_SUPPORT))
            unit_xy = project(np.linalg.inv(fit[0] @ target.target_from_unit), image_xy)
            taken = taken | (np.abs(unit_xy - 0.5).max(axis=1) < 0.55)
        weak_fits += support < FIRM_SUPPORT
        left = left[~taken]
        if votes.confidence[left].sum() < (FIRM_SUPPORT if target.kind == "photo" else 1):
            return


def _fit_shape(shape: Target, unit_xy: Array, image_xy: Array) -> tuple[Array, Array] | None:
    """An affine map for the largest blob of votes. A shape's few votes may lie along one stroke."""
    cell_xy = (image_xy // STRIDE).astype(int)
    occupied = np.zeros(cell_xy.max(axis=0) + 1, np.uint8)
    occupied[*cell_xy.T] = 1
    blob = cv2.connectedComponents(cv2.dilate(occupied, np.ones((2, 2))))[1][*cell_xy.T]
    inside = blob == np.bincount(blob).argmax()
    if inside.sum() < LEAST_VOTES:
        return None
    proportions = shape.focus_aspect ** np.array([0.5, -0.5])
    own_xy, seen_xy, weights = (
        unit_xy[inside] * proportions,
        image_xy[inside],
        np.ones(inside.sum()),
    )
    for _ in range(3):
        own_centre, seen_centre = (weights @ xy / weights.sum() for xy in (own_xy, seen_xy))
        own, seen = own_xy - own_centre, seen_xy - seen_centre
        spread, pull = (own.T * weights) @ own, (own.T * weights) @ seen
        # What the votes leave open is taken from the nearest similarity.
        along, across = np.array([pull.trace(), pull[0, 1] - pull[1, 0]]) / (spread.trace() + 1e-6)
        similarity, prior = np.array([[along, across], [-across, along]]), 0.002 * weights.sum()
        linear = np.linalg.solve(spread + prior * np.eye(2), pull + prior * similarity)
        misfit = ((own @ linear - seen) ** 2).sum(axis=1)
        weights = 1 / (1 + misfit / TOLERANCE_PX**2) ** 2
    if np.linalg.det(linear) < 1:
        linear = similarity
    rows = np.column_stack([linear.T * proportions, seen_centre - own_centre @ linear])
    return from_affine(rows) @ np.linalg.inv(shape.target_from_unit), inside


def _fit(target: Target, unit_xy: Array, image_xy: Array) -> tuple[Array, Array] | None:
    """The richest transform that the agreeing votes can carry, and which votes those are."""
    target_xy = project(target.target_from_unit, unit_xy)
    # Votes on a large target are off by more pixels.
    tolerance = max(TOLERANCE_PX, 0.5 * np.sqrt(len(image_xy)))
    rows, agree = cv2.estimateAffinePartial2D(
        target_xy, image_xy, ransacReprojThreshold=tolerance, maxIters=100
    )
    if rows is None or agree.sum() < LEAST_VOTES or np.linalg.det(rows[:, :2]) < 1e-8:
        return None
    best = from_affine(rows), agree.ravel() > 0
    if len(image_xy) >= VOTES_FOR_AFFINE:
        rows, agree = cv2.estimateAffine2D(
            target_xy, image_xy, ransacReprojThreshold=tolerance, maxIters=100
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
