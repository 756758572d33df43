"""An exported network, run by ONNX Runtime."""

import os

from pipeline_core.geometry.plane import Array

# It reads this as it is imported, and would otherwise report its use. The host's own setting stays.
_is_set = "ORT_DISABLE_TELEMETRY" in os.environ
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime  # noqa: E402

if not _is_set:
    del os.environ["ORT_DISABLE_TELEMETRY"]

# The first comes with onnxruntime-gpu.
PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")
IS_ON_GPU = PROVIDERS[0] in onnxruntime.get_available_providers()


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
