"""Markings on a road ahead. A dashcam's view is too flat for votes to fix a pose, so the votes
pick out blobs of paint, and each blob's silhouette gives its pose."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.shape.silhouettes import Silhouettes
from pipeline_core.geometry.plane import Array, project, resizing, shift
from pipeline_core.media.images import grey, scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

# Markings face the driver or oncoming traffic, give or take a bend.
TURNS = [facing + bend for facing in (0, 180) for bend in range(-24, 25, 6)]
HANDICAPS = 0.02 * np.greater(TURNS, 90)
LEANS = (0.0, 0.3, 0.6, 0.9)
LEAST_LIKENESS = 0.895
NEAR_BEST = 0.03
LOOKED_AT_WIDTH = 800
# In pixels at that width. No stroke is wider than the first.
GROUND_SPAN = 121
LEAST_AREA, LEAST_HEIGHT = 80, 7
SEED_REACH_XY = np.mgrid[-6:7:3, -3:4:3].reshape(2, -1).T
LEAST_RISE = 0.1


class RoadBlobs:
    def __init__(self, shapes: Sequence[Target]) -> None:
        self._silhouettes = Silhouettes(shapes, TURNS, LEANS)

    def guesses(self, photo: Pyramid, top: float, seeds_xy: Array) -> Iterator[list[Proposal]]:
        """For each blob of light paint below `top` that has a seed on it: its likely poses."""
        below_wh = photo.wh[0], photo.wh[1] - round(top)
        wh = scaled_wh(below_wh, min(1.0, LOOKED_AT_WIDTH / photo.wh[0]))
        photo_from_view = shift(0, round(top)) @ resizing(wh, below_wh)
        paint = _paint(grey(photo.view(photo_from_view, wh)))
        _, labels, boxes, _ = cv2.connectedComponentsWithStats((paint > 0.5).astype(np.uint8))
        near_xy = project(np.linalg.inv(photo_from_view), seeds_xy)[:, None] + SEED_REACH_XY
        x, y = near_xy.reshape(-1, 2).round().astype(int).clip(0, np.subtract(wh, 1)).T
        for label in np.setdiff1d(labels[y, x], 0):
            left, upper, width, height, area = boxes[label]
            if area >= LEAST_AREA and height >= LEAST_HEIGHT and min(left, upper) > 0:
                box = np.s_[upper - 1 : upper + height + 1, left - 1 : left + width + 1]
                own = cv2.dilate((labels[box] == label).astype(np.uint8), np.ones((3, 3)))
                blob = (2 * paint[box] - 0.5).clip(0, 1) * own
                yield self._poses(blob, photo_from_view @ shift(left - 1, upper - 1))

    def _poses(self, blob: Array, photo_from_blob: Array) -> list[Proposal]:
        poses = self._silhouettes.poses(blob, photo_from_blob, 2, LEAST_LIKENESS, HANDICAPS)
        return [
            replace(pose, is_close=True)
            for pose in poses
            if pose.probability > poses[0].probability - NEAR_BEST
        ]


def _paint(seen: Array) -> Array:
    """Each pixel's rise above the road in its row, as a share of the highest rise near it."""
    smooth = cv2.blur(seen, (3, 1))
    ground = cv2.morphologyEx(smooth, cv2.MORPH_OPEN, np.ones((1, GROUND_SPAN), np.uint8))
    rise = cv2.subtract(smooth, ground)
    highest = cv2.dilate(rise, np.ones((5, 15), np.uint8))
    least = cv2.convertScaleAbs(ground, alpha=2 * LEAST_RISE, beta=10)
    return cv2.divide(rise, cv2.max(highest, least), dtype=cv2.CV_32F)
