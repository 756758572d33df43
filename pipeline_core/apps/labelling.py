"""A batch's aligned answers as a labelled set, for a person to correct."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline_core.apps.listing import Line
from pipeline_core.console import say
from pipeline_core.errors import FormatError
from pipeline_core.files import read_json, write_json
from pipeline_core.targets.labelled import TRUTH, box_of
from pipeline_core.targets.target import Target


def write_labels(results: Iterable[list[Line]], targets: Sequence[Target], folder: Path) -> None:
    if (path := folder / TRUTH).exists():
        say(f"Kept {path}, which has been edited. Move it away to get a new one.")
    elif photos := [label for lines in results for label in _labels(lines)]:
        boxes = [{"name": t.name, "corners": box_of(t).round(3).tolist()} for t in targets]
        content = {"targets": boxes, "photos": photos}
        write_json(path, content | {"checksum": _checksum(content)})


def discard_unedited(folder: Path) -> None:
    if _is_as_written(folder / TRUTH):
        (folder / TRUTH).unlink()


def _labels(lines: list[Line]) -> list[dict[str, Any]]:
    """Only whole photos, and none with no answer: a miss must not be learnt as background."""
    doubted = sorted({line["target"] for line in lines if line["verdict"] == "uncertain"})
    return [
        {
            # In full, so that the file can be moved.
            "file": str(Path(line["photo"]).absolute()),
            "target": line["target"],
            "corners": [[round(x, 2), round(y, 2)] for x, y in line["corners"]],
            "labels": "model-labelled",
        }
        | ({"also": doubted} if doubted else {})
        for line in lines
        if line["verdict"] == "aligned" and line.keys().isdisjoint({"frame", "window"})
    ]


def _is_as_written(path: Path) -> bool:
    try:
        content = read_json(path)
    except FormatError:
        return False
    return isinstance(content, dict) and content.pop("checksum", None) == _checksum(content)


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
