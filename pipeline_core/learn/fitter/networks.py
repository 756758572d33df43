"""Two small U-Nets that know no design in particular.

The spotter finds any marking in a frame and fills in its wear. The fitter is given a drawing and
the photo rectified by a guess. It corrects the guess, and says whether this is that design.
"""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.engine.shape.crops import BOX_PX, CROP_PX
from pipeline_core.learn.common.devices import mixed_precision

CELLS = CROP_PX // 4
# Keeps the terms that a drawing leaves open, such as a thin stroke's perspective, where they are.
DAMPING = 2e-5


class Spots(NamedTuple):
    # (B, 6, H/8, W/8). The logit of a marking's centre, its offset in cells, the log of its
    # deviation in x and in y, and their correlation.
    cells: Tensor
    # (B, 1, H, W): the logit of a marking's paint, as it was laid.
    paint: Tensor


class Fitting(NamedTuple):
    # (B, 3, 3): where the drawing's box, from -0.5 to 0.5, should be moved.
    correction: Tensor
    # (B, 3): logits of "it is this marking" and "to this very design", and the log of the error
    # that the correction leaves, as a share of the box.
    verdict: Tensor
    # (B, 2, 96, 96): logits of the marking's paint as it was laid, and of what is left of it.
    paint: Tensor
    # (B, 2, 24, 24) each, in boxes: where each point of the drawing lies, and how surely.
    flow: Tensor
    log_spread: Tensor


def _in_bfloat16(device: torch.device) -> AbstractContextManager[Any]:
    """These dense kernels also train faster so on a CPU that has the instructions."""
    if device.type == "cpu" and torch.is_grad_enabled() and torch.cpu._is_avx512_bf16_supported():
        return torch.autocast("cpu", torch.bfloat16)
    return mixed_precision(device)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    # Dense kernels: at this size they run faster than depthwise ones, on a GPU and in ONNX Runtime.
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(width, width), _conv(width, width)[:2])

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(features + self.body(features))


class _Up(nn.Module):
    def __init__(self, deep: int, skipped: int, outputs: int) -> None:
        super().__init__()
        self.narrow, self.mix = nn.Conv2d(deep, skipped, 1, bias=False), _conv(skipped, outputs)

    def forward(self, deep: Tensor, skipped: Tensor) -> Tensor:
        return self.mix(functional.interpolate(self.narrow(deep), scale_factor=2.0) + skipped)


class Spotter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to4 = nn.Sequential(_conv(3, 16, 2), _conv(16, 32, 2))
        self.to8 = nn.Sequential(_conv(32, 48, 2), _conv(48, 48))
        self.to16 = nn.Sequential(_conv(48, 64, 2), _Residual(64))
        self.to32 = nn.Sequential(_conv(64, 96, 2), _Residual(96), _Residual(96))
        self.up16, self.up8, self.up4 = _Up(96, 64, 64), _Up(64, 48, 48), _Up(48, 32, 16)
        self.cells, self.paint = nn.Conv2d(48, 6, 1), nn.Conv2d(16, 16, 1)
        self.cells.bias = nn.Parameter(torch.tensor([-5, 0, 0, 2.5, 2.5, 0]))
        self.paint.bias = nn.Parameter(torch.full((16,), -4.0))

    def forward(self, frames: Tensor) -> Spots:
        """(B, 3, H, W), from 0 to 1."""
        with _in_bfloat16(frames.device):
            # In logs, an edge is the same in sun and in shade.
            at4 = self.to4((frames + 0.04).log() + 1)
            at8 = self.to8(at4)
            at16 = self.to16(at8)
            at8 = self.up8(self.up16(self.to32(at16), at16), at8)
            paint = functional.pixel_shuffle(self.paint(self.up4(at8, at4)), 4)
        return Spots(self.cells(at8.float()), paint.float())


class Fitter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to4 = nn.Sequential(_conv(4, 16, 2), _conv(16, 32, 2), _conv(32, 32))
        self.to8 = nn.Sequential(_conv(32, 64, 2), _Residual(64))
        self.to16 = nn.Sequential(_conv(64, 96, 2), _Residual(96), _Residual(96))
        # A kernel as large as its input is a linear layer that Muon trains as it does the rest.
        self.whole = nn.Sequential(
            _conv(96, 128, 2), nn.Conv2d(128, 256, 3, bias=False), nn.BatchNorm2d(256), nn.ReLU()
        )
        self.verdict = nn.Sequential(
            nn.Conv2d(256, 128, 1), nn.ReLU(), nn.Flatten(), nn.Linear(128, 3)
        )
        self.context = nn.Sequential(nn.Conv2d(256, 16 * 36, 1), nn.PixelShuffle(6))
        self.up8, self.up4 = _Up(96 + 16, 64, 48), _Up(48, 32, 32)
        self.flow, self.paint = nn.Conv2d(32, 4, 1), nn.Conv2d(64, 2 * 16, 1)

    def forward(self, crops: Tensor, drawings: Tensor) -> Fitting:
        """(B, 3, 96, 96) and (B, 1, 96, 96), from 0 to 1."""
        centred = crops - crops.mean((2, 3), keepdim=True)
        crops = centred * (centred.square().mean((1, 2, 3), keepdim=True) + 1e-4).rsqrt()
        with _in_bfloat16(crops.device):
            skipped = self.to4(torch.cat([crops, 2 * drawings - 0.5], 1))
            at8 = self.to8(skipped)
            at16 = self.to16(at8)
            whole = self.whole(at16)
            at4 = self.up4(self.up8(torch.cat([at16, self.context(whole)], 1), at8), skipped)
            paint = functional.pixel_shuffle(self.paint(torch.cat([at4, skipped], 1)), 4)
        flow, log_spread = self.flow(at4.float()).split(2, 1)
        flow, log_spread = 0.1 * flow, 3.5 * torch.tanh(log_spread / 3.5) - 3.5
        weights = near_ink(drawings) * (-2 * log_spread).exp()
        verdict = self.verdict(whole.float())
        return Fitting(_homography(flow, weights), verdict, paint.float(), flow, log_spread)


class ShapeNetworks(nn.Module):
    """They train together, so that the fitter learns to refuse what the spotter takes for paint."""

    def __init__(self) -> None:
        super().__init__()
        self.spotter, self.fitter = Spotter(), Fitter()


def square_xy(side: int, span: float, device: torch.device) -> Tensor:
    """(2, side, side): the pixel centres of a square that is `span` wide, round the origin."""
    axis = ((torch.arange(side, device=device) + 0.5) / side - 0.5) * span
    return torch.stack([axis[None].expand(side, side), axis[:, None].expand(side, side)])


def near_ink(drawings: Tensor) -> Tensor:
    return (functional.avg_pool2d(drawings, 6, 4, 1) > 0.05).float()


def _homography(flow: Tensor, weights: Tensor) -> Tensor:
    """The one that moves the cells as the flow says: weighted least squares."""
    x, y = square_xy(CELLS, CROP_PX / BOX_PX, flow.device).flatten(1)
    dx, dy = flow.flatten(2).unbind(1)
    zero = torch.zeros_like(dx)
    x, y, one = x + zero, y + zero, zero + 1
    across = torch.stack([x, y, one, zero, zero, zero, -x * (x + dx), -y * (x + dx), dx], 2)
    down = torch.stack([zero, zero, zero, x, y, one, -x * (y + dy), -y * (y + dy), dy], 2)
    rows, weights = torch.cat([across, down], 1), weights.flatten(1)
    weights = weights / (weights.sum(1, keepdim=True) + 1e-6)
    system = (rows[..., :8] * weights[..., None]).transpose(1, 2) @ rows
    eye = torch.eye(9, device=flow.device)
    system = system + DAMPING * eye[:8]
    for pivot in range(8):  # Gauss-Jordan, since ONNX has no solver.
        row = system[:, pivot : pivot + 1]
        column = system[:, :, pivot : pivot + 1] - eye[:8, pivot : pivot + 1]
        system = system - column * row / row[:, :, pivot : pivot + 1]
    terms = system[:, :, 8].clamp(-0.7, 0.7)
    return (terms @ eye[:8]).view(-1, 3, 3) + eye[:3, :3]
