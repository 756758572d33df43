"""Poses from the silhouette of some paint.

A silhouette that is scaled to the same spread every way differs from its drawing only by a turn
and a little perspective, however flat the view. So one product of matrices tries every shape.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.shape.crops import SILHOUETTE_SPAN
from pipeline_core.geometry.plane import Array, from_affine, from_evened, resizing, shift, stretch
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import resize
from pipeline_core.targets.target import Target

SIDE, SHEET_PX = 24, 96
TURNS = range(0, 360, 12)
# How much narrower perspective makes the far end.
LEANS = (0.0, 0.5, -0.5)


class Silhouettes:
    def __init__(self, shapes: Sequence[Target]) -> None:
        self._shapes = shapes

    def poses(self, paint: Array, photo_from_paint: Array, count: int) -> list[tuple[Pose, float]]:
        """The likeliest shapes and turns, each with its correlation."""
        paint_from_even = from_evened(paint, SIDE, SILHOUETTE_SPAN)
        likeness = self._pictures @ _described(paint, paint_from_even)
        by_turn = likeness.max(axis=1)
        is_peak = (by_turn >= np.roll(by_turn, 1, 1)) & (by_turn > np.roll(by_turn, -1, 1))
        poses = []
        for index, turn in np.argwhere(is_peak)[np.argsort(-by_turn[is_peak])[:count]]:
            shape, lean = self._shapes[index], likeness[index, :, turn].argmax()
            warp = Warp(photo_from_paint @ paint_from_even @ _table(shape)[1][lean, turn])
            poses.append((Pose(shape, warp), float(by_turn[index, turn])))
        return [(pose, correlation) for pose, correlation in poses if pose.is_plausible]

    @cached_property
    def _pictures(self) -> Array:
        return np.stack([_table(shape)[0] for shape in self._shapes])


@lru_cache(maxsize=1024)
def _table(shape: Target) -> tuple[Array, Array]:
    """For each lean and turn: its picture, and `even_from_target`."""
    centre = (SIDE - 1) / 2
    turns = [from_affine(cv2.getRotationMatrix2D((centre, centre), turn, 1)) for turn in TURNS]
    small_wh = (SHEET_PX // 2,) * 2
    small, pictures, transforms = resize(shape.mask, small_wh), [], []
    for lean in LEANS:
        leaning = np.array([[1, 0, 0], [0, 1, 0], [0, -lean, 1]])
        centred = shift(-0.5, -0.5) @ np.linalg.inv(shape.target_from_unit)
        sheet_from_target = shift(*small_wh) @ stretch(*small_wh) @ leaning @ centred
        sheet_from_small = sheet_from_target @ resizing(small_wh, shape.wh)
        sheet = cv2.warpPerspective(small, sheet_from_small, (SHEET_PX, SHEET_PX))
        sheet_from_even = from_evened(sheet, SIDE, SILHOUETTE_SPAN) @ turns
        pictures.append([_described(sheet, matrix) for matrix in sheet_from_even])
        transforms.append(np.linalg.inv(sheet_from_even) @ sheet_from_target)
    return np.array(pictures), np.array(transforms)


def _described(paint: Array, paint_from_even: Array) -> Array:
    """Sampled finely and then shrunk, or thin strokes would fall between the samples."""
    fine_wh, flags = (3 * SIDE, 3 * SIDE), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    paint_from_fine = paint_from_even @ resizing(fine_wh, (SIDE, SIDE))
    fine = cv2.warpAffine(paint, paint_from_fine[:2], fine_wh, flags=flags)
    small = resize(fine, (SIDE, SIDE)).astype(np.float32)
    levels: Array = cv2.GaussianBlur(small, (3, 3), 0.6).ravel()
    levels -= levels.mean()
    return levels / (np.linalg.norm(levels) + 1e-9)
