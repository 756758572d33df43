"""The paper's head: the cell that holds a target's centre names it and places 29 keypoints."""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.engine.locate.cells import KEYPOINTS_XY
from pipeline_core.learn.common.backbones import Backbone
from pipeline_core.learn.common.devices import mixed_precision, on_device
from pipeline_core.learn.views.layout import Layout
from pipeline_core.learn.views.painting import Batch
from pipeline_core.learn.views.real_views import UNLABELLED
from pipeline_core.store.params import HomoNav

K = len(KEYPOINTS_XY)
THRESHOLD_PX, ALPHA = 5.0, 1.0
REPORTED_CELLS = 12
STEPS = list(product((0, -1, 1), repeat=2))


def confidence_target(distance_px: Tensor) -> Tensor:
    """Eq. 9. Detached, so that no confidence loss moves a keypoint."""
    nearness = (1 - distance_px.detach() / THRESHOLD_PX).clamp(min=0)
    return torch.expm1(ALPHA * nearness) / math.expm1(ALPHA)


def _block(channels: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.LeakyReLU(0.1, inplace=True),
    )


class GridNeck(nn.Module):
    def __init__(self, kind: str, channels: int, width: int) -> None:
        super().__init__()
        pool = nn.Identity() if kind == "straight" else nn.MaxPool2d(2)
        self.main = nn.Sequential(pool, _block(channels, width), _block(width, width))
        kept = max(1, width // 16) if kind == "multi_resolution" else 0
        self.side = (
            nn.Sequential(nn.Conv2d(channels, kept, 1), nn.PixelUnshuffle(2)) if kept else None
        )
        self.stride, self.channels = 16 if kind == "straight" else 32, width + 4 * kept

    def forward(self, features: Tensor) -> Tensor:
        main = self.main(features)
        return main if self.side is None else torch.cat([main, self.side(features)], dim=1)


class GridNet(nn.Module):
    keypoints_xy1: Tensor

    def __init__(self, params: HomoNav, targets: int) -> None:
        super().__init__()
        self.params, width = params.grid, params.width
        self.backbone = Backbone(params.backbone, strides=[16])
        self.neck = GridNeck(params.grid.neck, self.backbone.channels[0], width)
        self.head = nn.Sequential(_block(self.neck.channels, width), _block(width, width))
        self.geometry = nn.Linear(width, 2 + 3 * K)
        self.classes = nn.Parameter(0.02 * torch.randn(targets, width))
        keypoints_xy1 = functional.pad(torch.tensor(KEYPOINTS_XY).float(), (0, 1), value=1.0)
        self.register_buffer("keypoints_xy1", keypoints_xy1)

    def grid(self, images: Tensor) -> Tensor:
        """Eq. 4: (B, 3, H, W) to (B, rows, columns, 2 + 3K + C)."""
        with mixed_precision(images.device):
            features = self.head(self.neck(self.backbone(images)[0]))
        cells = features.float().permute(0, 2, 3, 1)
        return torch.cat([self.geometry(cells), cells @ self.classes.T], dim=3)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """One uint8 image, (H, W, 3), to the fields of `Cells` for its likeliest cells."""
        grid = self.grid(image.permute(2, 0, 1)[None].float() / 255)[0]
        best = grid[..., 0].flatten().argsort(descending=True)[:REPORTED_CELLS]
        cell_xy = torch.stack([best % grid.shape[1], best // grid.shape[1]], dim=1).float()
        objectness, sample, keypoints, classes = _parts(grid.flatten(0, 1)[best])
        image_xy = (cell_xy[:, None] + 0.5 + keypoints[..., :2]) * self.neck.stride - 0.5
        confidences = (values.sigmoid() for values in (objectness, sample, keypoints[..., 2]))
        return cell_xy, classes.argmax(1), image_xy.flatten(1), *confidences

    def losses(self, batch: Batch, layout: Layout) -> dict[str, Tensor]:
        grid = self.grid(batch.images.contiguous(memory_format=torch.channels_last))
        own = np.flatnonzero(layout.present & (layout.owner == np.arange(len(layout.owner))))
        view, target = (
            on_device(n, grid.device, torch.int64) for n in (own // 4, layout.target[own])
        )
        mapped = self.keypoints_xy1 @ on_device(layout.frame_from_unit[own], grid.device).mT
        is_real = (batch.owner == UNLABELLED).flatten(1).any(1)[:, None, None]
        return self.grid_losses(grid, view, target, mapped[..., :2] / mapped[..., 2:], ~is_real)

    def grid_losses(
        self, grid: Tensor, view: Tensor, target: Tensor, true_xy: Tensor, is_whole: Tensor | bool
    ) -> dict[str, Tensor]:
        """Eq. 5 to 14, for targets whose keypoints lie at the pixels `true_xy`, (N, K, 2).

        Only a view whose labels are whole, (B, 1, 1), teaches its other cells as background.
        """
        params, last_xy = self.params, (grid.shape[2] - 1, grid.shape[1] - 1)
        steps = [xy for xy in STEPS if abs(xy[0]) + abs(xy[1]) <= params.neighbourhood // 4]
        edge_xy, steps_xy = (on_device(xy, grid.device, torch.int64) for xy in (last_xy, steps))
        in_cells_xy = (true_xy + 0.5) / self.neck.stride
        centre_xy = in_cells_xy.mean(1).floor().long().clamp(min=0).minimum(edge_xy)
        # Cells beyond the edge stay, with no weight, so that no step waits to count them.
        around_xy = (centre_xy[:, None] + steps_xy).flatten(0, 1)
        cell_xy = around_xy.clamp(min=0).minimum(edge_xy)
        is_inside = (cell_xy == around_xy).all(1)
        placed = torch.arange(len(cell_xy), device=grid.device) // len(steps)
        supervised = view[placed], cell_xy[:, 1], cell_xy[:, 0]

        is_centre = torch.zeros_like(grid[..., 0])
        is_centre[view, centre_xy[:, 1], centre_xy[:, 0]] = 1
        weight = torch.full_like(is_centre, params.background_weight) * is_whole
        weight[supervised] = 0
        weight = weight.maximum(is_centre)
        presence = functional.binary_cross_entropy_with_logits(
            grid[..., 0], is_centre, weight, reduction="sum"
        )
        terms = {"objectness": presence / weight.sum()}
        if len(placed) == 0:
            return terms

        def mean(per_cell: Tensor) -> Tensor:
            return (per_cell.reshape(len(placed), -1).mean(1) * is_inside).sum() / is_inside.sum()

        def smooth(given: Tensor, wanted: Tensor) -> Tensor:
            return mean(functional.smooth_l1_loss(given, wanted, reduction="none"))

        _, sample, keypoints, classes = _parts(grid[supervised])
        true_offsets = in_cells_xy[placed] - cell_xy[:, None] - 0.5
        distance_px = self.neck.stride * (keypoints[..., :2] - true_offsets).norm(dim=2)
        rms_px = distance_px.square().mean(1).sqrt()
        return terms | {
            # Summed over x and y.
            "offset": params.offset_weight * 2 * smooth(keypoints[..., :2], true_offsets),
            "class": mean(functional.cross_entropy(classes, target[placed], reduction="none")),
            "keypoint_confidence": params.keypoint_confidence_weight
            * smooth(keypoints[..., 2].sigmoid(), confidence_target(distance_px)),
            "sample_confidence": params.sample_confidence_weight
            * smooth(sample.sigmoid(), confidence_target(rms_px)),
        }


def _parts(cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(N, 2 + 3K + C) to objectness, sample confidence, (N, K, 3) keypoints and class logits."""
    keypoints = cells[:, 2 : 2 + 3 * K].reshape(-1, K, 3)
    return cells[:, 0], cells[:, 1], keypoints, cells[:, 2 + 3 * K :]
