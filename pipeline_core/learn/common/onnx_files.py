"""Export to ONNX. A file is kept only if it gives torch's answers."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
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
