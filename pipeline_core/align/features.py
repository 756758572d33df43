"""Classical feature matching: the locator for targets that no network has learnt, and a peer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np

from pipeline_core.align.guess import Guess
from pipeline_core.geometry import Array, resizing
from pipeline_core.images import Pyramid, grey, shrink_to, size_wh
from pipeline_core.targets.target import Target

FeatureKind = Literal["sift", "orb"]
MOST_FEATURES = 8000
RATIO = 0.8
FIRM_INLIERS = 12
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
        return cls(kind, np.array([point.pt for point in points]).reshape(-1, 2), descriptors)

    def match(self, other: "Features") -> tuple[Array, Array]:
        """The points here and there that pass the ratio test."""
        matches = []
        if len(self.points_xy) and len(other.points_xy) >= 2:
            matcher = cv2.BFMatcher(cv2.NORM_L2 if self.kind == "sift" else cv2.NORM_HAMMING)
            pairs = matcher.knnMatch(self.descriptors, other.descriptors, k=2)
            matches = [best for best, second in pairs if best.distance < RATIO * second.distance]
        return (
            self.points_xy[[match.queryIdx for match in matches]],
            other.points_xy[[match.trainIdx for match in matches]],
        )


class FeatureLocator:
    def __init__(
        self,
        targets: Sequence[Target],
        kind: FeatureKind = "sift",
        sides: Sequence[int] = (640, 1600),
        least_inliers: int = 7,
    ) -> None:
        self._targets, self._kind = targets, kind
        self._sides, self._least_inliers = sides, least_inliers
        self.reference_features = cache(lambda target: Features.of(grey(target.image), kind))

    def searches(
        self, photo: Pyramid, among: Sequence[Target] | None = None
    ) -> Iterator[list[Guess]]:
        full = grey(photo.pixels)
        for side in self._sides:
            image = shrink_to(full, side)
            seen, photo_from_image = (
                Features.of(image, self._kind),
                resizing(size_wh(image), photo.wh),
            )
            guesses = (self._guess(t, seen, photo_from_image) for t in among or self._targets)
            yield sorted(filter(None, guesses), key=lambda guess: -guess.support)
            if side >= max(photo.wh):
                return

    def focus(self, photo: Pyramid, guess: Guess) -> Guess:
        return guess

    def is_firm(self, guess: Guess) -> bool:
        return guess.support >= FIRM_INLIERS

    def _guess(self, target: Target, seen: Features, photo_from_image: Array) -> Guess | None:
        target_xy, image_xy = self.reference_features(target).match(seen)
        if len(target_xy) < self._least_inliers:
            return None
        matrix, inliers = cv2.findHomography(
            target_xy, image_xy, cv2.USAC_MAGSAC, TOLERANCE_PX, maxIters=10000
        )
        if matrix is None or inliers.sum() < self._least_inliers:
            return None
        guess = Guess(target, photo_from_image @ matrix, float(inliers.sum()))
        return guess if guess.is_plausible else None
