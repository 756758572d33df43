"""A target's captures: history/TARGET/TIME, each written once."""

import os
import secrets
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, Field

from pipeline_core.errors import FormatError, PlanemarkError
from pipeline_core.files import read_json, require_format, whole_folder, write_json
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import encode
from pipeline_core.media.typed_files import validate
from pipeline_core.targets.labelled import Quad
from pipeline_core.targets.target import name_key

FORMAT = 1
RECORD, ORIGINAL, RECTIFIED = "capture.json", "original.jpg", "rectified.png"


class View(BaseModel):
    """The target's outline, in a picture of that size."""

    wh: tuple[int, int]
    corners: Quad


class _Record(View):
    format: int
    time: AwareDatetime
    framed: View | None = None
    original: Annotated[str, Field(pattern=r"^original\.\w+$")] = ORIGINAL
    forced: str | None = None


@dataclass(frozen=True)
class Capture:
    folder: Path
    time: str
    wh: tuple[int, int]
    corners: Quad
    original: Path
    # What was wrong with a picture that was captured anyway.
    forced: str | None
    # In the camera's stream, which may show less than its stills do.
    framed: View

    @classmethod
    def read(cls, folder: Path) -> "Capture":
        content = read_json(folder / RECORD)
        if isinstance(content, dict) and isinstance(content.get("format"), int):
            require_format(folder, content["format"], FORMAT)
        one = validate(_Record, content, folder / RECORD)
        if not (original := folder / one.original).is_file():
            raise FormatError(f"{original} is missing. Restore it, or remove its folder.")
        time = one.time.astimezone(UTC).isoformat()
        return cls(folder, time, one.wh, one.corners, original, one.forced, one.framed or one)


def read_history(history: Path, target: str) -> tuple[list[Capture], list[str]]:
    """The captures, oldest first, and what is wrong with those that cannot be read."""
    captures, faults = [], []
    for folder in _folders(history, target):
        try:
            captures.append(Capture.read(folder))
        except PlanemarkError as error:
            faults.append(str(error))
    return sorted(captures, key=lambda one: one.time), faults


def captures_of(history: Path, target: str) -> list[Capture]:
    """Those that can be read, oldest first."""
    return read_history(history, target)[0]


def capture_with(history: Path, target: str, original: bytes) -> Capture | None:
    """The capture that holds this very photo."""
    for capture in captures_of(history, target):
        if (
            capture.original.stat().st_size == len(original)
            and capture.original.read_bytes() == original
        ):
            return capture
    return None


def store_capture(
    history: Path, original: bytes, rectified: Array, described: dict[str, Any], time: datetime
) -> Capture:
    """`described` is an alignment's JSON with the photo's `wh`. It is on the disk on return."""
    time = time.astimezone(UTC)
    folder = history / described["target"] / f"{time:%Y%m%d-%H%M%S-%f}-{secrets.token_hex(3)}"
    with whole_folder(folder) as partial:
        (partial / described.get("original", ORIGINAL)).write_bytes(original)
        (partial / RECTIFIED).write_bytes(encode(rectified))
        record = {"format": FORMAT, "time": time.isoformat(timespec="seconds")}
        write_json(partial / RECORD, record | described)
        _flush(*partial.iterdir(), partial)
    _flush(folder.parent, history)
    return Capture.read(folder)


def discard(capture: Capture) -> None:
    """It is first hidden, so that nobody finds half of it."""
    shutil.rmtree(capture.folder.rename(capture.folder.with_name(f".{capture.folder.name}")))


def _folders(history: Path, target: str) -> list[Path]:
    own = (folder for folder in history.glob("*/") if name_key(folder.name) == name_key(target))
    return sorted(
        (one for folder in own for one in folder.glob("[!.]*/")), key=lambda one: one.name
    )


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
