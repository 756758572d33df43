"""A shared backbone, and a heatmap head for each shape."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.learn.common.backbones import Backbone, Neck
from pipeline_core.learn.common.devices import mixed_precision
from pipeline_core.learn.common.weights import load_tensors, stored_conditions
from pipeline_core.params import KeypointsStage1
from pipeline_core.targets.template import TEMPLATE_SIDE

# Each cell of the neck gives 2x2 heatmap pixels, so that a thin stroke spans several.
UPSAMPLING = 2


class KeypointNet(nn.Module):
    def __init__(self, params: KeypointsStage1, shapes: int) -> None:
        super().__init__()
        self.params = params
        self.backbone = Backbone(params.backbone, strides=(4, 8, 16))
        self.neck = Neck(self.backbone.channels, params.width)
        outputs = params.keypoints * UPSAMPLING**2
        self.head_per_target = nn.Parameter(0.02 * torch.randn(shapes, outputs, params.width))

    @classmethod
    def load(cls, folder: Path, shapes: int) -> "KeypointNet":
        params = KeypointsStage1.model_validate(stored_conditions(folder)["keypoints_stage1"])
        network = cls(params, shapes)
        network.load_state_dict(load_tensors(folder))
        return network

    def heatmaps(self, images: Tensor, shape: Tensor) -> Tensor:
        """uint8 (B, S, S) and each one's shape index, to (B, K, S/2, S/2) that each sum to 1."""
        rgb = (images.float() / 255)[..., None].expand(-1, -1, -1, 3).permute(0, 3, 1, 2)
        with mixed_precision(images.device):
            features = self.neck(self.backbone(rgb))
        logits = self.head_per_target.index_select(0, shape) @ features.float().flatten(2)
        logits = functional.pixel_shuffle(logits.unflatten(2, features.shape[2:]), UPSAMPLING)
        return logits.flatten(2).softmax(2).view_as(logits)

    def forward(self, images: Tensor, shape: Tensor) -> Tensor:
        """Keypoints, (B, K, 2), in the pixels of the image at the template's size."""
        mean_xy, _ = moments(self.heatmaps(images, shape))
        return (mean_xy + 1) * TEMPLATE_SIDE / 2 - 0.5


def moments(heatmaps: Tensor) -> tuple[Tensor, Tensor]:
    """Each heatmap's mean, (B, K, 2), and variance, (B, K). The image's edges are at -1 and 1."""
    side = heatmaps.shape[-1]
    centres = (2 * torch.arange(side, device=heatmaps.device) + 1) / side - 1
    marginals = torch.stack([heatmaps.sum(2), heatmaps.sum(3)], dim=2)
    mean_xy = marginals @ centres
    return mean_xy, (marginals * (centres - mean_xy[..., None]) ** 2).sum((2, 3))
