"""A registered bundle as `mlflow.pyfunc.load_model` gives it."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline_core.apps.aligner import Aligner


class ServedAligner:
    def __init__(self, folder: str) -> None:
        self.aligner = Aligner.load(folder)

    def predict(self, model_input: Any, params: Any = None) -> list[list[dict[str, Any]]]:
        """Results for each photo: a path or an RGB array, alone, in a list or in a column."""
        if hasattr(model_input, "iloc"):
            model_input = model_input.iloc[:, 0].tolist()
        is_one_array = isinstance(model_input, np.ndarray) and model_input.ndim == 3
        photos = (
            [model_input] if is_one_array or isinstance(model_input, str | Path) else model_input
        )
        return [[found.to_json() for found in self.aligner.align(photo)] for photo in photos]


def _load_pyfunc(data_path: str) -> ServedAligner:
    return ServedAligner(data_path)
