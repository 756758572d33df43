"""A target's captures: history/TARGET/TIME, each written once and never changed."""

import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pipeline_core.files import read_json, require_format, whole_folder, write_json
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import encode
from pipeline_core.media.typed_files import validate
from pipeline_core.targets.labelled import Quad

FORMAT = 1
RECORD, ORIGINAL, RECTIFIED = "capture.json", "original.jpg", "rectified.png"


class _Record(BaseModel):
    format: int
    time: str
    wh: tuple[int, int]
    corners: Quad


@dataclass(frozen=True)
class Capture:
    folder: Path
    time: str
    wh: tuple[int, int]
    corners: Quad

    @classmethod
    def read(cls, folder: Path) -> "Capture":
        content = read_json(folder / RECORD)
        if isinstance(content, dict) and isinstance(content.get("format"), int):
            require_format(folder, content["format"], FORMAT)
        record = validate(_Record, content, folder / RECORD)
        return cls(folder, record.time, record.wh, record.corners)

    @property
    def original(self) -> Path:
        return self.folder / ORIGINAL


def captures_of(history: Path, target: str) -> list[Capture]:
    """Oldest first."""
    return [
        Capture.read(path.parent) for path in sorted((history / target).glob(f"[!.]*/{RECORD}"))
    ]


def store_capture(
    history: Path, original: bytes, rectified: Array, described: dict[str, Any]
) -> Capture:
    """`described` is an alignment's JSON with the photo's `wh`. It is on the disk on return."""
    now = datetime.now(UTC)
    folder = history / described["target"] / f"{now:%Y%m%d-%H%M%S-%f}-{secrets.token_hex(3)}"
    with whole_folder(folder) as partial:
        (partial / ORIGINAL).write_bytes(original)
        (partial / RECTIFIED).write_bytes(encode(rectified))
        record = {"format": FORMAT, "time": now.isoformat(timespec="seconds")}
        write_json(partial / RECORD, record | described)
        _flush(*partial.iterdir(), partial)
    _flush(folder.parent, history)
    return Capture.read(folder)


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
