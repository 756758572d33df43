"""What every process that trains, schedules or logs needs before it imports its libraries."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from pipeline_core.errors import ProjectError

# Mostly to turn telemetry off. Whatever the user has set stays.
DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_CONFIGURE_LOGGING": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def prepare_for_training() -> None:
    for library in ("torch", "dvc", "prefect", "mlflow"):
        if find_spec(library) is None:
            raise ProjectError(
                f"This command needs {library}. Install Planemark with its [train] extra."
            )
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    from pipeline_core.media.limits import lift_pillows_limit

    lift_pillows_limit()


@contextmanager
def quick_imports() -> Iterator[None]:
    """The collector finds nothing among new modules, and searching them takes seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        # Or Triton, which torch imports, reports all its objects as leaked.
        atexit.register(gc.unfreeze)
