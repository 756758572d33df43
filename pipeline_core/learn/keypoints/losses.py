"""The repaired self-supervised losses. Coordinates run from -1 to 1 across the image."""

import torch
from torch import Tensor
from torch.nn import functional

# The paper's five pixels of a 56-pixel heatmap.
REPULSION_SIGMA = 5 * 2 / 56


def transform(to_from_source: Tensor, points_xy: Tensor) -> Tensor:
    """(B, 2, 3) affine maps applied to (B, K, 2) points."""
    return points_xy @ to_from_source[..., :2].mT + to_from_source[:, None, :, 2]


def equivariance(view_xy: Tensor, template_xy: Tensor, view_from_template: Tensor) -> Tensor:
    """How far a view's keypoints are from where its transform sends the template's."""
    return _root((view_xy - transform(view_from_template, template_xy)).square().sum(2)).mean()


def peakiness(variance: Tensor) -> Tensor:
    return _root(variance).mean()


def mask_mass(heatmaps: Tensor, masks: Tensor) -> Tensor:
    """Minus the log of each heatmap's share that lies on the ink."""
    return -((heatmaps * masks).sum((2, 3)) + 1e-20).log().mean()


def mask_depth(points_xy: Tensor, depths: Tensor) -> Tensor:
    """Draws keypoints from the ink's edge into it."""
    depth = functional.grid_sample(
        depths, points_xy[:, None].clamp(-0.99, 0.99), align_corners=False
    )
    return 1 - depth.mean()


def spread(points_xy: Tensor) -> Tensor:
    """Minus the log determinant of the keypoints' covariance: keeps them off one line."""
    x, y = (points_xy - points_xy.mean(1, keepdim=True)).unbind(2)
    xx, yy, xy = (x * x).mean(1) + 1e-5, (y * y).mean(1) + 1e-5, (x * y).mean(1)
    return -(xx * yy - xy**2).log().mean()


def repulsion(points_xy: Tensor, sigma: float = REPULSION_SIGMA) -> Tensor:
    first, second = torch.triu_indices(
        points_xy.shape[1], points_xy.shape[1], 1, device=points_xy.device
    )
    squared = (points_xy[:, first] - points_xy[:, second]).square().sum(2)
    return (-squared / sigma**2).exp().mean()


def reprojection(view_xy: Tensor, template_xy: Tensor, templates: Tensor, views: Tensor) -> Tensor:
    """The squared difference between a view's mask and the template's, warped by the keypoints."""
    design = functional.pad(view_xy, (0, 1), value=1.0)
    normal = design.mT @ design + 1e-6 * torch.eye(3, device=design.device)
    # Plain `solve` waits for the device, to raise if the matrix is singular.
    template_from_view = torch.linalg.solve_ex(normal, design.mT @ template_xy).result.mT
    return functional.mse_loss(warp(templates, template_from_view), views)


def warp(pictures: Tensor, source_from_result: Tensor) -> Tensor:
    grid = functional.affine_grid(source_from_result, list(pictures.shape), align_corners=False)
    return functional.grid_sample(pictures, grid, align_corners=False)


def _root(squared: Tensor) -> Tensor:
    # The root's slope is infinite at zero.
    return (squared + 1e-8).sqrt()
