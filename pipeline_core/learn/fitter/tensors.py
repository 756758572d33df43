"""Plane geometry and chance, in batches and on the device. Nothing here waits for the host."""

import math

import torch
from torch import Tensor
from torch.nn import functional


class Dice:
    """Each throw is (count,). It draws on torch's own generator, which `fit` seeds at each step."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty(self.count, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def chance(self, odds: float) -> Tensor:
        return self.uniform() < odds

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, device=self.device)

    def index(self, size: int) -> Tensor:
        return torch.randint(size, (self.count,), device=self.device)


def each(values: Tensor) -> Tensor:
    """A value, or a colour, for each picture of a batch."""
    return values.view(len(values), -1, 1, 1)


def affine(xx: Tensor, xy: Tensor, x: Tensor, yx: Tensor, yy: Tensor, y: Tensor) -> Tensor:
    zero = torch.zeros_like(xx)
    return torch.stack([xx, xy, x, yx, yy, y, zero, zero, zero + 1], 1).view(-1, 3, 3)


def stretches(x: Tensor, y: Tensor) -> Tensor:
    return torch.diag_embed(torch.stack([x, y, torch.ones_like(x)], 1))


def turns(angle: Tensor) -> Tensor:
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    return affine(cos, -sin, zero, sin, cos, zero)


def inverted(matrices: Tensor) -> Tensor:
    first, second = matrices.roll(-1, -2), matrices.roll(-2, -2)
    cofactors = torch.linalg.cross(first, second)
    determinant = (cofactors[..., :1, :] * matrices[..., :1, :]).sum(-1, keepdim=True)
    return cofactors.mT / determinant


def mapped(matrices: Tensor, points_xy: Tensor) -> Tensor:
    """(N, 3, 3) and (2, H, W) give (N, 2, H, W). What is behind the camera goes far off."""
    columns = matrices[..., None, None].unbind(2)
    points = torch.addcmul(columns[2], columns[0], points_xy[0]).addcmul(columns[1], points_xy[1])
    return points[:, :2] / points[:, 2:].clamp(min=0.02)


def sampled(pictures: Tensor, points_xy: Tensor, span: float) -> Tensor:
    """Each picture is `span` wide, round the origin, and empty beyond that."""
    grid = (points_xy * (2 / span)).permute(0, 2, 3, 1)
    return functional.grid_sample(pictures, grid, align_corners=False)


def cut_out(frames: Tensor, which: Tensor, points_xy: Tensor) -> Tensor:
    """Any number of views, each of the frame `which`, with its border repeated."""
    count, channels, height, width = frames.shape
    x = points_xy[:, 0].clamp(0, width - 1)
    y = points_xy[:, 1].clamp(0, height - 1) + height * which[:, None, None]
    grid = torch.stack([x * (2 / (width - 1)) - 1, y * (2 / (count * height - 1)) - 1], 3)
    tall = frames.transpose(0, 1).reshape(1, channels, count * height, width)
    views = functional.grid_sample(tall, grid.flatten(0, 1)[None], "bilinear", "border", True)
    return views.view(channels, *x.shape).transpose(0, 1)


def from_evened(weights: Tensor, points_xy: Tensor) -> Tensor:
    """From the frame in which the weighted points are centred and have a deviation of 1."""
    weights = weights.flatten(2) + 1e-5
    weights, points_xy = weights / weights.sum(2, keepdim=True), points_xy.flatten(2)
    centre_xy = (weights * points_xy).sum(2)
    centred_xy = points_xy - centre_xy[..., None]
    xx, xy, _, yy = ((weights * centred_xy) @ centred_xy.mT).flatten(1).unbind(1)
    tall = (yy + 0.05).sqrt()
    wide = (xx - (xy / tall).square()).clamp(min=0.05).sqrt()
    return affine(wide, xy / tall, centre_xy[:, 0], torch.zeros_like(xx), tall, centre_xy[:, 1])


def pixel_xy(height: int, width: int, device: torch.device) -> Tensor:
    rows, columns = (torch.arange(size, device=device).float() for size in (height, width))
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))
