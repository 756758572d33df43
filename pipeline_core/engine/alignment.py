"""The one result type."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.proposal import Pose, is_same_object
from pipeline_core.errors import PlanemarkError
from pipeline_core.geometry.plane import Array, extent, project, resizing, shift, stretch
from pipeline_core.media.images import scaled_wh
from pipeline_core.media.pyramid import Pyramid

Verdict = Literal["aligned", "uncertain"]
MISSING_COLOUR = (235, 40, 60)


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """A target as it lies in a photo. Coordinates are pixel centres of the upright photo."""

    measurement: Measurement
    # Why it is uncertain, if it is.
    reason: str | None
    error_px: float
    # Ranks the accounts of one object.
    score: float
    photo: Pyramid
    keypoints_on_target: Array | None = field(default=None)

    def __repr__(self) -> str:
        return f"Alignment({self.target!r}, {self.verdict}, within {self.error_px:.2f} px)"

    @property
    def pose(self) -> Pose:
        return self.measurement.pose

    @property
    def target(self) -> str:
        return self.pose.target.name

    @property
    def verdict(self) -> Verdict:
        return "uncertain" if self.reason else "aligned"

    @property
    def agreement(self) -> float:
        """The share of the reference's patches, or of a shape's outline, that the photo shows."""
        return self.measurement.agreement

    @property
    def corners(self) -> Array:
        """(4, 2): the target's top-left, top-right, bottom-right and bottom-left."""
        return self.pose.corners_xy

    @property
    def homography(self) -> Array:
        """(3, 3): from the pixels of the reference picture to those of the photo."""
        target_from_reference = np.linalg.inv(self.pose.target.reference_from_target)
        photo_from_reference = self.pose.photo_from_target @ target_from_reference
        return photo_from_reference / photo_from_reference[2, 2]

    @property
    def paint_left(self) -> float | None:
        """For a shape, the share that is left of the marking as it was painted."""
        return self.measurement.paint.left if self.measurement.paint else None

    @property
    def contrast(self) -> float | None:
        """For a shape, by what share its paint is brighter than its ground, or the reverse."""
        return self.measurement.paint.contrast if self.measurement.paint else None

    @property
    def keypoints(self) -> Array | None:
        """For a shape, its learnt keypoints in the photo, (K, 2)."""
        if self.keypoints_on_target is None:
            return None
        return project(self.pose.photo_from_target, self.keypoints_on_target)

    @property
    def regions(self) -> dict[str, Array]:
        """Each named region of the target, as a polygon in the photo."""
        return {name: self.to_photo(xy) for name, xy in self.pose.target.regions.items()}

    def to_photo(self, points: ArrayLike) -> Array:
        """(N, 2) pixels of the reference picture, as those of the photo. It follows a bend."""
        target_from_reference = np.linalg.inv(self.pose.target.reference_from_target)
        return self.pose.warp.to_photo(project(target_from_reference, _checked(points)))

    def to_reference(self, points: ArrayLike) -> Array:
        """The inverse of `to_photo`."""
        target_xy = self.pose.warp.to_target(_checked(points))
        return project(self.pose.target.reference_from_target, target_xy)

    def rectified(self, scale: float = 1.0) -> Image.Image:
        """The target seen from the front, at `scale` times its canonical size."""
        return Image.fromarray(self.rectified_pixels(scale))

    def rectified_pixels(self, scale: float = 1.0) -> Array:
        wh = scaled_wh(self.pose.target.wh, scale)
        return self.view(resizing(wh, self.pose.target.wh), wh)

    def view(self, target_from_view: Array, wh: tuple[int, int]) -> Array:
        """Any part of the target's own frame, as the photo shows it. Black beyond the photo."""
        return self.photo.view_through(self.pose.warp, target_from_view, wh, cv2.BORDER_CONSTANT)

    def crop(self, region: str) -> Image.Image:
        """The box round a named region, seen from the front, with all the detail of the photo."""
        target = self.pose.target
        target_xy = target.region_xy(region)
        scale = max(1.0, extent(self.corners) / extent(target.corners_xy))
        wh = scaled_wh(np.ptp(target_xy, axis=0) + 1 / scale, scale)
        target_from_crop = shift(*target_xy.min(axis=0)) @ stretch(1 / scale, 1 / scale)
        return Image.fromarray(self.view(target_from_crop, wh))

    def missing_paint(self) -> Image.Image | None:
        """For a shape, the rectified picture with the missing paint in red."""
        if self.measurement.paint is None:
            return None
        picture, shape = self.rectified_pixels(), self.pose.target
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        photo_from_target = self.pose.photo_from_target
        map_from_target = np.linalg.inv(self.measurement.paint.photo_from_map) @ photo_from_target
        kept = cv2.warpPerspective(
            self.measurement.paint.kept, map_from_target, shape.wh, flags=flags
        )
        picture[(kept < 0.5) & (shape.mask > 127)] = MISSING_COLOUR
        return Image.fromarray(picture)

    def to_json(self) -> dict[str, Any]:
        optional = {
            "reason": self.reason,
            "size_mm": self.pose.target.size_mm,
            "keypoints": None if self.keypoints is None else self.keypoints.round(3).tolist(),
            "regions": {name: xy.round(3).tolist() for name, xy in self.regions.items()},
        }
        return {
            "verdict": self.verdict,
            "target": self.target,
            "corners": self.corners.round(3).tolist(),
            "homography": self.homography.tolist(),
            "error_px": round(self.error_px, 3),
            "paint_left": self.paint_left and round(self.paint_left, 3),
            "contrast": self.contrast and round(self.contrast, 3),
        } | {key: value for key, value in optional.items() if value}


def _checked(points: ArrayLike) -> Array:
    points_xy = np.asarray(points, float)
    if points_xy.ndim != 2 or points_xy.shape[1] != 2:
        raise PlanemarkError(f"The points have the shape {points_xy.shape}. Give (N, 2): x and y.")
    return points_xy


def without_overlaps(alignments: Iterable[Alignment]) -> list[Alignment]:
    """The best account of each object, aligned ones first."""
    kept: list[Alignment] = []
    # A shape that fits well inside a worn one must not win by its verdict.
    for found in sorted(
        alignments, key=lambda a: (not a.measurement.paint and bool(a.reason), -a.score)
    ):
        if not any(is_same_object(found.pose, better.pose) for better in kept):
            kept.append(found)
    return sorted(kept, key=lambda found: found.verdict != "aligned")
