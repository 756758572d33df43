"""A batch's aligned answers as a labelled set, for a person to correct."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline_core.apps.listing import PhotoResult
from pipeline_core.console import say
from pipeline_core.errors import FormatError
from pipeline_core.files import read_json, write_json
from pipeline_core.targets.labelled import TRUTH, box_of
from pipeline_core.targets.target import Target


class Labels:
    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets
        self._photos: list[dict[str, Any]] = []

    def add(self, result: PhotoResult) -> None:
        """Only whole photos, and none with no answer: a miss must not be learnt as background."""
        if result.frame is not None or result.window:
            return
        doubted = sorted({one.target for one in result.alignments if one.verdict != "aligned"})
        self._photos += [
            {
                # In full, so that the file can be moved.
                "file": str(result.path.absolute()),
                "target": found.target,
                "corners": found.corners.round(2).tolist(),
                "labels": "model-labelled",
            }
            | ({"also": doubted} if doubted else {})
            for found in result.alignments
            if found.verdict == "aligned"
        ]

    def write(self, folder: Path) -> None:
        path = folder / TRUTH
        if path.exists() and not _is_as_written(path):
            say(f"Kept {path}, which has been edited. Move it away to get a new one.")
        elif self._photos or path.exists():
            boxes = [
                {"name": t.name, "corners": box_of(t).round(3).tolist()} for t in self._targets
            ]
            content = {"targets": boxes, "photos": self._photos}
            write_json(path, content | {"checksum": _checksum(content)})


def _is_as_written(path: Path) -> bool:
    try:
        content = read_json(path)
    except FormatError:
        return False
    return isinstance(content, dict) and content.pop("checksum", None) == _checksum(content)


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
