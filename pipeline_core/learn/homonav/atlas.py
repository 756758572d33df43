"""Every target's sprite at every size in one texture, so that one call warps a whole batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import resize, size_wh
from pipeline_core.targets.target import Target, unit_from_sprite

# Sizes are this far apart, which is close enough that sampling neither aliases nor blurs.
LEVEL_STEP = 1.5
LEVELS = 7


class Atlas:
    def __init__(self, targets: Sequence[Target], view_side: int, device: torch.device) -> None:
        self.sizes = 1.25 * view_side / LEVEL_STEP ** np.arange(LEVELS)
        tiles = [
            resize(sprite, (max(2, round(size * root)), max(2, round(size / root))))
            for sprite, root in ((t.sprite, np.sqrt(t.aspect)) for t in targets)
            for size in self.sizes
        ]
        origins, (width, height) = _shelve([size_wh(tile) for tile in tiles])
        texture = np.zeros((height, width, 4), np.uint8)
        placements = []
        for tile, (x, y) in zip(tiles, origins, strict=True):
            texture[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
            tile_from_unit = np.linalg.inv(unit_from_sprite(size_wh(tile)))
            scale, offset = tile_from_unit.diagonal()[:2], tile_from_unit[:2, 2] + (x, y)
            placements.append([2 * scale / (width, height), (2 * offset + 1) / (width, height) - 1])
        self.texture = torch.from_numpy(texture).to(device).permute(2, 0, 1)[None] / 255
        self.placements = torch.tensor(np.array(placements), dtype=torch.float32, device=device)

    def sample(self, target: Array, size_px: Array, unit_xy: Tensor) -> Tensor:
        """RGBA at (N, 2, H, W) points. Beyond a sprite's edge it is another tile's: mask it."""
        level = np.abs(np.log(self.sizes / (1.25 * size_px[:, None]))).argmin(axis=1)
        scale, offset = self.placements[target * LEVELS + level, :, :, None, None].unbind(1)
        grid = torch.addcmul(offset, unit_xy, scale).permute(0, 2, 3, 1)
        texture = self.texture.expand(len(target), -1, -1, -1)
        return functional.grid_sample(texture, grid, align_corners=False)


def _shelve(sizes: list[tuple[int, int]]) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """Pack rectangles in rows, tallest first. Returns their origins and the size of the whole."""
    width = max(int(np.sqrt(sum(w * h for w, h in sizes))), *(w for w, _ in sizes))
    origins = [(0, 0)] * len(sizes)
    x, y, bottom = 0, 0, 0
    for index in sorted(range(len(sizes)), key=lambda i: -sizes[i][1]):
        if x + sizes[index][0] > width:
            x, y = 0, bottom
        origins[index] = (x, y)
        x, bottom = x + sizes[index][0], max(bottom, y + sizes[index][1])
    return origins, (width, bottom)
