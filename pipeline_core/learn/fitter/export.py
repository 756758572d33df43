"""The spotter and the fitter as ONNX files that take pictures as they are decoded."""

import numpy as np
import onnx
from torch import Tensor, nn

from pipeline_core.engine.runtime import Network
from pipeline_core.engine.shape.crops import CROP_PX
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.onnx_files import checked, export, in_torch
from pipeline_core.learn.fitter.networks import ShapeNetworks
from pipeline_core.store.model import FITTER, SPOTTER

# Smaller tensors are constants of the geometry, and biases.
LEAST_HALVED = 1200
# Of the mean difference in a logit, which half precision causes.
TOLERANCE = 0.05


class _OnBytes(nn.Module):
    def __init__(self, network: nn.Module, outputs: int) -> None:
        super().__init__()
        self.network, self.outputs = network, outputs

    def forward(self, *pictures: Tensor) -> tuple[Tensor, ...]:
        inputs = (picture.permute(0, 3, 1, 2).float() / 255 for picture in pictures)
        return tuple(self.network(*inputs)[: self.outputs])


def export_shape_networks(networks: ShapeNetworks) -> dict[str, bytes]:
    noise = np.random.default_rng(0).integers(256, size=(2, CROP_PX, CROP_PX, 4), dtype=np.uint8)
    pictures, drawings = noise[..., :3].copy(), noise[..., 3:].copy()
    spotter = _exported(
        _OnBytes(networks.spotter, 2),
        SPOTTER,
        {"frames": pictures[:1]},
        {"frames": [1, 2], "cells": [2, 3], "paint": [2, 3]},
    )
    fitter = _exported(
        _OnBytes(networks.fitter, 3),
        FITTER,
        {"crops": pictures, "drawings": drawings},
        {name: [0] for name in ("crops", "drawings", "correction", "verdict", "paint")},
    )
    return {SPOTTER: spotter, FITTER: fitter}


def _exported(
    network: nn.Module, name: str, inputs: dict[str, Array], free_axes: dict[str, list[int]]
) -> bytes:
    outputs = [key for key in free_axes if key not in inputs]
    file = _in_halves(export(network, inputs, outputs, free_axes))
    pairs = zip(in_torch(network, *inputs.values()), Network(file)(*inputs.values()), strict=True)
    checked(name, max(float(np.abs(ours - theirs).mean()) for ours, theirs in pairs), TOLERANCE)
    return file


def _in_halves(file: bytes) -> bytes:
    """Halves the file. ONNX Runtime widens the kernels again when it opens it."""
    model = onnx.load_from_string(file)
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4 and np.prod(tensor.dims) >= LEAST_HALVED:
            name, half = tensor.name, onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}.half"))
            widen = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, widen)
    return model.SerializeToString()
