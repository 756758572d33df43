"""The paper's losses as printed, on heatmaps that have been through the sigmoid."""

import torch
from torch import Tensor

from pipeline_core.learn.keypoints import losses

EPSILON = 1e-6
SIGMA = 5.0


def equivariance(moved_heatmaps: Tensor, heatmaps: Tensor, source_from_moved: Tensor) -> Tensor:
    """Eq. 4. A warp samples by the inverse, so the heatmaps move as the image does."""
    return (moved_heatmaps - losses.warp(heatmaps, source_from_moved)).square().mean()


def mask(heatmaps: Tensor, masks: Tensor) -> Tensor:
    """Eq. 5."""
    return (heatmaps * (1 - masks)).mean()


def peakiness(heatmaps: Tensor) -> Tensor:
    """Eq. 6."""
    return -torch.log(heatmaps.amax((2, 3)) + EPSILON).mean()


def repulsion(points_xy: Tensor, side: int) -> Tensor:
    """Eq. 7, which has -1 and 1 at the centres of the heatmap's outer pixels."""
    return losses.repulsion(points_xy * side / (side - 1), SIGMA)
