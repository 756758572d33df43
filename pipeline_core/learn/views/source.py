"""Batches of views with their layouts: painted ones, and some cut from harvested frames."""

from collections.abc import Sequence

import numpy as np
import torch

from pipeline_core.geometry.plane import Array
from pipeline_core.learn.views.layout import Layout, Layouts
from pipeline_core.learn.views.painting import Batch, Painter
from pipeline_core.learn.views.real_views import RealViews
from pipeline_core.targets.target import STRIDE


class ViewSource:
    def __init__(
        self, painter: Painter, shares: Array | None = None, real: RealViews | None = None
    ) -> None:
        """`shares` says how often each of the painter's sprites is shown."""
        self.painter, self.real = painter, real
        self.layouts = Layouts(painter.aspect, painter.is_shape, painter.wh, painter.views, shares)

    def draw(
        self, rng: np.random.Generator, count: int, progress: float, is_rolled: bool = False
    ) -> tuple[Batch, Layout]:
        """Rolled views show no place more often than another, but only their cells' labels hold."""
        cut = rng.binomial(count - 1, self.real.share) if self.real else 0
        layout, reach = self.layouts.draw(rng, count - cut), self.painter.wh[0] // 4 // STRIDE
        roll_xy: Sequence[int] = (rng.integers(-reach, reach + 1, 2) * is_rolled).tolist()
        batch = self.painter.seen(rng, layout, roll_xy)
        if not (cut and self.real):
            return batch, layout
        real, its_layout = self.real.draw(rng, cut, progress, first_row=len(layout.owner))
        tensors = zip(vars(batch).values(), vars(real).values(), strict=True)
        columns = zip(vars(layout).values(), vars(its_layout).values(), strict=True)
        return Batch(*map(torch.cat, tensors)), Layout(*map(np.concatenate, columns))
