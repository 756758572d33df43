"""The fitter in use: it moves poses onto the paint, and says how well each design fits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.runtime import Network
from pipeline_core.engine.shape.crops import BOX_PX, CROP_PX, LOG_ERROR_OFFSET
from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    edge_lengths,
    project,
    resizing,
    shift,
    stretch,
)
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import resize
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import FITTER, Model
from pipeline_core.targets.target import Target

BOX_FROM_CROP = stretch(1 / BOX_PX, 1 / BOX_PX) @ shift(0.5 - CROP_PX / 2, 0.5 - CROP_PX / 2)
MIRROR = stretch(-1, 1)


@dataclass(frozen=True, eq=False)
class Fitted(Pose):
    """A corrected pose, and what the fitter saw from the pose before."""

    # Logits: it is this marking, and it was painted to this very design.
    same: float
    exact: float
    # As shares of the box: the error that it expects to be left, and how far it moved the ink.
    error: float
    moved_by: float
    crop: Array
    photo_from_crop: Array
    paint_logits: Array

    @cached_property
    def paint(self) -> Array:
        """(2, 96, 96), from 0 to 1: as it was laid, and what is left of it."""
        return 1 / (1 + np.exp(-self.paint_logits.clip(-20, 20)))

    @property
    def merit(self) -> float:
        """Two designs of one marking are both the same marking, but only one is exact."""
        return self.same + self.exact / 2


class Fitter:
    def __init__(self, model: Model, threads: int | None) -> None:
        # Opened at its first use, so that those who seek no shape do not wait for it.
        self._network = cache(lambda: Network(model.networks[FITTER], threads))

    def step(self, photo: Pyramid, poses: Sequence[Pose], twice: bool = False) -> list[Fitted]:
        """The best first. With `twice`, each is the mean of a look and of one in a mirror."""
        if not poses:
            return []
        photo_from_box = np.stack([p.photo_from_target @ target_from_box(p.target) for p in poses])
        crops = np.stack([_crop(photo, matrix) for matrix in photo_from_box])
        drawings = np.stack([drawing_of(pose.target) for pose in poses])[..., None]
        corrections, verdicts, paints = self._network()(crops, drawings)
        if twice:
            mirrored = self._network()(crops[:, :, ::-1].copy(), drawings[:, :, ::-1].copy())
            corrections = (corrections + MIRROR @ mirrored[0] @ MIRROR) / 2
            verdicts, paints = (verdicts + mirrored[1]) / 2, (paints + mirrored[2][..., ::-1]) / 2
        fitted = []
        for index, pose in enumerate(poses):
            shape, (same, exact, log_error) = pose.target, verdicts[index].tolist()
            moved = (
                photo_from_box[index] @ corrections[index] @ np.linalg.inv(target_from_box(shape))
            )
            moves_xy = project(corrections[index], ink_xy(shape)) - ink_xy(shape)
            figures = (
                same,
                exact,
                np.exp(log_error - LOG_ERROR_OFFSET),
                np.hypot(*moves_xy.T).mean(),
            )
            pictures = crops[index], photo_from_box[index] @ BOX_FROM_CROP, paints[index]
            fitted.append(Fitted(shape, Warp(moved / moved[2, 2]), *figures, *pictures))
        return sorted((one for one in fitted if one.is_plausible), key=lambda one: -one.merit)


def target_from_box(shape: Target) -> Array:
    return shape.target_from_unit @ shift(0.5, 0.5)


@lru_cache(maxsize=1024)
def drawing_of(shape: Target) -> Array:
    return np.pad(resize(shape.mask, (BOX_PX, BOX_PX)), (CROP_PX - BOX_PX) // 2)


@lru_cache(maxsize=1024)
def ink_xy(shape: Target) -> Array:
    """Some points of its ink, in the box."""
    drawing = drawing_of(shape)
    points_xy = np.argwhere(drawing > drawing.max() // 2)[:, ::-1]
    return project(BOX_FROM_CROP, points_xy[np.linspace(0, len(points_xy) - 1, 48).astype(int)])


def _crop(photo: Pyramid, photo_from_box: Array) -> Array:
    """A pyramid shrinks both ways alike, so a long shape is sampled finely along its length."""
    edges_px = edge_lengths(project(photo_from_box, UNIT_CORNERS - 0.5))
    steps_xy = edges_px.reshape(2, 2).mean(axis=0) / BOX_PX
    width, height = CROP_PX * (steps_xy / max(1, steps_xy.min())).round().clip(1, 5).astype(int)
    crop_from_fine = resizing((width, height), (CROP_PX, CROP_PX))
    fine = photo.view(photo_from_box @ BOX_FROM_CROP @ crop_from_fine, (int(width), int(height)))
    return resize(fine, (CROP_PX, CROP_PX))
