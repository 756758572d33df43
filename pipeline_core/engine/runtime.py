"""An exported network, run by ONNX Runtime."""

import onnxruntime

from pipeline_core.geometry.plane import Array

# The first comes with onnxruntime-gpu.
PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


class Network:
    def __init__(self, onnx: bytes, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        # Idle threads that spin take the cores from OpenCV, which runs next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [name for name in PROVIDERS if name in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(onnx, options, providers)
        self._input_names = [argument.name for argument in self._session.get_inputs()]

    def __call__(self, *inputs: Array) -> list[Array]:
        return list(self._session.run(None, dict(zip(self._input_names, inputs, strict=True))))
