"""The paper's head: the cell that holds a target's centre names it and places 29 keypoints."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.engine.locate.cells import KEYPOINTS_XY
from pipeline_core.learn.common.backbones import Backbone
from pipeline_core.learn.common.devices import mixed_precision, on_device
from pipeline_core.learn.views.layout import Layout
from pipeline_core.store.params import HomoNav

K = len(KEYPOINTS_XY)
THRESHOLD_PX, ALPHA = 5.0, 1.0
REPORTED_CELLS = 12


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

    def losses(self, images: Tensor, layout: Layout) -> dict[str, Tensor]:
        grid = self.grid(images.contiguous(memory_format=torch.channels_last))
        own = np.flatnonzero(layout.present & (layout.owner == np.arange(len(layout.owner))))
        view, target = (
            on_device(n, grid.device, torch.int64) for n in (own // 4, layout.target[own])
        )
        mapped = self.keypoints_xy1 @ on_device(layout.frame_from_unit[own], grid.device).mT
        return self.grid_losses(grid, view, target, mapped[..., :2] / mapped[..., 2:])

    def grid_losses(
        self, grid: Tensor, view: Tensor, target: Tensor, true_xy: Tensor
    ) -> dict[str, Tensor]:
        """Eq. 5 to 14, for targets whose keypoints lie at the pixels `true_xy`, (N, K, 2)."""
        params, size_xy = self.params, view.new_tensor([grid.shape[2], grid.shape[1]])
        in_cells_xy = (true_xy + 0.5) / self.neck.stride
        centre_xy = in_cells_xy.mean(1).floor().long().clamp(min=0).minimum(size_xy - 1)
        steps = torch.cartesian_prod(*[view.new_tensor([0, -1, 1])] * 2)
        steps = steps[steps.abs().sum(1) <= params.neighbourhood // 4]
        around_xy = centre_xy[:, None] + steps
        placed, step = ((around_xy >= 0) & (around_xy < size_xy)).all(2).nonzero().T
        cell_xy = around_xy[placed, step]
        supervised = view[placed], cell_xy[:, 1], cell_xy[:, 0]

        is_centre = torch.zeros_like(grid[..., 0])
        is_centre[view, centre_xy[:, 1], centre_xy[:, 0]] = 1
        weight = torch.full_like(is_centre, params.background_weight)
        weight[supervised] = 0
        weight = weight.maximum(is_centre)
        presence = functional.binary_cross_entropy_with_logits(
            grid[..., 0], is_centre, weight, reduction="sum"
        )
        terms = {"objectness": presence / weight.sum()}
        if len(placed) == 0:
            return terms

        _, sample, keypoints, classes = _parts(grid[supervised])
        true_offsets = in_cells_xy[placed] - cell_xy[:, None] - 0.5
        distance_px = self.neck.stride * (keypoints[..., :2] - true_offsets).norm(dim=2)
        rms_px, smooth = distance_px.square().mean(1).sqrt(), functional.smooth_l1_loss
        return terms | {
            # Summed over x and y.
            "offset": params.offset_weight * 2 * smooth(keypoints[..., :2], true_offsets),
            "class": functional.cross_entropy(classes, target[placed]),
            "keypoint_confidence": params.keypoint_confidence_weight
            * smooth(keypoints[..., 2].sigmoid(), confidence_target(distance_px)),
            "sample_confidence": params.sample_confidence_weight
            * smooth(sample.sigmoid(), confidence_target(rms_px)),
        }


def _parts(cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(N, 2 + 3K + C) to objectness, sample confidence, (N, K, 3) keypoints and class logits."""
    keypoints = cells[:, 2 : 2 + 3 * K].reshape(-1, K, 3)
    return cells[:, 0], cells[:, 1], keypoints, cells[:, 2 + 3 * K :]
