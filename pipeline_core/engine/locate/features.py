"""Classical feature matching: for a second try, and as the peer."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.geometry.plane import Array, resizing
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import grey, size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

FeatureKind = Literal["sift", "orb"]
MOST_FEATURES = 8000
RATIO = 0.8
MATCHED_AT_ONCE = 256
TOLERANCE_PX = 3.0


@dataclass(frozen=True)
class Features:
    kind: FeatureKind
    points_xy: Array
    descriptors: Array

    @classmethod
    def of(cls, grey_image: Array, kind: FeatureKind) -> "Features":
        detector = (
            cv2.SIFT.create(MOST_FEATURES, enable_precise_upscale=True)
            if kind == "sift"
            else cv2.ORB.create(MOST_FEATURES // 2)
        )
        points, descriptors = detector.detectAndCompute(grey_image, None)
        if kind == "orb" and points:
            descriptors = np.unpackbits(np.asarray(descriptors, np.uint8), axis=1).astype(
                np.float32
            )
        return cls(kind, np.array([point.pt for point in points]).reshape(-1, 2), descriptors)

    def match(self, other: "Features") -> tuple[Array, Array]:
        """The points here and there that pass the ratio test."""
        if not len(self.points_xy) or len(other.points_xy) < 2:
            return self.points_xy[:0], other.points_xy[:0]
        nearest, squares = _nearest_two(self.descriptors, other.descriptors)
        # The squared distance between rows of bits is their Hamming distance.
        passes = squares[:, 0] < (RATIO**2 if self.kind == "sift" else RATIO) * squares[:, 1]
        return self.points_xy[passes], other.points_xy[nearest[passes]]


def _nearest_two(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """Each row's nearest, and its squared distances to that and the next.

    By a product of matrices, which is several times faster than OpenCV's matcher.
    """
    nearest, peaks, halves = [], [], (theirs**2).sum(axis=1) / 2
    for block in np.array_split(ours, len(ours) // MATCHED_AT_ONCE + 1):
        closeness = block @ theirs.T
        closeness -= halves
        best = np.arange(len(block)), closeness.argmax(axis=1)
        first, closeness[best] = closeness[best], -np.inf
        nearest.append(best[1])
        peaks.append(np.column_stack([first, closeness.max(axis=1)]))
    return np.concatenate(nearest), (ours**2).sum(axis=1, keepdims=True) - 2 * np.concatenate(peaks)


def fit_pose(
    target: Target, target_xy: Array, image_xy: Array, photo_from_image: Array, least_inliers: int
) -> Pose | None:
    if len(target_xy) < least_inliers:
        return None
    matrix, inliers = cv2.findHomography(
        target_xy, image_xy, cv2.USAC_MAGSAC, TOLERANCE_PX, maxIters=10000
    )
    if matrix is None or inliers.sum() < least_inliers:
        return None
    guess = Pose(target, Warp(photo_from_image @ matrix))
    return guess if guess.is_plausible else None


def features_in(photo: Pyramid, side: int, kind: FeatureKind) -> tuple[Features, Array]:
    """With `photo_from_image`."""
    image = grey(photo.shrunk(side))
    return Features.of(image, kind), resizing(size_wh(image), photo.wh)
