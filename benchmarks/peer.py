"""peer.py REFERENCE PATH: SIFT and MAGSAC on a folder or a video, with nothing but OpenCV."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

SIDE = 1024


def sift_aligner(reference: str) -> Callable[[Any], Any]:
    detector = cv2.SIFT.create(8000, enable_precise_upscale=True)

    def features(picture: Any) -> Any:
        scale = min(1.0, SIDE / max(picture.shape))
        small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        points, descriptors = detector.detectAndCompute(small, None)
        return np.array([point.pt for point in points]) / scale, descriptors

    reference_xy, known = features(cv2.imread(reference, cv2.IMREAD_GRAYSCALE))

    def align(picture: Any) -> Any:
        photo_xy, seen = features(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY))
        nearest = cv2.BFMatcher().knnMatch(known, seen, k=2)
        kept = [(a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < 0.8 * b.distance]
        if len(kept) < 4:
            return None
        ours, theirs = np.transpose(kept)
        return cv2.findHomography(reference_xy[ours], photo_xy[theirs], cv2.USAC_MAGSAC, 3.0)[0]

    return align


def pictures(path: Path) -> Iterator[Any]:
    if path.is_dir():
        yield from (cv2.imread(str(file)) for file in path.glob("*.jpg"))
        return
    clip = cv2.VideoCapture(str(path))
    while (frame := clip.read()[1]) is not None:
        yield frame


if __name__ == "__main__":
    for homography in map(sift_aligner(sys.argv[1]), pictures(Path(sys.argv[2]))):
        print(homography)
