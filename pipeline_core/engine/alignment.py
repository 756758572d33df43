"""The one result type."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.proposal import PART_OF, Pose, is_same_object
from pipeline_core.engine.reasons import Reason
from pipeline_core.errors import PlanemarkError
from pipeline_core.geometry.camera import CameraPose
from pipeline_core.geometry.plane import (
    Array,
    extent,
    project,
    resizing,
    shift,
    stretch,
)
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.camera_files import read_camera
from pipeline_core.media.images import PictureSource, checked_wh, scaled_wh
from pipeline_core.media.pyramid import Pyramid, Unseen
from pipeline_core.targets.target import Target

Verdict = Literal["aligned", "uncertain"]
MISSING_COLOUR = (235, 40, 60)
# What an uncertain account of a photo target loses of its score.
DOUBTED = 0.15
# Within a better account of its target, one with under this share of that agreement is no copy.
ECHO = 0.75


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """A target as it lies in a photo. Coordinates are pixel centres of the upright photo."""

    measurement: Measurement
    # Why it is uncertain, if it is.
    reason: Reason | None
    # That it is this target, in this pose.
    confidence: float
    error_px: float
    # Ranks the accounts of one object.
    score: float
    photo: Pyramid
    keypoints_on_target: Array | None = field(default=None)

    def __repr__(self) -> str:
        return f"Alignment({self.target!r}, {self.verdict}, within {self.error_px:.2f} px)"

    def __reduce__(self) -> tuple[Any, ...]:
        """Its figures and its geometry, without any picture."""
        measured, photo = self.measurement, Unseen(self.photo.wh, self.photo.camera)
        box_xy = np.array([measured.unit_xy.min(axis=0), measured.unit_xy.max(axis=0)])
        paint = measured.paint and replace(measured.paint, kept=np.zeros((0, 0)))
        figures = box_xy, measured.agrees, measured.share_in_frame, measured.error_px, paint
        judged = self.reason, self.confidence, self.error_px, self.score
        rest = *judged, photo, self.keypoints_on_target
        return _unpickled, (self.pose.target.entry, self.pose.warp, figures, rest)

    def __deepcopy__(self, _: object = None) -> "Alignment":
        return self

    __copy__ = __deepcopy__

    def with_photo(self, photo: PictureSource, *, bgr: bool = False) -> "Alignment":
        """Give an alignment that was pickled its photo again, for `rectified` and `crop`."""
        if (opened := Pyramid.open(photo, bgr)).wh != self.photo.wh:
            raise PlanemarkError(
                f"The photo is {opened.wh}, and this was found in {self.photo.wh}."
            )
        return replace(self, photo=opened)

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
    def reason_code(self) -> str | None:
        return self.reason.code if self.reason else None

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

    def to_mm(self, points: ArrayLike) -> Array:
        """(N, 2) pixels of the photo, as millimetres right of and below the top-left corner."""
        target = self.pose.target
        target_xy = self.pose.warp.to_target(_checked(points))
        return project(np.linalg.inv(target.target_from_unit), target_xy) * target.known_size_mm()

    def camera_pose(self, calibration: str | Path | None = None) -> CameraPose | None:
        """By OpenCV's calibration file, or else by EXIF. None if that gives no focal length."""
        size_mm, camera = self.pose.target.known_size_mm(), self.photo.camera
        if calibration is not None:
            camera = read_camera(Path(calibration)).for_size(self.photo.wh)
        if camera is None:
            return None
        # Where it was measured, since a lens's distortion is known only within the frame.
        unit_xy = self.measurement.unit_xy
        lattice_xy = _lattice(unit_xy.min(axis=0), unit_xy.max(axis=0), 9)
        photo_xy = self.pose.warp.to_photo(project(self.pose.target.target_from_unit, lattice_xy))
        in_frame = ((photo_xy >= 0) & (photo_xy < self.photo.wh)).all(axis=1)
        in_frame |= in_frame.mean() < 0.3
        return camera.pose(((lattice_xy - 0.5) * size_mm)[in_frame], photo_xy[in_frame])

    def on_plane(self, photo_from_target: Array) -> "Alignment":
        """With the same bend."""
        warp = replace(self.pose.warp, photo_from_target=photo_from_target)
        return replace(
            self, measurement=replace(self.measurement, pose=Pose(self.pose.target, warp))
        )

    def rectified(
        self, scale: float = 1.0, *, full_size: bool = False, dpi: float | None = None
    ) -> Image.Image:
        """The target seen from the front, at `scale` times its canonical size.

        With `full_size` that is the reference's own size, and with `dpi` what `size_mm` gives.
        """
        target = self.pose.target
        if not (full_size or dpi is not None):
            return Image.fromarray(self.rectified_pixels(scale))
        return Image.fromarray(self.front_view(target.size_at(scale, dpi)))

    def rectified_pixels(self, scale: float = 1.0) -> Array:
        wh = checked_wh(self.pose.target.wh, scale)
        return self.view(resizing(wh, self.pose.target.wh), wh)

    def front_view(self, wh: tuple[int, int], is_deep: bool = False) -> Array:
        """With `is_deep`, a photo of more than 8 bits keeps its own values."""
        deep = self.photo.deep if is_deep else None
        picture, target_from_view = (
            self.photo if deep is None else Pyramid(deep),
            self.pose.target.from_size(wh),
        )
        return picture.view_through(self.pose.warp, target_from_view, wh, cv2.BORDER_CONSTANT)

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
        is_ink = shape.mask > 127
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        photo_from_target = self.pose.photo_from_target
        map_from_target = np.linalg.inv(self.measurement.paint.photo_from_map) @ photo_from_target
        kept = cv2.warpPerspective(
            self.measurement.paint.kept, map_from_target, shape.wh, flags=flags
        )
        picture[(kept < 0.5) & is_ink] = MISSING_COLOUR
        return Image.fromarray(picture)

    def to_json(self) -> dict[str, Any]:
        camera = None if self.reason or not self.pose.target.size_mm else self.camera_pose()
        optional = {
            "reason": self.reason,
            "reason_code": self.reason_code,
            "bend": self.pose.warp.bend and self._bend_json(),
            "camera": camera and camera.to_json(),
            "size_mm": self.pose.target.size_mm,
            "keypoints": None if self.keypoints is None else self.keypoints.round(3).tolist(),
            "regions": {name: xy.round(3).tolist() for name, xy in self.regions.items()},
        }
        return {
            "verdict": self.verdict,
            "target": self.target,
            "corners": self.corners.round(3).tolist(),
            "homography": self.homography.tolist(),
            "confidence": round(self.confidence, 3),
            "error_px": round(self.error_px, 3),
            "paint_left": self.paint_left and round(self.paint_left, 3),
            "contrast": self.contrast and round(self.contrast, 3),
        } | {key: value for key, value in optional.items() if value}

    def _bend_json(self) -> dict[str, Any]:
        bend, target = self.pose.warp.bend, self.pose.target
        assert bend is not None
        side = 2 * max(bend.controls.shape[:2]) - 1
        first_xy, last_xy = bend.box_xy.clip(target.corners_xy[0], target.corners_xy[2])
        lattice_xy = _lattice(first_xy, last_xy, side)
        reference_xy = project(target.reference_from_target, lattice_xy)
        places = {"reference": reference_xy, "photo": self.to_photo(reference_xy)}
        return {"side": side} | {name: xy.round(2).tolist() for name, xy in places.items()}


def _unpickled(entry: dict[str, Any], warp: Warp, figures: Any, rest: Any) -> Alignment:
    return Alignment(Measurement(Pose(Target.of(entry, _left_behind), warp), *figures), *rest)


def _left_behind(part: str) -> bytes:
    raise PlanemarkError("An alignment is pickled without its target's picture. Align it again.")


def _lattice(first_xy: Array, last_xy: Array, side: int) -> Array:
    """Row by row."""
    return np.dstack(np.meshgrid(*np.linspace(first_xy, last_xy, side).T)).reshape(-1, 2)


def _checked(points: ArrayLike) -> Array:
    points_xy = np.asarray(points, float)
    if points_xy.ndim != 2 or points_xy.shape[1] != 2:
        raise PlanemarkError(f"The points have the shape {points_xy.shape}. Give (N, 2): x and y.")
    return points_xy


def without_overlaps(alignments: Iterable[Alignment]) -> list[Alignment]:
    """The best account of each object, aligned ones first."""
    kept: list[Alignment] = []
    for found in sorted(alignments, key=_rank):
        if not any(_explains(better, found) for better in kept):
            kept.append(found)
    return sorted(kept, key=lambda found: found.verdict != "aligned")


def _explains(better: Alignment, found: Alignment) -> bool:
    """A design that repeats also fits a part of itself, but worse than a copy in front would."""
    if is_same_object(found.pose, better.pose):
        return True
    is_echo = found.pose.target is better.pose.target and found.agreement < ECHO * better.agreement
    return is_echo and _share_within(found, better.corners) > PART_OF


def _share_within(found: Alignment, outline_xy: Array) -> float:
    """Of the points that agree."""
    measured, outline_xy = found.measurement, outline_xy.astype(np.float32)
    photo_from_unit = found.pose.photo_from_target @ found.pose.target.target_from_unit
    points_xy = project(photo_from_unit, measured.unit_xy)[measured.agrees].tolist()
    inside = sum(cv2.pointPolygonTest(outline_xy, xy, False) > 0 for xy in points_xy)
    return inside / max(1, len(points_xy))


def _rank(found: Alignment) -> float:
    """A poor fit must not win by its verdict: not inside a worn shape, nor on another edition."""
    is_doubted = bool(found.reason) and not found.measurement.paint
    return DOUBTED * is_doubted - found.score
