"""What time, light and a camera do to a view: wear, colour cast, shade, glare, gamma and noise."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.geometry.plane import Array

LUMA = np.array([0.299, 0.587, 0.114])


def print_look(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """A gain and a veil, (N, 3) each. Print under a sheen is far flatter than its reference."""
    contrast = rng.uniform(0.3, 1.1, (count, 1))
    veil = rng.uniform(0, 0.7, (count, 1)) * (1.1 - contrast)
    return contrast * rng.uniform(0.88, 1.12, (count, 3)), veil * rng.uniform(0.8, 1.2, (count, 3))


def paint_look(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """The same for white or yellow paint."""
    colour = np.where(rng.random((count, 1)) < 0.15, [1, 0.8, 0.3], 1.0)
    return colour * rng.uniform(0.7, 1.1, (count, 1)), np.zeros((count, 3))


def worn(rng: np.random.Generator, paint: Tensor, chance: float) -> Tensor:
    """Paint, (B, 1, H, W), faded or bloomed, and in `chance` of the views gone in patches."""
    count = len(paint)

    def uniform(low: float, high: float) -> Tensor:
        return paint.new_tensor(rng.uniform(low, high, (count, 1, 1, 1)))

    def noise(cells: int) -> Tensor:
        field = paint.new_tensor(rng.standard_normal((count, 1, cells, cells)))
        return 1.5 * functional.interpolate(field, paint.shape[2:], mode="bilinear")

    patches = torch.lerp(noise(12), noise(28), uniform(0, 1)) + uniform(0.1, 0.6) * noise(64)
    # Wear that is finer than a pixel shows as grey.
    kept = (0.5 + (patches - uniform(-1.6, -0.05)) / uniform(0.2, 2)).clamp_(0, 1)
    kept = torch.maximum(kept, uniform(0, 1) > chance)
    return (paint * (1 + uniform(0, 1) ** 3)).clamp(max=1) * kept * uniform(0.4, 1)


def outdoors(rng: np.random.Generator, images: Tensor) -> Tensor:
    """Hard shadows over paint and ground alike, and the blur of a shrunk or magnified view."""
    count = len(images)

    field = images.new_tensor(rng.standard_normal((count, 1, 8, 8)))
    depth = images.new_tensor(rng.uniform(-0.2, 0.5, (count, 1, 1, 1)).clip(0))
    shade = 1 - depth * (5 * functional.interpolate(field, 64, mode="bicubic") - 2).clamp_(0, 1)
    images = images * functional.interpolate(shade, images.shape[2:], mode="bilinear")
    softness = rng.uniform(-0.3, 1, count).clip(0).repeat(3)[:, None, None, None]
    kernels = images.new_tensor(softness / 9 + (1 - softness) * np.pad([[1]], 1))
    padded = functional.pad(images.flatten(0, 1)[None], (1, 1, 1, 1), "replicate")
    return functional.conv2d(padded, kernels, groups=3 * count).view(images.shape)


def relight(rng: np.random.Generator, images: Tensor) -> Tensor:
    """(B, 3, H, W), from 0 to 1."""
    count = len(images)

    def tensor(values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=images.device)

    def smooth(field: Array) -> Tensor:
        return functional.interpolate(tensor(field), images.shape[2:], mode="bilinear")

    saturation = rng.uniform(0.55, 1.35, (count, 1, 1)) * (rng.random((count, 1, 1)) > 0.03)
    cast = np.exp(rng.normal(0, 0.1, (count, 3, 1)) + rng.uniform(-0.35, 0.35, (count, 1, 1)))
    mixing = cast * (saturation * np.eye(3) + (1 - saturation) * LUMA)
    images = (tensor(mixing) @ images.flatten(2)).view_as(images)

    shade = np.exp(rng.normal(0, 0.15, (count, 1, 4, 4)))
    glare = (rng.normal(-0.25, 0.25, (count, 1, 5, 5))).clip(0) * rng.uniform(
        0, 1.2, (count, 1, 1, 1)
    )
    haze = rng.uniform(-0.08, 0.1, (count, 1, 1, 1))
    images = torch.addcmul(smooth(glare + haze), images, smooth(shade)).clamp_(0, 1)
    # A blend with the square bends the tones as gamma does, at a fraction of its cost.
    images = torch.lerp(images, images * images, tensor(rng.uniform(-0.7, 0.6, (count, 1, 1, 1))))
    noise = torch.randn(images.shape[1:], device=images.device)
    return images.addcmul_(noise, tensor(0.03 * rng.random((count, 1, 1, 1)) ** 2)).clamp_(0, 1)
