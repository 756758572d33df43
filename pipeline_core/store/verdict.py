"""The small networks that judge a photo target, as the JSON file in which they ship."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline_core.files import read_json, write_bytes
from pipeline_core.geometry.plane import Array

VERDICT = "verdict.json"


@dataclass(frozen=True, eq=False)
class Perceptron:
    """One hidden layer and one output. Each layer's last row is its bias."""

    hidden: Array
    out: Array
    # (2, terms): evidence beyond what it was fitted on counts as the most that it has seen.
    limits: Array

    def __call__(self, evidence: Array) -> Array:
        hidden = np.maximum(evidence.clip(*self.limits) @ self.hidden[:-1] + self.hidden[-1], 0)
        return hidden @ self.out[:-1] + self.out[-1]


# One for each question.
VerdictModel = Mapping[str, Perceptron]


def read_verdict(folder: Path) -> VerdictModel:
    stored = read_json(folder / VERDICT)
    return {name: Perceptron(*map(np.array, parts)) for name, parts in stored.items()}


def write_verdict(model: VerdictModel, folder: Path) -> None:
    stored = {
        name: [part.astype(float).round(5).tolist() for part in vars(one).values()]
        for name, one in model.items()
    }
    write_bytes(folder / VERDICT, json.dumps(stored, separators=(",", ":")).encode())
