"""The small networks that judge a photo target, as the JSON file in which they ship."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline_core.files import read_json, write_bytes
from pipeline_core.geometry.plane import Array

VERDICT = "verdict.json"


@dataclass(frozen=True, eq=False)
class Perceptron:
    """One hidden layer. The last row of each matrix is its bias."""

    hidden: Array
    out: Array

    def __call__(self, evidence: Array) -> Array:
        hidden = np.maximum(evidence @ self.hidden[:-1] + self.hidden[-1], 0)
        return hidden @ self.out[:-1] + self.out[-1]


@dataclass(frozen=True, eq=False)
class VerdictModel:
    # From the evidence on a whole fit, and from that on one spot where it differs.
    whole: Perceptron
    spot: Perceptron

    @classmethod
    def read(cls, folder: Path) -> "VerdictModel":
        stored = read_json(folder / VERDICT)
        return cls(*(Perceptron(*map(np.array, stored[name])) for name in ("whole", "spot")))

    def write(self, folder: Path) -> None:
        stored = {
            name: [layer.astype(float).round(5).tolist() for layer in (one.hidden, one.out)]
            for name, one in vars(self).items()
        }
        write_bytes(folder / VERDICT, json.dumps(stored, separators=(",", ":")).encode())
