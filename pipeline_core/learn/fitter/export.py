"""The spotter and the fitter as ONNX in 8 bits, with bytes in the order that each is fastest at."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline_core.engine.runtime import Network
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.onnx_files import checked, export, in_torch, quantised
from pipeline_core.learn.fitter.networks import ShapeNetworks
from pipeline_core.learn.fitter.objective import random_scenes, shown_to_the_fitter
from pipeline_core.learn.fitter.painting import Supply
from pipeline_core.store.model import FITTER, SPOTTER

TOLERANCE = 1e-3
FRAMES = 12
# The heads and the geometry after them need every bit.
TRUNK = ("/network/to", "/network/up", "/network/whole", "/network/context")


class _OnBytes(nn.Module):
    def __init__(self, network: nn.Module, outputs: int, axes: tuple[int, ...]) -> None:
        super().__init__()
        self.network, self.outputs, self.axes = network, outputs, axes

    def forward(self, *pictures: Tensor) -> tuple[Tensor, ...]:
        inputs = (picture.permute(self.axes).float() * (1 / 255) for picture in pictures)
        return tuple(self.network(*inputs)[: self.outputs])


@torch.no_grad()
def export_shape_networks(networks: ShapeNetworks, supply: Supply) -> dict[str, bytes]:
    """`supply` shows what their inputs are like."""
    torch.manual_seed(0)
    scenes = random_scenes(supply, FRAMES)
    frames, crops, drawings = (
        (255 * pictures).round().byte().numpy()
        for pictures in (
            scenes.rgba.permute(0, 2, 3, 1),
            *shown_to_the_fitter(networks.eval(), supply, scenes),
        )
    )
    spotter = _exported(
        _OnBytes(networks.spotter, 2, (0, 3, 1, 2)),
        SPOTTER,
        [{"frames": frame[None]} for frame in frames],
        {"frames": [1, 2], "cells": [2, 3], "paint": [2, 3]},
    )
    fitter = _exported(
        _OnBytes(networks.fitter, 3, (0, 1, 2, 3)),
        FITTER,
        [{"crops": crops, "drawings": drawings}],
        {name: [0] for name in ("crops", "drawings", "correction", "verdict", "paint")},
    )
    return {SPOTTER: spotter, FITTER: fitter}


def _exported(
    network: nn.Module, name: str, feeds: list[dict[str, Array]], free_axes: dict[str, list[int]]
) -> bytes:
    exact = export(network, feeds[0], [key for key in free_axes if key not in feeds[0]], free_axes)
    inputs = feeds[0].values()
    pairs = zip(in_torch(network, *inputs), Network(exact)(*inputs), strict=True)
    checked(name, max(float(np.abs(ours - theirs).mean()) for ours, theirs in pairs), TOLERANCE)
    return quantised(exact, feeds, TRUNK)
