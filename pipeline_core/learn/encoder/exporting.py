"""The encoder as ONNX in 8 bits, which runs twice as fast and moves a descriptor by very little."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from pipeline_core.engine.locate.views import REFERENCE_GREY
from pipeline_core.engine.runtime import Network
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.onnx_files import checked, export, in_torch
from pipeline_core.learn.encoder.network import Encoder
from pipeline_core.media.images import resize
from pipeline_core.store.model import ENCODER

TOLERANCE = 2e-3
MOST_SCENES = 8


def export_encoder(network: Encoder, scenes: Sequence[Array]) -> tuple[bytes, float]:
    """`scenes` show what its inputs are like. Returns the ONNX, and what a descriptor loses in
    similarity to torch's, on average."""
    inputs = [marked for scene in scenes[:MOST_SCENES] for marked in _as_inputs(scene)]
    outputs = ["descriptors", "distinctness"]
    free_axes = {name: [0, 1] for name in ["image", *outputs]}
    exact = export(network, {"image": inputs[0]}, outputs, free_axes)
    expected = in_torch(network, inputs[1])[0]
    checked(ENCODER, float(np.abs(expected - Network(exact)(inputs[1])[0]).max()), TOLERANCE)
    onnx = _quantised(exact, inputs)
    return onnx, float(1 - (expected * Network(onnx)(inputs[1])[0]).sum(axis=2).mean())


def _as_inputs(scene: Array) -> list[Array]:
    """As a photo, as a reference, and its bright parts as a shape."""
    photo = np.pad(resize(scene, (256, 192)), ((0, 0), (0, 0), (0, 1)))
    reference = np.full((128, 160, 4), (*[REFERENCE_GREY] * 3, 128), np.uint8)
    reference[16:-16, 16:-16] = resize(photo, (128, 96))
    reference[16:-16, 16:-16, 3] = 255
    shape = np.where(reference[..., 1:2] > 160, 255, (0, 0, 0, 128)).astype(np.uint8)
    return [photo, reference, shape]


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Sequence[Array]) -> None:
        self._waiting = ({"image": image} for image in inputs)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._waiting, None)


def _quantised(onnx: bytes, inputs: Sequence[Array]) -> bytes:
    logging.disable(logging.WARNING)  # It advises on steps that this network does not need.
    try:
        with tempfile.TemporaryDirectory() as folder:
            (exact := Path(folder, "exact.onnx")).write_bytes(onnx)
            quantization.quantize_static(
                exact,
                small := Path(folder, "small.onnx"),
                _Reader(inputs),
                op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
                per_channel=True,
                # Weights of 7 bits, whose products cannot overflow on a CPU without VNNI.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
            )
            return small.read_bytes()
    finally:
        logging.disable(logging.NOTSET)
