"""Stains, patches, shadows and glare: what differs over a wide area of the overview."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from pipeline_core.apps.compare.noise import OPPONENT, Noise, busyness, detail
from pipeline_core.apps.compare.pair import Evened
from pipeline_core.apps.compare.pieces import (
    BLOOM,
    Piece,
    Window,
    above_half_height,
    distance_from,
    parts,
)
from pipeline_core.geometry.plane import Array

BLUR_PX, AROUND_PX = 1.5, 16
LEAST_AREA_PX = 150
# In grey levels. A higher step parts a patch from the sheen that it lies in.
STEPS = (3, 5, 8, 12, 18, 27, 40, 60, 90)
# A patch differs by so many standard deviations, or else by so many grey levels over a wide area.
LEAST_SCORE, PLAIN_TO_SEE, PLAIN_TINT = 4.5, 30.0, 5.0
# It exceeds its surroundings so many times, and its own colour exceeds the light's unevenness.
OVER_AROUND, OVER_TINT = 6.0, 4.0
# An edge is sharp from this share of the slope that the pair's blur allows.
SHARP = 0.45
# Light leaves at least this share of the detail beneath it, if that has so many grey levels.
SEE_THROUGH, LEAST_DETAIL = 0.25, 1.5
# Light may have a tint of this share of its strength, and more if it falls in from the edge.
TINT, TINT_FROM_EDGE = 0.12, 0.5
# After every level of marks, which measure a small change better.
FIRST_SCALE = 100


class Patches:
    def __init__(self, pair: Evened) -> None:
        self._pair, self._seen = pair, pair.seen > 0
        self._blurred = [
            cv2.GaussianBlur(one, (0, 0), BLUR_PX) for one in (pair.before, pair.after)
        ]
        masked = pair.difference * self._seen[..., None]
        self._difference = cv2.GaussianBlur(masked, (0, 0), BLUR_PX) * self._seen[..., None]
        self._sizes = np.linalg.norm(self._difference, axis=2)
        busy = busyness(*(detail(one, 5) for one in self._blurred))
        noise = Noise.of(self._difference, busy, pair.seen)
        # A patch is many cells wide, and would raise the bar against itself.
        self._scores = replace(noise, rise=np.ones_like(noise.rise)).scores(self._difference)
        across, down = (cv2.Sobel(pair.difference, -1, x, 1 - x, scale=1 / 8) for x in (1, 0))
        self._slopes = np.sqrt((across**2 + down**2).sum(axis=2))

    def unevenness(self, trust: Array) -> float:
        """In grey levels, how much sheen and shade make the unchanged parts differ."""
        weights = trust * self._seen + 1e-9
        return 1.6 * float(np.quantile(self._sizes, 0.5, weights=weights, method="inverted_cdf"))

    def find(self, unevenness: float) -> Iterator[Piece]:
        # Over a wide area, the noise of even the busiest pattern averages out.
        tint = np.linalg.norm(cv2.blur(self._difference[..., 1:], (AROUND_PX,) * 2), axis=2)
        least_tint = max(PLAIN_TINT, OVER_TINT * np.quantile(tint[self._seen], 0.25))
        plain = _opened((self._sizes > PLAIN_TO_SEE) | (tint > least_tint), 11)
        for scale, step in enumerate(STEPS, FIRST_SCALE):
            marked = _opened(self._sizes > step, 5)
            clear = _opened((self._sizes > 1.5 * step) & (self._scores > LEAST_SCORE), 3)
            for window, own in parts(marked, marked & (clear | plain), AROUND_PX):
                sizes = self._sizes[window]
                contrast = float(np.quantile(sizes[own], 0.75))
                # A soft patch ends where it has faded to under half.
                shown = above_half_height(sizes, own, 9) & (sizes > min(0.4 * contrast, 12))
                if own.sum() < LEAST_AREA_PX or not shown.any():
                    continue
                is_clear = np.median(self._scores[window][shown]) > LEAST_SCORE
                if is_clear or plain[window][shown].mean() > 0.25:
                    clarity = self._clarity(window, own, shown, contrast, unevenness)
                    tile, difference = self._pair.fitted.tile, self._difference[window]
                    yield Piece.of(tile, scale, window, shown, difference, clarity)

    def _clarity(
        self, window: Window, own: Array, shown: Array, contrast: float, unevenness: float
    ) -> float:
        """Light is soft, or see-through, or falls in from the edge. And it has little colour."""
        away, seen = distance_from(own), self._seen[window]
        around = (away > 4) & (away < AROUND_PX) & seen
        usual = float(np.quantile(self._sizes[window][around], 0.75)) if around.any() else 0.0
        over_around = contrast / (OVER_AROUND * (usual + unevenness / 2) + 1e-6)
        if self._pair.fitted.is_blown_out(window, around):
            return min(over_around, BLOOM)
        is_at_rim = not seen[away < 4].all()
        # On a plain ground, a hard shadow from the edge looks as opaque as paint.
        if self._hides(window, shown, LEAST_DETAIL * is_at_rim) and self._is_sharp(window, shown):
            return over_around
        tint = _beyond_light(*(one[window][shown].mean(axis=0) for one in self._blurred))
        bar = max(OVER_TINT * unevenness, (TINT_FROM_EDGE if is_at_rim else TINT) * contrast)
        return min(over_around, tint / bar)

    def _is_sharp(self, window: Window, shown: Array) -> bool:
        """Along most of the edge that is seen."""
        inner = cv2.erode(self._seen[window].astype(np.uint8), np.ones((9, 9))) > 0
        rim = (distance_from(~shown) < 1.5) & shown & inner
        slopes = cv2.dilate(self._slopes[window], np.ones((5, 5)))[rim]
        steps = cv2.dilate(self._sizes[window], np.ones((7, 7)))[rim]
        ratio = float(np.quantile(slopes / steps, 0.3)) if rim.any() else 0.0
        return bool(ratio * self._pair.blur_px * np.sqrt(2 * np.pi) > SHARP)

    def _hides(self, window: Window, shown: Array, least_detail: float) -> bool:
        inner, sharp = distance_from(~shown) > 4, (self._pair.before, self._pair.after)
        first, second = (
            (a[window] - b[window])[inner] for a, b in zip(sharp, self._blurred, strict=True)
        )
        most = max(np.vdot(first, first), np.vdot(second, second))
        is_detailed = most >= first.size * least_detail**2
        return bool(is_detailed and np.vdot(first, second) <= SEE_THROUGH * most)


def _opened(mask: Array, side: int) -> Array:
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((side, side))) > 0


def _beyond_light(first: Array, second: Array) -> float:
    """How much of a change of colour neither more light nor a white reflection explains."""
    darker, lighter = sorted((first, second), key=lambda colour: float(colour.sum()))
    ways, rise = np.column_stack([darker + 5, 260 - darker]), lighter - darker
    fits = (
        ways[:, use] @ np.linalg.lstsq(ways[:, use], rise)[0].clip(0) for use in ([0], [1], [0, 1])
    )
    return min(float(np.linalg.norm(OPPONENT @ (rise - fit))) for fit in fits)
