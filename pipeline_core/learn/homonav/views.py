"""Fresh training views of the targets, painted in batches on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.engine.locate.votes import STRIDE
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.homonav.atlas import Atlas
from pipeline_core.learn.homonav.layout import QUARTER_CENTRES, Layout, Layouts
from pipeline_core.learn.homonav.lighting import outdoors, paint_look, print_look, relight, worn
from pipeline_core.store.params import HomoNav
from pipeline_core.synthesis.poses import random_occluders
from pipeline_core.targets.target import SPRITE_MARGIN, Target

ON_ROAD = 0.7
DARK_PAINT = 0.15


@dataclass(frozen=True)
class Placed:
    """A row for each target in the batch."""

    view: Tensor
    target: Tensor
    frame_from_unit: Tensor


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (B, 3, H, W), 0 to 1
    target: Tensor  # (B, H/8, W/8): the index of the target seen in each cell, or -1
    unit_xy: Tensor  # (B, H/8, W/8, 2): where on that target the cell's centre lies
    size_px: Tensor  # (B, H/8, W/8): how large that target is
    placed: Placed

    def __add__(self, other: "Batch") -> "Batch":
        later = replace(other.placed, view=other.placed.view + len(self.images))
        placed = map(torch.cat, zip(vars(self.placed).values(), vars(later).values(), strict=True))
        images, target, unit_xy, size_px = (
            torch.cat([getattr(batch, name) for batch in (self, other)])
            for name in ("images", "target", "unit_xy", "size_px")
        )
        return Batch(images, target, unit_xy, size_px, Placed(*placed))


@dataclass(frozen=True)
class Grounds:
    """Pictures of one size, in uint8 RGB."""

    clutter: Sequence[Array]
    roads: Sequence[Array]


class ViewSynthesizer:
    def __init__(
        self, targets: Sequence[Target], grounds: Grounds, params: HomoNav, device: torch.device
    ) -> None:
        self.targets, self.views, self.device = targets, params.views, device
        self.wh = (params.input_width or params.input_side, params.input_side)
        self.atlas = Atlas(targets, params.input_side, device)
        self.clutter_count = len(grounds.clutter)
        stacked = np.stack([*grounds.clutter, *grounds.roads])
        self.grounds = torch.from_numpy(stacked).to(device).permute(0, 3, 1, 2)
        x, y = (torch.arange(side // 2, device=device, dtype=torch.float32) for side in self.wh)
        y, x = torch.meshgrid(y, x, indexing="ij")
        self.quarter_xy1 = torch.stack([x, y, torch.ones_like(x)]).flatten(1)

    def layouts(self, shares: Array | None = None) -> Layouts:
        return Layouts(self.targets, self.wh, self.views, shares)

    def batch(self, rng: np.random.Generator, layouts: Layouts, count: int) -> Batch:
        layout, quarters = layouts.draw(rng, count), 4 * count
        unit_xy, is_shape = self._unit_coordinates(layout), layout.is_shape
        # The second pass magnifies a distant marking several times.
        blur = np.where(
            is_shape & layout.is_stable, 2 * rng.random(quarters) ** 2, rng.random(quarters) < 0.2
        )[layout.owner]
        rgba = self.atlas.sample(layout.target, layout.size_px / 2**blur, unit_xy)
        alpha = rgba[:, 3:] * self._outline(rng, layout, unit_xy)
        alpha = alpha * self._unoccluded(rng, layout, unit_xy)

        gain, veil = np.where(
            is_shape[:, None], paint_look(rng, quarters), print_look(rng, quarters)
        )
        colours = torch.addcmul(
            self._column(veil[layout.owner]), rgba[:, :3], self._column(gain[layout.owner])
        )
        painted = np.flatnonzero(is_shape[::4]).tolist()
        opacity = _joined(alpha)
        if painted:
            opacity[painted] = worn(rng, opacity[painted], self.views.wear)
        images = torch.lerp(self._grounds(rng, is_shape[::4]), _joined(colours), opacity)
        if painted:
            images[painted] = outdoors(rng, images[painted])
        dark = [view for view in painted if rng.random() < DARK_PAINT]
        images[dark] = 1 - images[dark]

        cell_xy = functional.avg_pool2d(unit_xy, STRIDE)
        # A shape's cells are those on or beside its ink, which may be thinner than a cell.
        covered = functional.avg_pool2d(alpha, STRIDE) > self._column(np.where(is_shape, 0.08, 0.4))
        seen = covered & (_farthest(cell_xy - 0.5) < self._column(np.where(is_shape, 1.0, 0.52)))
        own = np.flatnonzero(layout.present & (layout.owner == np.arange(quarters)))
        view, target = (self._tensor(values).long() for values in (own // 4, layout.target[own]))
        return Batch(
            relight(rng, images),
            _joined(torch.where(seen, self._column(layout.target), -1.0))[:, 0].long(),
            _joined(cell_xy).clamp(0, 1).permute(0, 2, 3, 1),
            _joined(self._column(layout.size_px).expand_as(seen))[:, 0],
            Placed(view, target, self._tensor(layout.frame_from_unit[own])),
        )

    def _unit_coordinates(self, layout: Layout) -> Tensor:
        """(4B, 2, H/2, W/2): where each pixel of each quarter lies on its target."""
        frame_from_quarter = np.tile(np.eye(3), (len(layout.target), 1, 1))
        frame_from_quarter[:, :2, 2] = np.resize(QUARTER_CENTRES - 0.25, (len(layout.target), 2))
        frame_from_quarter[:, :2, 2] *= self.wh
        unit_from_quarter = np.linalg.inv(layout.frame_from_unit) @ frame_from_quarter
        mapped = self._tensor(unit_from_quarter) @ self.quarter_xy1
        # Pixels beyond the horizon land far off the target.
        unit_xy = mapped[:, :2] / mapped[:, 2:].clamp(min=1e-4)
        return unit_xy.unflatten(2, (self.wh[1] // 2, self.wh[0] // 2))

    def _outline(self, rng: np.random.Generator, layout: Layout, unit_xy: Tensor) -> Tensor:
        """1 inside the box, or inside the box with its surroundings, with a soft edge."""
        count = len(layout.target)
        margin = SPRITE_MARGIN * rng.random(count) * (rng.random(count) < self.views.surroundings)
        margin = np.where(layout.is_shape, SPRITE_MARGIN / 2, margin[layout.owner])
        half_side = np.where(layout.present, 0.5 + margin, -1.0)
        inside = self._column(half_side) - _farthest(unit_xy - 0.5)
        return (inside * self._column(layout.size_px) + 0.5).clamp_(0, 1)

    def _unoccluded(self, rng: np.random.Generator, layout: Layout, unit_xy: Tensor) -> Tensor:
        """0 under the occluders, which show the clutter behind."""
        # Wear hides much of a shape already.
        chance = self.views.occlusion * np.where(layout.is_shape, 0.3, 1)
        boxes = random_occluders(rng, chance)[layout.owner]
        first, second = (
            _farthest((unit_xy - self._column(box[:, :2])) / self._column(box[:, 2:] + 1e-6))
            for box in boxes.swapaxes(0, 1)
        )
        return torch.minimum(first, second) > 1

    def _grounds(self, rng: np.random.Generator, for_paint: Array) -> Tensor:
        count, (width, height) = len(for_paint), self.wh
        on_road = for_paint & (rng.random(count) < ON_ROAD)
        first = np.where(on_road, self.clutter_count, 0)
        index = rng.integers(first, np.where(on_road, len(self.grounds), self.clutter_count))
        grounds = self.grounds[index.tolist()]
        if grounds.shape[-1] < max(self.wh):
            grounds = functional.interpolate(grounds.float(), max(self.wh), mode="bilinear")
        x, y = rng.integers(grounds.shape[-1] - np.array(self.wh) + 1)
        # Roads are mostly seen upright.
        turns = int(rng.integers(4)) * (rng.random() < 0.5 or not on_road.any())
        crops = grounds.rot90(turns, (2, 3))[:, :, y : y + height, x : x + width]
        # Paint needs a duller ground to stand out from.
        dulled = for_paint & ~on_road
        contrast = np.where(dulled, rng.uniform(0.15, 0.6, count), rng.uniform(0.6, 1.1, count))
        lift = rng.random(count) * np.where(for_paint, 0.1, 1.1 - contrast)
        gain = contrast[:, None] * rng.uniform(0.85, 1.15, (count, 3)) / 255
        return torch.addcmul(self._column(lift), crops.contiguous().float(), self._column(gain))

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def _column(self, values: Array) -> Tensor:
        """(N,) or (N, C) as (N, C, 1, 1)."""
        return self._tensor(values).view(len(values), -1, 1, 1)


def _farthest(offset_xy: Tensor) -> Tensor:
    distance = offset_xy.abs()
    return torch.maximum(distance[:, :1], distance[:, 1:])


def _joined(quarters: Tensor) -> Tensor:
    """(4B, C, H, W) to (B, C, 2H, 2W)."""
    _, channels, height, width = quarters.shape
    tiles = quarters.reshape(-1, 2, 2, channels, height, width)
    return tiles.permute(0, 3, 1, 4, 2, 5).reshape(-1, channels, 2 * height, 2 * width)
