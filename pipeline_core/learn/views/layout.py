"""Which targets a batch of views shows, and in what poses.

Each quarter of a view has a target and a pose of its own. One large target fills all four, or
each holds a small one, so small targets get their share of labels at the cost of one warp.
"""

from dataclasses import dataclass

import numpy as np

from pipeline_core.geometry.plane import Array
from pipeline_core.store.params import Views
from pipeline_core.synthesis.poses import (
    dashcam_poses,
    fitting_size,
    log_uniform,
    stable_poses,
    wild_poses,
)
from pipeline_core.targets.target import FOCUS_FILL, SHAPE_FOCUS, focus_aspect, focus_size

# A target up to this share of the view fits in a quarter.
SMALL = 0.42
QUARTER_CENTRES = np.array([[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75]])
# A part of a shape, unlike a part of a photo, does not say which shape it is. So shapes are learnt
# at sizes that a cell can see whole.
SHAPE_SIZES = (0.17, 0.48)


@dataclass(frozen=True)
class Layout:
    """One row for each quarter of each view. A view shows one kind, and shapes come first."""

    target: Array
    is_shape: Array
    is_stable: Array
    is_ahead: Array  # As a dashcam sees it.
    present: Array
    size_px: Array
    frame_from_unit: Array
    owner: Array  # Equal for the quarters that show one target, so that they get the same look.


class Layouts:
    def __init__(
        self,
        aspect: Array,
        is_shape: Array,
        wh: tuple[int, int],
        views: Views,
        shares: Array | None,
    ) -> None:
        """`shares` says how often each target is shown."""
        self.wh, self.views = wh, views
        self.shares = np.ones(len(aspect)) if shares is None else shares
        self.aspect, self.is_shape = aspect, is_shape

    def draw(self, rng: np.random.Generator, count: int) -> Layout:
        views, quarters = self.views, 4 * count
        view_of = np.arange(quarters) // 4
        shape_share = self.shares[self.is_shape].sum() / self.shares.sum()
        is_shape = view_of < int(count * shape_share + rng.random())
        stable = (rng.random(count) < views.stable_warp)[view_of]
        low, high = np.clip(views.size, *SHAPE_SIZES)
        sizes = log_uniform(rng, low, high, count), log_uniform(rng, *views.size, count)
        size = np.where(is_shape, sizes[0][view_of], sizes[1][view_of])
        # Beside a large target, a quarter now and then holds a small one.
        alone = np.where(stable, is_shape, (size < SMALL) | (rng.random(quarters) < 0.15))
        alone &= views.several
        owner = np.where(
            alone, np.arange(quarters), np.argmin(alone.reshape(-1, 4), 1)[view_of] + 4 * view_of
        )
        small = log_uniform(rng, min(views.size[0], SMALL), min(views.size[1], SMALL), quarters)
        size = np.where(alone, np.where(is_shape, small.clip(low, high), small), size)

        target = self._targets(rng, is_shape)[owner]
        reach = np.where(alone, 0.08, np.where(stable, (1 - FOCUS_FILL) / 3, 0.3))[:, None]
        reach[is_shape] /= 2
        centre = np.where(alone[:, None], np.tile(QUARTER_CENTRES, (count, 1)), 0.5)
        centre_xy = self.wh * (centre + reach * rng.uniform(-1, 1, (quarters, 2)))
        aspect = self.aspect[target]
        focused = focus_aspect(aspect, is_shape)
        focused_px = self.wh[1] * focus_size(focused) * rng.uniform(0.8, 1.25, quarters)
        focused_px[is_shape] *= SHAPE_FOCUS
        size_px = self.wh[1] * size
        fitted_px = np.where(is_shape, fitting_size(size_px, aspect), size_px)
        from_car = is_shape & ~stable & (rng.random(quarters) < views.dashcam)
        frame_from_unit = np.select(
            [stable[:, None, None], from_car[:, None, None]],
            [
                stable_poses(rng, centre_xy, focused_px, focused, views, 1 + 0.6 * is_shape),
                dashcam_poses(rng, centre_xy, size_px, aspect),
            ],
            wild_poses(rng, centre_xy, fitted_px, aspect, views),
        )
        size_px = np.select([stable, from_car], [focused_px, size_px], fitted_px)[owner]
        present = (rng.random(count) >= views.no_target)[view_of]
        return Layout(
            target,
            is_shape,
            stable,
            from_car[owner],
            present,
            size_px,
            frame_from_unit[owner],
            owner,
        )

    def _targets(self, rng: np.random.Generator, is_shape: Array) -> Array:
        target = np.zeros(len(is_shape), int)
        for kind in np.unique(is_shape):
            chances = self.shares * (self.is_shape == kind)
            wanted = is_shape == kind
            target[wanted] = rng.choice(len(chances), wanted.sum(), p=chances / chances.sum())
        return target
