"""A camera, and where it stands before a flat target of known size."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from pipeline_core.errors import ImageError
from pipeline_core.geometry.plane import Array, from_affine, resizing


@dataclass(frozen=True, eq=False)
class Camera:
    """As OpenCV calibrates one."""

    matrix: Array
    distortion: Array = field(default_factory=lambda: np.zeros(5))
    # The size of the pictures that it was calibrated on, if that is known.
    wh: tuple[int, int] | None = None

    @classmethod
    def of_focal_length(cls, focal_px: float, wh: tuple[int, int]) -> "Camera":
        x, y = np.subtract(wh, 1) / 2
        return cls(from_affine(np.array([[focal_px, 0, x], [0, focal_px, y]])))

    def for_size(self, wh: tuple[int, int]) -> "Camera":
        if self.wh is None:
            return self
        # A crop or a turn would have moved its centre.
        if abs(np.log(wh[0] / wh[1] * self.wh[1] / self.wh[0])) > 0.01:
            raise ImageError(
                f"The photo is {wh[0]}x{wh[1]}, but the camera was calibrated at "
                f"{self.wh[0]}x{self.wh[1]}. Give a calibration with the photo's proportions."
            )
        return Camera(resizing(self.wh, wh) @ self.matrix, self.distortion, wh)

    def pose(self, points_mm: Array, photo_xy: Array) -> "CameraPose":
        """From (N, 2) points of the target, and where they are seen."""
        given = np.pad(points_mm, [(0, 0), (0, 1)]), photo_xy, self.matrix, self.distortion
        _, turn, shift_mm = cv2.solvePnP(*given, flags=cv2.SOLVEPNP_SQPNP)
        turn, shift_mm = cv2.solvePnPRefineLM(*given, turn, shift_mm)
        return CameraPose(cv2.Rodrigues(turn)[0], shift_mm.ravel())


@dataclass(frozen=True, eq=False)
class CameraPose:
    """The target's axes start at its centre: x to the right, y down and z into it.

    `rotation @ point + translation_mm` is a point in the camera's axes, which are OpenCV's.
    """

    rotation: Array
    translation_mm: Array

    @property
    def position_mm(self) -> Array:
        return -self.rotation.T @ self.translation_mm

    @property
    def distance_mm(self) -> float:
        return float(np.linalg.norm(self.translation_mm))

    @property
    def tilt_degrees(self) -> float:
        """How far from straight in front of the target's centre it stands."""
        x, y, z = self.position_mm
        return float(np.degrees(np.arctan2(np.hypot(x, y), -z)))

    def to_json(self) -> dict[str, Any]:
        return {
            "distance_mm": round(self.distance_mm, 2),
            "tilt_degrees": round(self.tilt_degrees, 2),
            "position_mm": self.position_mm.round(2).tolist(),
            "rotation": self.rotation.round(6).tolist(),
            "translation_mm": self.translation_mm.round(2).tolist(),
        }
