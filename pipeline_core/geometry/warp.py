"""How a target lies in a photo."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.geometry.plane import Array, homography_between, project


@dataclass(frozen=True, eq=False)
class Warp:
    """From the pixels of a target's own frame to those of a photo, and back."""

    photo_from_target: Array

    @classmethod
    def between(cls, target_xy: Array, photo_xy: Array) -> "Warp":
        """From four points and where they are seen."""
        return cls(homography_between(target_xy, photo_xy))

    def to_photo(self, target_xy: ArrayLike) -> Array:
        return project(self.photo_from_target, target_xy)

    def to_target(self, photo_xy: ArrayLike) -> Array:
        return project(np.linalg.inv(self.photo_from_target), photo_xy)
