"""The first photo in the colours and light of the second: a colour map, and light that varies."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pipeline_core.apps.compare.tiles import Tile, to_cells, to_pixels
from pipeline_core.geometry.plane import Array, resizing

SAMPLE_PX = 8
# Brightness may vary in so many half waves across the target. Tint and veil may only slope,
# so that a wide stain is not taken for light.
WAVES = 6
# How stiff the fit is in each round. A large change is set aside before it could be followed.
STIFFNESS = (300, 300, 100, 30, 10, 3, 1, 1)
GAINS = (0.3, 3.0)
CLIPPED, WHITISH = 250, 230
POWERS = 3


class Shift(NamedTuple):
    """Of the whole surface. The first three are shares by which it has risen."""

    brightness: float
    contrast: float
    saturation: float
    # How far the mean colour has moved apart from its brightness, in CIELAB units.
    colour: float


@dataclass(frozen=True)
class Light:
    # (3, 3 * POWERS + 1): from each power of the channels, and a constant.
    colours: Array
    gain: Array
    veil: Array
    field_from_view: Array
    shift: Shift

    @classmethod
    def between(cls, tile: Tile, before: Array, after: Array, trust: Array) -> "Light":
        """`trust` is a weight for each pixel, by how likely it is to be unchanged."""
        ours, theirs, prior = (
            to_cells(np.float32(picture), SAMPLE_PX) for picture in (before, after, trust)
        )
        is_clipped = np.maximum(ours, theirs).max(axis=2) > CLIPPED
        prior = prior * np.where(is_clipped, 0.1, 1)
        view_from_field = tile.view_from_tile @ resizing((1, 1), (SAMPLE_PX, SAMPLE_PX))
        y, x = np.mgrid[: prior.shape[0], : prior.shape[1]]
        unit_xy = (np.dstack([x, y, np.ones_like(x)]) @ view_from_field[:2].T) / tile.level.view_wh
        waves, slopes, roughness = _bases(unit_xy.clip(0, 1))
        used = prior > 0
        colours, on_waves, tints, veils, weights = _fit(
            _powers(ours[used]), theirs[used], waves[used], slopes[used], roughness, prior[used]
        )
        gain = (1 + (waves @ on_waves)[..., None] + slopes @ tints).clip(*GAINS)
        veil = np.dstack([slopes @ veils] * 3)
        shift = _shift(ours[used], theirs[used], weights)
        return cls(
            colours, np.float32(gain), np.float32(veil), np.linalg.inv(view_from_field), shift
        )

    def on(self, tile: Tile, before: Array, after: Array) -> Array:
        """What the later photo should show."""
        linear, *higher = np.hsplit(self.colours[:, :-1], POWERS)
        power = centred = cv2.addWeighted(before, 1 / 128, before, 0, -1, dtype=cv2.CV_32F)
        relit: Array = cv2.transform(centred, np.c_[linear, self.colours[:, -1]])
        for mixing in higher:
            relit += cv2.transform(power := power * centred, mixing)
        relit *= to_pixels(tile.at_cells(self.gain, self.field_from_view))
        relit += to_pixels(tile.at_cells(self.veil, self.field_from_view))
        if before.max() > CLIPPED:
            # Of what was blown out, it is only known that it was at least so bright.
            np.maximum(relit, after * (before > CLIPPED), out=relit)
        return relit.clip(0, 255, relit)


def _powers(rgb: Array) -> Array:
    centred = rgb / 128 - 1
    return np.hstack([*(centred**power for power in range(1, POWERS + 1)), np.ones((len(rgb), 1))])


def _bases(unit_xy: Array) -> tuple[Array, Array, Array]:
    """Cosine waves, the two slopes, and how rough each wave is."""
    across, down = np.mgrid[:WAVES, :WAVES].reshape(2, -1)[:, 1:]
    waves = np.cos(np.pi * across * unit_xy[..., :1]) * np.cos(np.pi * down * unit_xy[..., 1:])
    return waves, 2 * unit_xy - 1, (across**2 + down**2) ** 1.5


def _fit(
    powers: Array, theirs: Array, waves: Array, slopes: Array, roughness: Array, prior: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """Robustly, by turns: the colour map with the light held, and the light with the map held."""
    gain, veil, weights = np.ones_like(theirs), np.zeros((len(theirs), 1)), prior / prior.sum()
    for stiffness in STIFFNESS:
        colours = np.empty((3, powers.shape[1]))
        for channel, is_own in enumerate(np.eye(3)):
            # A channel's own slope and level are free. Curves and mixing must earn their place.
            ridge = np.r_[1 - is_own, np.tile(4 - 3 * is_own, POWERS - 1), 0] * 1e-4 * stiffness
            rows, same = powers * gain[:, channel, None], 128 * np.r_[is_own, np.zeros(6), 1]
            wanted = theirs[:, channel] - veil[:, 0] - rows @ same
            colours[channel] = same + solved(rows, wanted, weights, ridge + 1e-5)
        ours = powers @ colours.T
        rows = np.concatenate(
            [
                ours[..., None] * waves[:, None],
                np.einsum("nc,ns,ck->ncsk", ours, slopes, np.eye(3)).reshape(-1, 3, 6),
                np.broadcast_to(slopes[:, None], (len(ours), 3, 2)),
            ],
            axis=2,
        )
        ridge = np.r_[0.3 * stiffness * roughness, np.full(6, 10), np.full(2, 0.002 * stiffness)]
        terms = solved(
            rows.reshape(-1, len(ridge)), (theirs - ours).ravel(), weights.repeat(3), ridge
        )
        on_waves, tints, veils = terms[:-8], terms[-8:-2].reshape(2, 3), terms[-2:]
        gain = (1 + (waves @ on_waves)[:, None] + slopes @ tints).clip(*GAINS)
        veil = (slopes @ veils)[:, None]
        misfit = (((gain * ours + veil).clip(0, 255) - theirs) ** 2).sum(axis=1)
        typical = np.quantile(misfit, 0.5, weights=prior, method="inverted_cdf")
        weights = prior / (1 + misfit / (5 * typical + 10)) ** 2
        weights /= weights.sum()
    return colours, on_waves, tints, veils, weights


def solved(rows: Array, wanted: Array, weights: Array, ridge: Array) -> Array:
    weighted = rows.T * weights
    return np.linalg.solve(weighted @ rows + np.diag(ridge), weighted @ wanted)


def _shift(ours: Array, theirs: Array, weights: Array) -> Shift:
    def figures(rgb: Array) -> Array:
        levels = rgb.mean(axis=1)
        mean = weights @ levels + 1
        chroma = rgb / (weights @ rgb + 1) - (levels / mean)[:, None]
        spreads = (levels / mean - 1) ** 2, (chroma**2).sum(axis=1)
        # Against the mean, which exposure alone leaves the same. A grey surface has no saturation.
        return np.r_[mean, np.sqrt(np.array(spreads) @ weights + [0.01**2, 0.05**2])]

    first, second = figures(ours), figures(theirs)
    means = np.float32([weights @ ours / first[0], weights @ theirs / second[0]]) / 2
    lab = cv2.cvtColor(means[None], cv2.COLOR_RGB2Lab)[0]
    brightness, contrast, saturation = (second / first - 1).tolist()
    return Shift(brightness, contrast, saturation, float(np.hypot(*(lab[1] - lab[0])[1:])))
