"""Two tiles made equally sharp."""

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array

# Both are always blurred this much, which evens out how each was sampled.
LEAST_BLUR = 0.8
BLURS = (0.6, 0.9, 1.3, 1.9, 2.7, 3.8)
# More blur must mend this share of the mismatch, and the pair must then be this alike.
LEAST_GAIN, LEAST_CORRELATION = 0.05, 0.6


def equally_sharp(first: Array, second: Array, seen: Array) -> tuple[Array, Array, float]:
    """The sharper is blurred to match the other. The last is the blur that both then have."""
    sigmas = np.hypot(blurs_to_match(first, second, seen), LEAST_BLUR)
    ours, theirs = (
        cv2.GaussianBlur(picture, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
        for picture, sigma in zip((first, second), sigmas, strict=True)
    )
    return ours, theirs, float(sigmas.max())


def blurs_to_match(first: Array, second: Array, seen: Array) -> list[float]:
    """What each needs to be as soft as the other. One of the two is 0."""
    details = [_detail(picture, seen) for picture in (first, second)]
    best, more = correlation(*details), [0.0, 0.0]
    for side in (0, 1):
        for sigma in BLURS:
            alike = correlation(cv2.GaussianBlur(details[side], (0, 0), sigma), details[1 - side])
            if alike < best:
                break
            if alike > LEAST_CORRELATION and 1 - alike < (1 - LEAST_GAIN) * (1 - best):
                best, more[side] = alike, sigma
        if more[side]:
            break
    return more


def _detail(picture: Array, seen: Array) -> Array:
    levels = cv2.GaussianBlur(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (5, 5), LEAST_BLUR)
    return cv2.subtract(levels, cv2.blur(levels, (9, 9)), np.zeros_like(levels), seen)


def correlation(first: Array, second: Array) -> float:
    return float(np.vdot(first, second) / (cv2.norm(first) * cv2.norm(second) + 1e-6))
