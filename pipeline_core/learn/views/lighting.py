"""What time, light and a camera do to a view: wear, shade, blur, colour cast, glare and noise."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.devices import as_column, on_device

LUMA = np.array([0.299, 0.587, 0.114])


def print_look(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """A gain and a veil, (N, 3) each. Print under a sheen is far flatter than its reference."""
    contrast = 1.15 - 0.85 * rng.random((count, 1)) ** 1.3
    veil = rng.uniform(0, 0.7, (count, 1)) * (1.1 - contrast)
    return contrast * rng.uniform(0.88, 1.12, (count, 3)), veil * rng.uniform(0.8, 1.2, (count, 3))


def paint_look(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """The same for white or yellow paint."""
    colour = np.where(rng.random((count, 1)) < 0.15, [1, 0.8, 0.3], 1.0)
    return colour * rng.uniform(0.7, 1.1, (count, 1)), np.zeros((count, 3))


def smooth_noise(like: Tensor, cells: int, channels: int = 1) -> Tensor:
    """With a deviation of about 1, and about `cells` features across each picture."""
    field = 1.5 * torch.randn(len(like), channels, cells, cells, device=like.device)
    return functional.interpolate(field, like.shape[2:], mode="bilinear")


def worn(rng: np.random.Generator, paint: Tensor, chance: float) -> Tensor:
    """Paint, (B, 1, H, W), faded or bloomed, and in `chance` of the views gone in patches."""

    def uniform(low: float, high: float) -> Tensor:
        return as_column(rng.uniform(low, high, len(paint)), paint.device)

    patches = torch.lerp(smooth_noise(paint, 12), smooth_noise(paint, 28), uniform(0, 1))
    patches += uniform(0.1, 0.6) * smooth_noise(paint, 64)
    # Wear that is finer than a pixel shows as grey.
    kept = (0.5 + (patches - uniform(-1.6, 0.2)) / uniform(0.2, 2)).clamp_(0, 1)
    kept = torch.maximum(kept, uniform(0, 1) > chance)
    return (paint * (1 + uniform(0, 1) ** 3)).clamp(max=1) * kept * uniform(0.35, 1)


def shadowed(rng: np.random.Generator, images: Tensor, chance: Array) -> Tensor:
    """Hard shadows, over targets and ground alike."""
    count = len(images)
    depth = as_column(rng.uniform(0, 0.6, count) * (rng.random(count) < chance), images.device)
    return images * (1 - depth * (4 * smooth_noise(images, 7) - 1.5).clamp_(0, 1))


def defocused(rng: np.random.Generator, images: Tensor) -> Tensor:
    """Some views get a disc or a streak of blur, and some the halo of a phone's sharpening."""
    count, (y, x) = len(images), np.mgrid[-2:3, -2:3]
    kind, angle = rng.random((count, 1, 1)), rng.uniform(0, np.pi, (count, 1, 1))
    wide = np.where(kind < 0.45, rng.uniform(0.3, 1.25, (count, 1, 1)), 0.2)
    long = wide * np.where(kind < 0.12, rng.uniform(1, 3, (count, 1, 1)), 1)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kernels = np.exp(-((along / long) ** 2 + (across / wide) ** 2) / 2)
    kernels /= kernels.sum(axis=(1, 2), keepdims=True)
    kernels = np.where(
        (kind > 0.35) & (kind < 0.45), 2.0 * ((x == 0) & (y == 0)) - kernels, kernels
    )
    weights = on_device(kernels.repeat(3, axis=0)[:, None], images.device)
    padded = functional.pad(images.flatten(0, 1)[None], (2, 2, 2, 2), "replicate")
    return functional.conv2d(padded, weights, groups=3 * count).view(images.shape)


def relight(rng: np.random.Generator, images: Tensor) -> Tensor:
    """(B, 3, H, W), from 0 to 1."""
    count, device = len(images), images.device

    def smooth(field: Array) -> Tensor:
        return functional.interpolate(on_device(field, device), images.shape[2:], mode="bilinear")

    def now_and_then(chance: float) -> Array:
        return rng.random((count, 1, 1)) < chance

    saturation = rng.uniform(0.5, 1.4, (count, 1, 1)) * ~now_and_then(0.06)
    # Another sensor's grey weighs the colours otherwise.
    luma = np.where(now_and_then(0.4), rng.dirichlet(np.ones(3), (count, 1)), LUMA)
    exposure = rng.uniform(-0.4, 0.4, (count, 1, 1)) + now_and_then(0.15) * rng.uniform(
        -1.2, 0.5, (count, 1, 1)
    )
    cast = np.exp(rng.normal(0, 0.11, (count, 3, 1)) + exposure)
    mixing = cast * (saturation * np.eye(3) + (1 - saturation) * luma)
    images = (on_device(mixing, device) @ images.flatten(2)).view_as(images)

    shade = np.exp(rng.normal(0, 0.17, (count, 1, 4, 4)))
    glare = rng.normal(-0.25, 0.25, (count, 1, 5, 5)).clip(0) * rng.uniform(
        0, 1.2, (count, 1, 1, 1)
    )
    haze = rng.uniform(-0.08, 0.1, (count, 1, 1, 1)) * np.exp(exposure[..., None])
    images = torch.addcmul(smooth(glare + haze), images, smooth(shade)).clamp_(0, 1)
    # A blend with the square bends the tones as gamma does, at a fraction of its cost.
    images = torch.lerp(images, images * images, as_column(rng.uniform(-0.9, 0.7, count), device))
    noise = torch.randn(images.shape[1:], device=device)
    return images.addcmul_(noise, as_column(0.03 * rng.random(count) ** 3, device)).clamp_(0, 1)
