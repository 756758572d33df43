"""Poses from the silhouette of some paint.

A blob that is scaled to the same spread every way differs from its drawing only by a turn, however
flat the view. So one product of matrices tries every shape at every turn.
"""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from pipeline_core.engine.proposal import Proposal
from pipeline_core.geometry.plane import Array, from_affine, from_evened, resizing, shift, stretch
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import shrink_to, size_wh
from pipeline_core.targets.target import Target

SIDE = 32
# The picture spans this many standard deviations of the blob.
SPAN = 5.6


class Silhouettes:
    def __init__(
        self, shapes: Sequence[Target], turns: Sequence[float], leans: Sequence[float]
    ) -> None:
        """`turns` are in degrees. A lean is how much narrower perspective makes the far end."""
        self._shapes, self._turns, self._leans = shapes, turns, leans

    def poses(
        self,
        blob: Array,
        photo_from_blob: Array,
        count: int,
        least: float = 0.0,
        handicaps: Array | float = 0.0,
        may_be_a_line: bool = True,
    ) -> list[Proposal]:
        """The likeliest shapes, with their correlation as support, less their turn's handicap.

        If the blob may be a piece of a line, what a plain bar matches as well is left out.
        """
        (pictures, even_from_target), blob_from_even = self._table, from_evened(blob, SIDE, SPAN)
        picture = _described(blob, blob_from_even)
        likeness = (pictures @ picture).reshape(len(pictures), -1, len(self._turns))
        likeness = (likeness - handicaps).reshape(len(pictures), -1)
        best, peaks = likeness.argmax(axis=1), likeness.max(axis=1)
        if may_be_a_line:
            least = max(least, float(_BAR @ picture))
        guesses = (
            Proposal(
                self._shapes[i],
                Warp(photo_from_blob @ blob_from_even @ even_from_target[i, best[i]]),
                float(peaks[i]),
            )
            for i in np.argsort(-peaks)[:count]
            if peaks[i] > least
        )
        return [guess for guess in guesses if guess.is_plausible]

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """For each shape and each lean and turn: its picture, and `even_from_target`."""
        centre = (SIDE - 1) / 2
        turns = [from_affine(cv2.getRotationMatrix2D((centre, centre), t, 1)) for t in self._turns]
        pictures, transforms = [], []
        for shape in self._shapes:
            small = shrink_to(shape.mask, 192)
            for lean in self._leans:
                leaning = np.array([[1, 0, 0], [0, 1, 0], [0, -lean, 1]])
                centred = shift(-0.5, -0.5) @ np.linalg.inv(shape.target_from_unit)
                sheet_from_target = shift(48, 32) @ stretch(48, 56) @ leaning @ centred
                sheet_from_small = sheet_from_target @ resizing(size_wh(small), shape.wh)
                sheet = cv2.warpPerspective(small, sheet_from_small, (96, 96))
                for sheet_from_even in from_evened(sheet, SIDE, SPAN) @ turns:
                    pictures.append(_described(sheet, sheet_from_even))
                    transforms.append(np.linalg.inv(sheet_from_even) @ sheet_from_target)
        count = len(self._shapes)
        return np.reshape(pictures, (count, -1, SIDE**2)), np.reshape(transforms, (count, -1, 3, 3))


def _described(blob: Array, blob_from_even: Array) -> Array:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    picture = cv2.warpAffine(blob, blob_from_even[:2], (SIDE, SIDE), flags=flags).astype(np.float32)
    levels = cv2.blur(picture, (2, 2)).ravel()
    levels -= levels.mean()
    return levels / (np.linalg.norm(levels) + 1e-9)


_bar = np.pad(np.ones((SIDE, SIDE), np.float32), SIDE)
_BAR = _described(_bar, from_evened(_bar, SIDE, SPAN))
