"""Every sprite at every size in one buffer, so that a few calls warp a whole batch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import resize, scaled_wh, size_wh
from pipeline_core.synthesis.stock import Sprite
from pipeline_core.targets.target import SPRITE_MARGIN

# Sizes are this far apart, which is close enough that sampling neither aliases nor blurs.
LEVEL_STEP = 1.5
LEVELS = 7
SPAN = 1 + 2 * SPRITE_MARGIN


class Atlas:
    def __init__(self, sprites: Sequence[Sprite], device: torch.device) -> None:
        with ThreadPoolExecutor() as pool:
            tiles = [tile for levels in pool.map(_levels, sprites) for tile in levels]
        tile_wh = np.array([size_wh(tile) for tile in tiles])
        areas = tile_wh.prod(axis=1)
        # For each sprite and level: its first pixel in the buffer, its width and its height.
        self._tiles = np.column_stack([areas.cumsum() - areas, tile_wh]).reshape(-1, LEVELS, 3)
        # A pixel's four bytes are one number, which is fetched in one step.
        pixels = np.concatenate([tile.ravel() for tile in tiles]).view(np.int32)
        self._pixels = torch.from_numpy(pixels).to(device)

    def tiles(self, sprite: Array, size_px: Array) -> Array:
        """(N, 3): of each sprite, the level that suits a target of that size."""
        levels = self._tiles[sprite]
        sizes = np.sqrt(levels[..., 1] * levels[..., 2]) / SPAN
        log_ratios: Array = np.log(sizes / size_px[:, None])
        return levels[np.arange(len(sprite)), abs(log_ratios).argmin(1)]

    def sample(self, tiles: Tensor, unit_xy: Tensor) -> Tensor:
        """RGBA from 0 to 1. Channels are the second axis, and `tiles` broadcasts to `unit_xy`."""
        first, wh = tiles[:, :1], tiles[:, 1:].float()
        xy = torch.addcmul(wh * SPRITE_MARGIN / SPAN - 0.5, unit_xy, wh / SPAN)
        xy = xy.clamp_(min=0).minimum(wh - 1.001)
        low = xy.floor()
        across, down = (xy - low)[:, 0, ..., None], (xy - low)[:, 1, ..., None]
        corner = (first + torch.addcmul(low[:, :1], low[:, 1:], wh[:, :1]).long())[:, 0]

        def pixels(index: Tensor) -> Tensor:
            return self._pixels.take(index)[..., None].view(torch.uint8).float()

        upper, lower = (
            torch.lerp(pixels(row), pixels(row + 1), across)
            for row in (corner, corner + tiles[:, 1])
        )
        return (torch.lerp(upper, lower, down) / 255).movedim(-1, 1).contiguous()


def _levels(sprite: Sprite) -> list[Array]:
    levels = [sprite.pixels]
    for level in range(1, LEVELS):
        width, height = scaled_wh(size_wh(sprite.pixels), LEVEL_STEP**-level)
        levels.append(resize(levels[max(0, level - 2)], (max(2, width), max(2, height))))
    return levels
