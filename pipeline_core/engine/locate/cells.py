"""From the grid head's cells, each with a target's name and keypoints, to poses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from pipeline_core.engine.proposal import Proposal, is_same_object
from pipeline_core.geometry.plane import Array, extent, project
from pipeline_core.geometry.warp import Warp
from pipeline_core.targets.target import Target

# The paper does not give its layout. This is a 5x5 lattice, and four points round its centre.
KEYPOINTS_XY = np.vstack(
    [np.mgrid[0:5, 0:5].reshape(2, -1).T / 4, np.mgrid[3:6:2, 3:6:2].reshape(2, -1).T / 8]
)
LEAST_OBJECTNESS = 0.02


@dataclass(frozen=True)
class Cells:
    """Likeliest first."""

    SIDE_STEP: ClassVar[int] = 32

    cell_xy: Array
    target: Array
    image_xy: Array
    objectness: Array
    sample_confidence: Array
    keypoint_confidence: Array

    def guesses(
        self, targets: Sequence[Target | None], wh: tuple[int, int], patience: int
    ) -> list[Proposal]:
        """As in the paper, the best cell always answers."""
        guesses: list[Proposal] = []
        for index in range(max(1, int(np.sum(self.objectness > LEAST_OBJECTNESS)))):
            target = targets[self.target[index]]
            guess = target and self._guess(index, target)
            if guess and not any(
                other.target is guess.target and is_same_object(other, guess) for other in guesses
            ):
                guesses.append(guess)
        return guesses[:patience]

    def _guess(self, index: int, target: Target) -> Proposal | None:
        image_xy = self.image_xy[index].reshape(-1, 2).astype(float)
        tolerance = max(5.0, 0.1 * extent(image_xy[[0, 20, 24, 4]]))
        target_xy = project(target.target_from_unit, KEYPOINTS_XY)
        matrix, _ = cv2.findHomography(target_xy, image_xy, cv2.RANSAC, tolerance, maxIters=100)
        if matrix is None:
            return None
        guess = Proposal(target, Warp(matrix), float(self.objectness[index]))
        return guess if guess.is_plausible else None
