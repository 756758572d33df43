"""How much two photos of an unchanged surface differ, learnt from the pair itself."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from pipeline_core.apps.compare.tiles import to_cells, to_pixels
from pipeline_core.geometry.plane import Array

# Grey, and two colours across it. Its rows keep grey levels as their unit.
OPPONENT = np.float32([[1, 1, 1], [1.5**0.5, 0, -(1.5**0.5)], [0.5**0.5, -(2**0.5), 0.5**0.5]]) / 3
# The least and most that noise may be in grey levels, and misfit as a share of `busyness`. The
# upper ends keep damage all over a tile from passing for its noise.
GRAIN, MISFIT = (0.8, 10.0), (0.04, 0.5)
MOST_LOCAL_RISE = 3.0
# Of detail that only one photo has, this share may be lost to the other's blur and compression.
ONE_SIDED = 0.1


@dataclass(frozen=True)
class Noise:
    # For each opponent channel: a variance, and the share of `busy` that adds to it.
    grain: Array
    misfit: Array
    # The square of how much detail both photos have at each pixel.
    busy: Array
    # For each cell, by what factor the variance is higher round it.
    rise: Array

    @classmethod
    def of(cls, difference: Array, busyness: Array, seen: Array) -> "Noise":
        """Medians over cells, so that a mark does not raise the bar against itself."""
        busy, used = busyness * busyness, to_cells(seen) > 200
        squares, cell_busy = to_cells(difference * difference), to_cells(busy)
        used = used if used.any() else ~used
        errors, details = squares[used], cell_busy[used] + 1e-3
        calm = details <= np.quantile(details, 0.3)
        grain = np.median(errors[calm], axis=0).clip(*np.square(GRAIN))
        shares = (errors - grain) / details[:, None]
        weights = np.sqrt(details) * (details >= np.quantile(details, 0.5))
        misfit = np.quantile(shares, 0.5, axis=0, weights=weights, method="inverted_cdf")
        misfit = misfit.clip(*np.square(MISFIT))
        ratio = np.float32((squares / (grain + misfit * cell_busy[..., None])).mean(axis=2))
        rise = cv2.dilate(cv2.medianBlur(ratio, 5), np.ones((3, 3))).clip(1, MOST_LOCAL_RISE**2)
        return cls(np.float32(grain), np.float32(misfit), busy, rise)

    def scores(self, difference: Array, more_variance: Array | float = 0.0) -> Array:
        """Each pixel's difference, in standard deviations."""
        total = np.zeros_like(self.busy)
        for channel, grain, misfit in zip(
            cv2.split(difference), self.grain, self.misfit, strict=True
        ):
            variance = self.busy * misfit
            variance += more_variance
            variance += grain
            total += np.divide(np.square(channel, out=channel), variance, out=variance)
        return np.sqrt(total / to_pixels(self.rise))

    @property
    def deviation(self) -> Array:
        """For each cell, in grey levels."""
        return np.sqrt((self.grain[0] + self.misfit[0] * to_cells(self.busy)) * self.rise)


def busyness(first: Array, second: Array) -> Array:
    """From the detail of each photo. What only one has is no excuse for a difference."""
    return cv2.addWeighted(
        cv2.min(first, second), 1 - ONE_SIDED, cv2.max(first, second), ONE_SIDED, 0
    )


def detail(picture: Array, side: int = 3) -> Array:
    """How much the colour varies near each pixel, in grey levels."""
    near = np.ones((side, side), np.uint8)
    spans = cv2.morphologyEx(cv2.convertScaleAbs(picture), cv2.MORPH_GRADIENT, near)
    return cv2.dilate(reduce(cv2.max, cv2.split(spans)), near).astype(np.float32)
