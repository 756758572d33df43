"""A small convolutional network, shaped for ONNX Runtime on one core."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.learn.common.devices import mixed_precision
from pipeline_core.store.model import Calibration

DEPTH = 64


class _Norm(nn.BatchNorm2d):
    is_frozen = False

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.is_frozen)


def _convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Sequential:
    """Padded so that each output lies at the centre of its block of pixels."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, (side - stride) // 2, bias=False),
        _Norm(outputs),
    )


class _Residual(nn.Module):
    def __init__(self, width: int, hidden: int, side: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(width, width, side, padding=side // 2, groups=width, bias=False),
            _convolution(width, hidden, 1),
            nn.ReLU(inplace=True),
            _convolution(hidden, width, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.body(features))


class _Trunk(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            *(_convolution(4, 32, 6, 4), nn.ReLU(inplace=True)),
            *(_convolution(32, 32, 3), nn.ReLU(inplace=True)),
            *(_convolution(32, 64, 4, 2), nn.ReLU(inplace=True)),
            _Residual(64, 128, 3),
        )
        self.context = nn.Sequential(
            *(_convolution(64, 128, 2, 2), nn.ReLU(inplace=True)),
            *(_Residual(128, 256, side) for side in (3, 5, 3, 5, 3, 3)),
        )

    def train_stem(self, is_trained: bool) -> None:
        """Its maps are the largest, so a step without its gradients takes half the time."""
        self.stem.requires_grad_(is_trained).train(is_trained)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """At strides 8 and 16."""
        fine = self.stem(images)
        return fine, self.context(fine)


class Encoder(nn.Module):
    """Photos and references go through the same weights, and a fourth channel tells them apart:
    it is 0 in a photo, and in a reference 0.5 off the target and 1 on it."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = _Trunk()
        self.fine, self.coarse = _convolution(64, 96, 1), _convolution(128, 96, 1)
        self.blend = _Residual(96, 192, 3)
        # Channels come in sixteens, which is what ONNX Runtime is fast at.
        self.head = nn.Conv2d(96, DEPTH + 16, 1)
        self.log_sharpness = nn.Parameter(torch.tensor(2.7))
        # The similarity that an anchor must beat for a cell to be on any target.
        self.nothing = nn.Parameter(torch.tensor(0.5))

    def calibrating(self, calibration: Calibration) -> Calibration:
        """With this network's own two numbers."""
        sharpness, nothing = self.log_sharpness.exp().item(), self.nothing.item()
        return replace(calibration, sharpness=sharpness, nothing=nothing)

    def freeze_statistics(self) -> None:
        """A few small batches of a few targets would only spoil what pretraining measured."""
        for module in self.modules():
            if isinstance(module, _Norm):
                module.is_frozen = True
                module.eval()

    def cells(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 4, H, W) to unit descriptors, (B, H/8, W/8, 64), and for each cell the logit that
        it can be told from all others."""
        with mixed_precision(images.device):
            fine, coarse = self.backbone(images.contiguous(memory_format=torch.channels_last))
            coarse = functional.interpolate(self.coarse(coarse), scale_factor=2.0)
            features = self.blend(functional.relu(self.fine(fine) + coarse))
        cells = self.head(features.float()).permute(0, 2, 3, 1)
        return functional.normalize(cells[..., :DEPTH], dim=3), cells[..., DEPTH]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The same for one uint8 picture, (H, W, 4), whose sides divide by 16."""
        descriptors, distinctness = self.cells(image.permute(2, 0, 1)[None].float() / 255)
        return descriptors[0], distinctness[0]
