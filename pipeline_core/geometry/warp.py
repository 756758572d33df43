"""How a target lies in a photo."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.geometry.bend import Bend
from pipeline_core.geometry.plane import Array, homography_between, project


@dataclass(frozen=True, eq=False)
class Warp:
    """From the pixels of a target's own frame to those of a photo, and back."""

    # The best plane.
    photo_from_target: Array
    # In the target's frame, so it comes first.
    bend: Bend | None = None

    @classmethod
    def between(cls, target_xy: Array, photo_xy: Array) -> "Warp":
        """From four points and where they are seen."""
        return cls(homography_between(target_xy, photo_xy))

    @classmethod
    def following(cls, mapped: Callable[[Array], Array], plane: Array, like: Bend) -> "Warp":
        """This plane, with the bend that brings it nearest to `mapped`."""
        return cls(plane, Bend.like(like, lambda xy: cls(plane).to_target(mapped(xy)) - xy))

    def to_photo(self, target_xy: ArrayLike) -> Array:
        if self.bend:
            target_xy = np.add(target_xy, self.bend.shifts(target_xy))
        return project(self.photo_from_target, target_xy)

    def to_target(self, photo_xy: ArrayLike) -> Array:
        on_plane_xy = project(np.linalg.inv(self.photo_from_target), photo_xy)
        return self.bend.undone(on_plane_xy) if self.bend else on_plane_xy
