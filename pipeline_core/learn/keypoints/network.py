"""A shared backbone, and a heatmap head for each shape."""

from pathlib import Path

import torch
from torch import Tensor, nn

from pipeline_core.learn.common.backbones import Backbone
from pipeline_core.learn.common.devices import mixed_precision
from pipeline_core.learn.common.weights import load_tensors, stored_conditions
from pipeline_core.learn.keypoints.heads import HEADS
from pipeline_core.store.params import KeypointsStage1
from pipeline_core.targets.template import TEMPLATE_SIDE


class KeypointNet(nn.Module):
    def __init__(self, params: KeypointsStage1, shapes: int) -> None:
        super().__init__()
        self.params = params
        heads = HEADS[params.head]
        self.backbone = Backbone(params.backbone, heads.strides)
        self.heads = heads(params, self.backbone.channels, shapes)

    @classmethod
    def load(cls, folder: Path, shapes: int) -> "KeypointNet":
        params = KeypointsStage1.model_validate(stored_conditions(folder)["keypoints_stage1"])
        network = cls(params, shapes)
        network.load_state_dict(load_tensors(folder))
        return network

    def heatmaps(self, images: Tensor, shape: Tensor) -> Tensor:
        """Grey levels, (B, S, S), and their shapes' indices, to (B, K, H, W) before the softmax."""
        rgb = (images.float() / 255)[:, None]
        with mixed_precision(images.device):
            features = self.backbone(rgb)
        logits: Tensor = self.heads(features, shape)
        return logits.sigmoid() if self.params.objective == "printed" else logits

    def forward(self, images: Tensor, shape: Tensor) -> Tensor:
        """Keypoints, (B, K, 2), in the pixels of the image at the template's size."""
        mean_xy, _ = moments(spatial_softmax(self.heatmaps(images, shape)))
        return (mean_xy + 1) * TEMPLATE_SIDE / 2 - 0.5


def spatial_softmax(heatmaps: Tensor) -> Tensor:
    return heatmaps.flatten(2).softmax(2).view_as(heatmaps)


def moments(heatmaps: Tensor) -> tuple[Tensor, Tensor]:
    """Each heatmap's mean, (B, K, 2), and variance, (B, K). The image's edges are at -1 and 1."""
    side = heatmaps.shape[-1]
    centres = (2 * torch.arange(side, device=heatmaps.device) + 1) / side - 1
    marginals = torch.stack([heatmaps.sum(2), heatmaps.sum(3)], dim=2)
    mean_xy = marginals @ centres
    return mean_xy, (marginals * (centres - mean_xy[..., None]) ** 2).sum((2, 3))
