"""The one result type."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import cv2
import numpy as np
from PIL import Image

from pipeline_core.align.guess import SAME_OBJECT, Guess
from pipeline_core.geometry import Array, overlap, resizing
from pipeline_core.images import Pyramid, scaled_wh

Verdict = Literal["aligned", "uncertain"]


@dataclass(frozen=True, eq=False)
class Alignment:
    """A target as it lies in a photo. Coordinates are pixel centres of the upright photo."""

    target: str
    verdict: Verdict
    reason: str | None
    error_px: float
    agreement: float
    pose: Guess = field(repr=False)
    photo: Pyramid = field(repr=False)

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

    def rectified(self, scale: float = 1.0) -> Image.Image:
        """The target seen from the front, at `scale` times its canonical size."""
        return Image.fromarray(self.rectified_pixels(scale))

    def rectified_pixels(self, scale: float = 1.0) -> Array:
        wh = scaled_wh(self.pose.target.wh, scale)
        photo_from_view = self.pose.photo_from_target @ resizing(wh, self.pose.target.wh)
        return self.photo.view(photo_from_view, wh, cv2.BORDER_CONSTANT)

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "target": self.target,
            "corners": self.corners.round(3).tolist(),
            "homography": self.homography.tolist(),
            "error_px": round(self.error_px, 3),
            "paint_left": None,
        } | ({"reason": self.reason} if self.reason else {})


def without_overlaps(alignments: Iterable[Alignment]) -> list[Alignment]:
    """The best account of each object, best first."""
    kept: list[Alignment] = []
    for found in sorted(alignments, key=lambda a: (a.verdict != "aligned", -a.agreement)):
        if all(overlap(found.corners, better.corners) < SAME_OBJECT for better in kept):
            kept.append(found)
    return kept
