"""Poses of markings on a road ahead, from the silhouettes of their paint.

A dashcam's view is too flat for votes to fix a pose. But a blob that is scaled to the same spread
every way looks like its drawing however flat the view, so one product of matrices tries every
shape. Badly worn paint has no whole silhouette, and is left to the networks.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np

from pipeline_core.align.guess import Guess
from pipeline_core.geometry import Array, from_affine, project, resizing, shift, stretch
from pipeline_core.images import Pyramid, grey, scaled_wh, shrink_to, size_wh
from pipeline_core.targets.target import Target

SIDE = 32
# The picture spans this many standard deviations of the blob.
SPAN = 5.6
# Markings face the driver or oncoming traffic, give or take a bend.
TURNS = [facing + bend for facing in (0, 180) for bend in range(-24, 25, 6)]
ONCOMING_HANDICAP = 0.02
# How much narrower the far end is: a dashcam's perspective is too strong for an affine map.
LEANS = (0.0, 0.3, 0.6, 0.9)
LEAST_LIKENESS = 0.895
NEAR_BEST = 0.03
LOOKED_AT_WIDTH = 800
# In pixels at that width. No stroke is wider than the first.
GROUND_SPAN = 121
LEAST_AREA, LEAST_HEIGHT = 80, 7
LEAST_RISE = 0.1
SEED_REACH_XY = np.mgrid[-4:5:4, -2:3:2].reshape(2, -1).T


class Silhouettes:
    def __init__(self, shapes: Sequence[Target]) -> None:
        self._shapes = shapes
        bar = np.pad(np.ones((SIDE, SIDE), np.float32), SIDE)
        self._bar = _described(bar, _from_even(bar))

    def guesses(self, photo: Pyramid, top: float, seeds_xy: Array) -> Iterator[list[Guess]]:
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

    def _poses(self, blob: Array, photo_from_blob: Array) -> list[Guess]:
        (pictures, even_from_target), blob_from_even = self._table, _from_even(blob)
        picture = _described(blob, blob_from_even)
        likeness = pictures @ picture
        likeness -= ONCOMING_HANDICAP * np.resize(np.greater(TURNS, 90), likeness.shape[1])
        best, peaks = likeness.argmax(axis=1), likeness.max(axis=1)
        # What a plain bar matches as well is a piece of a line.
        least = max(LEAST_LIKENESS, peaks.max() - NEAR_BEST, float(self._bar @ picture))
        guesses = (
            Guess(
                self._shapes[i],
                photo_from_blob @ blob_from_even @ even_from_target[i, best[i]],
                0,
                is_close=True,
            )
            for i in np.argsort(-peaks)
            if peaks[i] > least
        )
        return [guess for guess in guesses if guess.is_plausible]

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """For each shape and each lean and turn: its picture, and `even_from_target`."""
        centre = (SIDE - 1) / 2
        turns = [from_affine(cv2.getRotationMatrix2D((centre, centre), t, 1)) for t in TURNS]
        pictures, transforms = [], []
        for shape in self._shapes:
            small = shrink_to(shape.mask, 192)
            for lean in LEANS:
                leaning = np.array([[1, 0, 0], [0, 1, 0], [0, -lean, 1]])
                centred = shift(-0.5, -0.5) @ np.linalg.inv(shape.target_from_unit)
                sheet_from_target = shift(48, 32) @ stretch(48, 56) @ leaning @ centred
                sheet_from_small = sheet_from_target @ resizing(size_wh(small), shape.wh)
                sheet = cv2.warpPerspective(small, sheet_from_small, (96, 96))
                for sheet_from_even in _from_even(sheet) @ turns:
                    pictures.append(_described(sheet, sheet_from_even))
                    transforms.append(np.linalg.inv(sheet_from_even) @ sheet_from_target)
        count = len(self._shapes)
        return np.reshape(pictures, (count, -1, SIDE**2)), np.reshape(transforms, (count, -1, 3, 3))


def _paint(seen: Array) -> Array:
    """How far each pixel rises above the road in its row, as a share of the highest rise near it."""
    smooth = cv2.blur(seen, (3, 1))
    ground = cv2.morphologyEx(smooth, cv2.MORPH_OPEN, np.ones((1, GROUND_SPAN), np.uint8))
    rise = cv2.subtract(smooth, ground)
    highest = cv2.dilate(rise, np.ones((5, 15), np.uint8))
    least = cv2.convertScaleAbs(ground, alpha=2 * LEAST_RISE, beta=10)
    return cv2.divide(rise, cv2.max(highest, least), dtype=cv2.CV_32F)


def _from_even(blob: Array) -> Array:
    """From a picture in which the blob is centred and has the same spread every way. Rows stay rows."""
    moments = cv2.moments(blob)
    mass = moments["m00"] + 1e-9
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    root = (
        np.linalg.cholesky(spread[::-1, ::-1] / mass + 0.05 * np.eye(2))[::-1, ::-1] * SPAN / SIDE
    )
    centre_xy = np.array([moments["m10"], moments["m01"]]) / mass
    return from_affine(np.column_stack([root, centre_xy - root.sum(axis=1) * (SIDE - 1) / 2]))


def _described(blob: Array, blob_from_even: Array) -> Array:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    picture = cv2.warpAffine(blob, blob_from_even[:2], (SIDE, SIDE), flags=flags).astype(np.float32)
    levels = cv2.blur(picture, (2, 2)).ravel()
    levels -= levels.mean()
    return levels / (np.linalg.norm(levels) + 1e-9)
