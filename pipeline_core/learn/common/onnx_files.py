"""Export to ONNX. A file is kept only if it gives torch's answers."""

import io
import logging
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from onnx import load_from_string
from onnxruntime import quantization
from torch import nn

from pipeline_core.engine.runtime import Network
from pipeline_core.errors import TrainingError
from pipeline_core.geometry.plane import Array


def export(
    network: nn.Module,
    inputs: Mapping[str, Array],
    outputs: Sequence[str],
    free_axes: dict[str, list[int]],
) -> bytes:
    stream = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            tuple(map(torch.tensor, inputs.values())),
            stream,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=free_axes,
            dynamo=False,  # Tracing is several times faster, and the check guards its result.
        )
    return stream.getvalue()


def export_checked(
    network: nn.Module, path: Path, inputs: Mapping[str, Array], most: float
) -> float:
    """For a network with inputs of one size and one output. Returns the largest difference."""
    path.write_bytes(onnx := export(network, inputs, ["output"], {}))
    difference = in_torch(network, *inputs.values())[0] - Network(onnx)(*inputs.values())[0]
    return checked(path.stem, float(np.abs(difference).max()), most)


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Sequence[Mapping[str, Array]]) -> None:
        self._waiting = iter(feeds)

    def get_next(self) -> Mapping[str, Array] | None:
        return next(self._waiting, None)


def quantised(
    onnx: bytes, feeds: Sequence[Mapping[str, Array]], prefixes: tuple[str, ...] = ("",)
) -> bytes:
    """The nodes whose names start so in 8 bits, with the ranges that `feeds` reach."""
    names = (node.name for node in load_from_string(onnx).graph.node)
    logging.disable(logging.WARNING)  # It advises on steps that these networks do not need.
    try:
        with tempfile.TemporaryDirectory() as folder:
            (whole := Path(folder, "whole.onnx")).write_bytes(onnx)
            quantization.quantize_static(
                whole,
                small := Path(folder, "small.onnx"),
                _Reader(feeds),
                op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
                nodes_to_exclude=[name for name in names if not name.startswith(prefixes)],
                per_channel=True,
                # Weights of 7 bits, whose products cannot overflow on a CPU without VNNI.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
            )
            return small.read_bytes()
    finally:
        logging.disable(logging.NOTSET)


@torch.no_grad()
def in_torch(network: nn.Module, *inputs: Array) -> list[Array]:
    device = next(network.parameters()).device
    outputs = network(*(torch.tensor(array, device=device) for array in inputs))
    return [t.cpu().numpy() for t in (outputs if isinstance(outputs, tuple) else [outputs])]


def checked(name: str, difference: float, most: float) -> float:
    if not difference <= most:
        raise TrainingError(
            f"{name}.onnx does not give torch's answers (off by {difference:.3g}). "
            "Install the versions in constraints.txt, or choose another backbone."
        )
    return difference
