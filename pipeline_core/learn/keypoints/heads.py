"""From the backbone's features to heatmap logits, with weights of its own for each shape."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.learn.common.backbones import Neck
from pipeline_core.learn.common.devices import mixed_precision
from pipeline_core.store.params import KeypointsStage1


class LightHeads(nn.Module):
    """A shared neck, and one linear layer for each shape."""

    strides: Sequence[int] = (4, 8, 16)
    # Each cell of the neck gives 2x2 heatmap pixels, so that a thin stroke spans several.
    heatmap_stride = 2

    def __init__(self, params: KeypointsStage1, channels: Sequence[int], shapes: int) -> None:
        super().__init__()
        self.neck, self.dropout = Neck(channels, params.width), nn.Dropout(params.dropout)
        self.per_target = nn.Parameter(
            0.02 * torch.randn(shapes, 4 * params.keypoints, params.width)
        )

    def forward(self, features: Sequence[Tensor], shape: Tensor) -> Tensor:
        with mixed_precision(device := self.per_target.device):
            joined = self.dropout(self.neck(features))
        logits = self.per_target.index_select(0, _sent(shape, device)) @ joined.float().flatten(2)
        return functional.pixel_shuffle(logits.unflatten(2, joined.shape[2:]), 2)


class Table1Heads(nn.Module):
    """The paper's Table 1, in which `width` is 256."""

    strides: Sequence[int] = (16,)
    heatmap_stride = 4

    def __init__(self, params: KeypointsStage1, channels: Sequence[int], shapes: int) -> None:
        super().__init__()
        width, half = params.width, max(1, params.width // 2)

        def settle(count: int) -> list[nn.Module]:
            return [nn.BatchNorm2d(count), nn.ReLU(), nn.Dropout(params.dropout)]

        self.per_target = nn.ModuleList(
            nn.Sequential(
                *(nn.ConvTranspose2d(channels[0], width, 4, 2, 1), *settle(width)),
                *(nn.Conv2d(width, width, 3, 1, 1), *settle(width)),
                *(nn.ConvTranspose2d(width, half, 4, 2, 1), *settle(half)),
                nn.Conv2d(half, params.keypoints, 1),
            )
            for _ in range(shapes)
        )

    def forward(self, features: Sequence[Tensor], shape: Tensor) -> Tensor:
        """With `shape` on the host, counting each head's rows does not wait for the device."""
        device = features[0].device
        rows = [(shape == index).nonzero()[:, 0] for index in range(len(self.per_target))]
        logits = [
            head(features[0].float().index_select(0, _sent(own, device)))
            for head, own in zip(self.per_target, rows, strict=True)
        ]
        return torch.cat(logits).index_select(0, _sent(torch.cat(rows).argsort(), device))


def _sent(indices: Tensor, device: torch.device) -> Tensor:
    return indices.to(device, non_blocking=device.type == "cuda")


HEADS: dict[str, type[LightHeads | Table1Heads]] = {"light": LightHeads, "table1": Table1Heads}
