"""From a layout to pixels and labels.

While they are painted, pictures are (B, C, 2, H/2, 2, W/2), so that a number for each quarter
broadcasts over them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.engine.locate.views import REFERENCE_GREY
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.devices import as_column, on_device
from pipeline_core.learn.views import lighting
from pipeline_core.learn.views.atlas import Atlas
from pipeline_core.learn.views.layout import Layout
from pipeline_core.store.params import Views
from pipeline_core.synthesis.poses import random_occluders
from pipeline_core.synthesis.stock import Sprite
from pipeline_core.targets.target import SPRITE_MARGIN, STRIDE

ON_ROAD = 0.75
DARK_PAINT = 0.1
# Values of `Batch.owner`.
NOTHING, UNCLEAR = -1, -2


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (B, C, H, W), 0 to 1
    owner: Tensor  # (B, H/8, W/8): the layout's row for the target that each cell shows
    unit_xy: Tensor  # (B, H/8, W/8, 2): where on that target the cell's centre lies

    @property
    def pictures(self) -> list[Array]:
        return list((255 * self.images[:, :3]).permute(0, 2, 3, 1).byte().cpu().numpy())


@dataclass(frozen=True)
class Grounds:
    """Pictures of one size, in uint8 RGB."""

    clutter: Sequence[Array]
    roads: Sequence[Array]


class Painter:
    def __init__(
        self,
        sprites: Sequence[Sprite],
        grounds: Grounds,
        wh: tuple[int, int],
        views: Views,
        device: torch.device,
    ) -> None:
        self.wh, self.views, self.device = wh, views, device
        self.atlas, self.clutter_count = Atlas(sprites, device), len(grounds.clutter)
        self.aspect = np.array([sprite.aspect for sprite in sprites])
        self.is_shape = np.array([sprite.is_shape for sprite in sprites])
        stacked = np.stack([*grounds.clutter, *grounds.roads])
        self.grounds = torch.from_numpy(stacked).to(device).permute(0, 3, 1, 2)
        x, y = (torch.arange(side, device=device, dtype=torch.float32) for side in wh)
        self.x, self.y = x.view(1, 1, 2, -1), y.view(2, -1, 1, 1)

    def seen(self, rng: np.random.Generator, layout: Layout, roll_xy: Sequence[int]) -> Batch:
        """Views as a camera takes them. The targets are rolled round by `roll_xy` cells."""
        quarters, is_shape, owner = len(layout.owner), layout.is_shape, layout.owner
        shapes, unit_xy = is_shape.sum() // 4, self._bent(rng, layout, self._unit_xy(layout))
        # A closer look magnifies a distant target several times.
        blur = np.where(rng.random(quarters) < 0.25, 1.5 * rng.random(quarters) ** 2, 0)[owner]
        rgba = self._sample(layout, layout.size_px / 2**blur, unit_xy)
        margin = (
            SPRITE_MARGIN * rng.random(quarters) * (rng.random(quarters) < self.views.surroundings)
        )
        margin = np.where(is_shape, SPRITE_MARGIN / 2, margin[owner])
        clear = self._unoccluded(rng, layout, unit_xy)
        alpha = _joined(rgba[:, 3:] * self._outline(layout, margin, unit_xy) * clear)

        looks = lighting.paint_look(rng, quarters), lighting.print_look(rng, quarters)
        gain, veil = (self._column(look[owner]) for look in np.where(is_shape[:, None], *looks))
        colours, opacity = _joined(torch.addcmul(veil, rgba[:, :3], gain)), alpha.clone()
        if shapes:
            opacity[:shapes] = lighting.worn(rng, alpha[:shapes], self.views.wear)
        roll_px = [STRIDE * cells for cells in roll_xy]
        layers = (layer.roll(roll_px, (3, 2)) for layer in (colours, opacity))
        images = torch.lerp(self._grounds(rng, is_shape[::4]), *layers)
        images = lighting.shadowed(rng, images, np.where(is_shape[::4], 0.6, 0.12))
        is_dark = is_shape[::4] & (rng.random(len(images)) < DARK_PAINT)
        images = torch.lerp(images, 1 - images, as_column(is_dark, self.device))
        images = lighting.relight(rng, lighting.defocused(rng, images))

        shown, cell_xy = self._labels(layout, alpha, unit_xy, 0.4)
        return Batch(images, shown.roll(list(roll_xy), (2, 1)), cell_xy.roll(list(roll_xy), (2, 1)))

    def references(self, rng: np.random.Generator, layout: Layout) -> Batch:
        """Flat on a plain ground, with their opacity, as the locator draws them."""
        unit_xy, count = self._unit_xy(layout), len(layout.owner) // 4
        # A reference is often a photo itself, and now and then a poor one.
        blur = (rng.random(4 * count) * (rng.random(4 * count) < 0.1))[layout.owner]
        rgba = self._sample(layout, layout.size_px / 2**blur, unit_xy)
        margin = np.where(layout.is_shape, SPRITE_MARGIN / 2, 0)
        outline = self._outline(layout, margin, unit_xy) * self._cropped(rng, layout, unit_xy)
        alpha = _joined(rgba[:, 3:] * outline)
        colours, is_photo = _joined(rgba[:, :3]), ~layout.is_shape[::4]
        relit = as_column(rng.random(count) * (rng.random(count) < 0.4) * is_photo, self.device)
        colours = torch.lerp(colours, lighting.relight(rng, colours), relit)
        is_grey = as_column(rng.random(count) < 0.05, self.device)
        colours = torch.lerp(colours, colours.mean(1, keepdim=True), is_grey)
        ground = as_column(REFERENCE_GREY / 255 * is_photo, self.device)
        images = torch.cat([torch.lerp(ground, colours, alpha), 0.5 + alpha / 2], dim=1)
        return Batch(images, *self._labels(layout, alpha, unit_xy, 0.0))

    def _labels(
        self, layout: Layout, alpha: Tensor, unit_xy: Tensor, least_cover: float
    ) -> tuple[Tensor, Tensor]:
        cover, cell_xy = (
            _quartered(functional.avg_pool2d(values, STRIDE))
            for values in (alpha, _joined(unit_xy))
        )
        # A shape's cells are those on or beside its ink, which may be thinner than a cell.
        is_covered = cover > self._column(np.where(layout.is_shape, 0.2, 1) * least_cover)
        reach = np.where(layout.is_shape, 1.0, 0.52 + (least_cover == 0) * 6 / layout.size_px)
        distance = _farthest(cell_xy - 0.5)
        is_shown = is_covered & (distance < self._column(reach))
        is_off = (distance > 0.58) | ((cover == 0) & self._column(~layout.is_shape).bool())
        is_off |= self._column(~layout.present).bool()
        rest = torch.where(is_off, NOTHING, UNCLEAR)
        owner = torch.where(is_shown, self._column(layout.owner, torch.int64), rest)
        return _joined(owner)[:, 0], _joined(cell_xy).permute(0, 2, 3, 1)

    def _unit_xy(self, layout: Layout) -> Tensor:
        """Where each pixel lies on its quarter's target."""
        columns = np.linalg.inv(layout.frame_from_unit).transpose(2, 0, 1)
        per_x, per_y, offset = map(self._column, columns)
        mapped = torch.addcmul(offset, per_x, self.x) + per_y * self.y
        # Pixels beyond the horizon land far off the target.
        return mapped[:, :2] / mapped[:, 2:].clamp(min=1e-4)

    def _bent(self, rng: np.random.Generator, layout: Layout, unit_xy: Tensor) -> Tensor:
        """A curled page, or the same design as another painter lays it."""
        count = len(layout.owner)
        is_bent = rng.random(count) < np.where(layout.is_shape, 0.6, 0.3)
        reach = self._column((self.views.bend * rng.random(count) * is_bent)[layout.owner])
        field = lighting.smooth_noise(_joined(unit_xy), 5, channels=2)
        return torch.addcmul(unit_xy, _quartered(field), reach)

    def _sample(self, layout: Layout, size_px: Array, unit_xy: Tensor) -> Tensor:
        tiles = self._column(self.atlas.tiles(layout.target, size_px), torch.int64)
        return self.atlas.sample(tiles, unit_xy)

    def _outline(self, layout: Layout, margin: Array, unit_xy: Tensor) -> Tensor:
        """1 inside the box with that margin, with a soft edge."""
        half_side = np.where(layout.present, 0.5 + margin, -1.0)
        inside = self._column(half_side) - _farthest(unit_xy - 0.5)
        return (inside * self._column(layout.size_px) + 0.5).clamp_(0, 1)

    def _cropped(self, rng: np.random.Generator, layout: Layout, unit_xy: Tensor) -> Tensor:
        """1 inside a smaller box. Like a part of a mural, it has no outline in a view."""
        count = len(layout.owner)
        is_cropped = (
            rng.random(count) < self.views.cropped * (layout.size_px / 100).clip(max=1)
        ) & ~layout.is_shape
        half_sides = np.where(is_cropped[:, None], rng.uniform(0.25, 0.42, (count, 2)), 1)
        centres = 0.5 + (0.5 - half_sides).clip(0) * rng.uniform(-0.7, 0.7, (count, 2))
        half, centre = (self._column(values[layout.owner]) for values in (half_sides, centres))
        inside = (half - (unit_xy - centre).abs()).amin(1, keepdim=True)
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
        grounds = self.grounds[on_device(index, self.device, torch.int64)]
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
        return torch.addcmul(
            as_column(lift, self.device), crops.contiguous().float(), as_column(gain, self.device)
        )

    def _column(self, values: Array, dtype: torch.dtype = torch.float32) -> Tensor:
        """(4B,) or (4B, C) as (B, C, 2, 1, 2, 1)."""
        by_view = values.reshape(len(values) // 4, 2, 2, -1).transpose(0, 3, 1, 2)
        return on_device(by_view, self.device, dtype)[:, :, :, None, :, None]


def _farthest(offset_xy: Tensor) -> Tensor:
    distance = offset_xy.abs()
    return torch.maximum(distance[:, :1], distance[:, 1:])


def _joined(quartered: Tensor) -> Tensor:
    return quartered.flatten(4, 5).flatten(2, 3)


def _quartered(images: Tensor) -> Tensor:
    return images.unflatten(3, (2, -1)).unflatten(2, (2, -1))
