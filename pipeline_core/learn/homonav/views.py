"""Fresh training views of the targets, painted in batches on the training device.

Each quarter of a view has a target and a pose of its own. One large target fills all four, or
each holds a small one, so small targets get their share of labels at the cost of one warp.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.align.votes import STRIDE
from pipeline_core.geometry import Array
from pipeline_core.learn.homonav.atlas import Atlas
from pipeline_core.learn.homonav.lighting import print_look, relight
from pipeline_core.params import Views
from pipeline_core.synthesis.poses import log_uniform, random_occluders, stable_poses, wild_poses
from pipeline_core.targets.target import FOCUS_FILL, SPRITE_MARGIN, Target, focus_size

# A target up to this share of the view fits in a quarter.
SMALL = 0.42
QUARTER_CENTRES = np.array([[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75]])


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (B, 3, S, S), 0 to 1
    target: Tensor  # (B, S/8, S/8): the index of the target seen in each cell, or -1
    unit_xy: Tensor  # (B, S/8, S/8, 2): where on that target the cell's centre lies
    size_px: Tensor  # (B, S/8, S/8): how large that target is


@dataclass(frozen=True)
class _Layout:
    """One row for each quarter of each view."""

    target: Array
    present: Array
    size_px: Array
    frame_from_unit: Array
    owner: Array  # Equal for the quarters that show one target, so that they get the same look.


class ViewSynthesizer:
    def __init__(
        self,
        targets: Sequence[Target],
        backgrounds: Array,
        side: int,
        views: Views,
        device: torch.device,
        shares: Array | None = None,
    ) -> None:
        """`backgrounds` is uint8, (N, H, W, 3). `shares` says how often each target is shown."""
        self.shares = shares
        self.side, self.views, self.device = side, views, device
        self.atlas = Atlas(targets, side, device)
        self.aspect = np.array([target.aspect for target in targets])
        self.is_shape = np.array([target.kind == "shape" for target in targets])
        self.backgrounds = torch.from_numpy(backgrounds).to(device).permute(0, 3, 1, 2)
        half = torch.arange(side // 2, device=device, dtype=torch.float32)
        y, x = torch.meshgrid(half, half, indexing="ij")
        self.quarter_xy1 = torch.stack([x, y, torch.ones_like(x)]).flatten(1)

    def batch(self, rng: np.random.Generator, count: int) -> Batch:
        layout = self._layout(rng, count)
        unit_xy = self._unit_coordinates(layout)
        blur = np.where(rng.random(4 * count) < 0.2, 1.0, 0.0)[layout.owner]
        rgba = self.atlas.sample(layout.target, layout.size_px / 2**blur, unit_xy)
        alpha = rgba[:, 3:] * self._outline(rng, layout, unit_xy)
        alpha = alpha * self._unoccluded(rng, layout, unit_xy)

        is_shape = self.is_shape[layout.target]
        gain, veil = print_look(rng, is_shape)
        colours = torch.addcmul(
            self._column(veil[layout.owner]), rgba[:, :3], self._column(gain[layout.owner])
        )
        on_road = (is_shape & layout.present).reshape(count, 4).any(axis=1)
        grounds = self._grounds(rng, on_road)
        images = relight(rng, torch.lerp(grounds, _joined(colours), _joined(alpha)))

        cell_xy = functional.avg_pool2d(unit_xy, STRIDE)
        # A shape's cells are those on or beside its ink, which may be thinner than a cell.
        covered = functional.avg_pool2d(alpha, STRIDE) > self._column(np.where(is_shape, 0.12, 0.4))
        seen = covered & ((cell_xy - 0.5).abs().amax(1, keepdim=True) < 0.52)
        return Batch(
            images,
            _joined(torch.where(seen, self._column(layout.target), -1.0))[:, 0].long(),
            _joined(cell_xy).clamp(0, 1).permute(0, 2, 3, 1),
            _joined(self._column(layout.size_px).expand_as(seen))[:, 0],
        )

    def _layout(self, rng: np.random.Generator, count: int) -> _Layout:
        views, side, quarters = self.views, self.side, 4 * count
        view_of = np.arange(quarters) // 4
        stable = (rng.random(count) < views.stable_warp)[view_of]
        size = log_uniform(rng, *views.size, count)[view_of]
        # Beside a large target, a quarter now and then holds a small one.
        alone = ~stable & ((size < SMALL) | (rng.random(quarters) < 0.15))
        owner = np.where(
            alone, np.arange(quarters), np.argmin(alone.reshape(-1, 4), 1)[view_of] + 4 * view_of
        )

        target = rng.choice(len(self.aspect), quarters, p=self.shares)[owner]
        aspect = self.aspect[target]
        small = log_uniform(rng, min(views.size[0], SMALL), min(views.size[1], SMALL), quarters)
        size = np.where(alone, small, size)
        focused = focus_size(aspect) * rng.uniform(0.8, 1.25, quarters)
        size_px = side * np.where(stable, focused, size)[owner]
        reach = np.where(alone, 0.08, np.where(stable, (1 - FOCUS_FILL) / 3, 0.3))[:, None]
        centre = np.where(alone[:, None], np.tile(QUARTER_CENTRES, (count, 1)), 0.5)
        centre_xy = side * (centre + reach * rng.uniform(-1, 1, (quarters, 2)))
        frame_from_unit = np.where(
            stable[:, None, None],
            stable_poses(rng, centre_xy, size_px, aspect, views),
            wild_poses(rng, centre_xy, size_px, aspect, views),
        )
        present = (rng.random(count) >= views.no_target)[view_of]
        return _Layout(target, present, size_px, frame_from_unit[owner], owner)

    def _unit_coordinates(self, layout: _Layout) -> Tensor:
        """(4B, 2, S/2, S/2): where each pixel of each quarter lies on its target."""
        frame_from_quarter = np.tile(np.eye(3), (len(layout.target), 1, 1))
        frame_from_quarter[:, :2, 2] = np.resize(QUARTER_CENTRES - 0.25, (len(layout.target), 2))
        frame_from_quarter[:, :2, 2] *= self.side
        unit_from_quarter = np.linalg.inv(layout.frame_from_unit) @ frame_from_quarter
        mapped = self._tensor(unit_from_quarter) @ self.quarter_xy1
        # Pixels beyond the horizon land far off the target.
        unit_xy = mapped[:, :2] / mapped[:, 2:].clamp(min=1e-4)
        return unit_xy.unflatten(2, (self.side // 2, self.side // 2))

    def _outline(self, rng: np.random.Generator, layout: _Layout, unit_xy: Tensor) -> Tensor:
        """1 inside the box, or inside the box with its surroundings, with a soft edge."""
        count = len(layout.target)
        margin = SPRITE_MARGIN * rng.random(count) * (rng.random(count) < self.views.surroundings)
        margin = np.where(self.is_shape[layout.target], SPRITE_MARGIN / 2, margin[layout.owner])
        half_side = np.where(layout.present, 0.5 + margin, -1.0)
        inside = self._column(half_side) - _farthest(unit_xy - 0.5)
        return (inside * self._column(layout.size_px) + 0.5).clamp_(0, 1)

    def _unoccluded(self, rng: np.random.Generator, layout: _Layout, unit_xy: Tensor) -> Tensor:
        """0 under the occluders, which show the clutter behind."""
        boxes = random_occluders(rng, len(layout.target), self.views.occlusion)[layout.owner]
        first, second = (
            _farthest((unit_xy - self._column(box[:, :2])) / self._column(box[:, 2:] + 1e-6))
            for box in boxes.swapaxes(0, 1)
        )
        return torch.minimum(first, second) > 1

    def _grounds(self, rng: np.random.Generator, on_road: Array) -> Tensor:
        count = len(on_road)
        backgrounds = self.backgrounds[
            self._tensor(rng.integers(len(self.backgrounds), size=count)).long()
        ]
        if backgrounds.shape[-1] < self.side:
            backgrounds = functional.interpolate(backgrounds.float(), self.side, mode="bilinear")
        x, y = rng.integers(backgrounds.shape[-1] - self.side + 1, size=2)
        crops = backgrounds[:, :, y : y + self.side, x : x + self.side].rot90(
            int(rng.integers(4)), (2, 3)
        )
        # Paint needs a duller ground to stand out from.
        contrast = np.where(on_road, rng.uniform(0.15, 0.5, count), rng.uniform(0.6, 1.1, count))
        lift = np.where(
            on_road, rng.uniform(0, 0.2, count), rng.uniform(0, 1, count) * (1.1 - contrast)
        )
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
