"""Results as lines of JSON, CSV or plain text."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TextIO

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.reasons import Reason
from pipeline_core.files import whole_file
from pipeline_core.geometry.plane import project
from pipeline_core.media.geotiff import Window

CORNER_COLUMNS = [f"{corner}_{axis}" for corner in ("tl", "tr", "br", "bl") for axis in "xy"]
MATRIX_COLUMNS = [f"h{row}{column}" for row in "123" for column in "123"]
COLUMNS = ["photo", "verdict", "target", "error_px", "ms", "reason", "paint_left", "frame"]
COLUMNS += CORNER_COLUMNS + MATRIX_COLUMNS + ["confidence", "reason_code", "distance_mm"]

Line = dict[str, Any]


@dataclass(frozen=True)
class PhotoResult:
    path: Path
    alignments: list[Alignment]
    ms: float = 0.0
    # Why there is no alignment, and whether that is the file's fault.
    reason: str | None = None
    is_error: bool = False
    frame: int | None = None
    seconds: float = 0.0
    # Of an orthophoto. The alignments are in the window's pixels, and the lines in the file's.
    window: Window | None = None

    @cached_property
    def lines(self) -> list[Line]:
        """One for each target found, or one for a photo with none."""
        nothing: Line = {"verdict": "error" if self.is_error else "absent"}
        nothing |= dict.fromkeys(
            ["target", "corners", "homography", "confidence", "error_px", "paint_left", "contrast"]
        )
        code = self.reason.code if isinstance(self.reason, Reason) else "unreadable"
        found = [alignment.to_json() for alignment in self.alignments]
        if window := self.window:
            found = [_in_the_file(line, window) for line in found]
            nothing["window"] = window.core
        when = (
            {} if self.frame is None else {"frame": self.frame, "seconds": round(self.seconds, 4)}
        )
        return [
            {"photo": str(self.path), **when, **line, "ms": round(self.ms, 1)}
            for line in found or [nothing | {"reason": self.reason, "reason_code": code}]
        ]

    @property
    def title(self) -> str:
        if self.window:
            return f"{self.path}, from pixel {self.window.core[0]},{self.window.core[1]}"
        return str(self.path) + ("" if self.frame is None else f", frame {self.frame}")


def _in_the_file(line: Line, window: Window) -> Line:
    def moved(points_xy: Any) -> Any:
        return project(window.file_from_window, points_xy).round(3).tolist()

    line = line | {key: moved(line[key]) for key in ("corners", "keypoints") if key in line}
    if "regions" in line:
        line["regions"] = {name: moved(xy) for name, xy in line["regions"].items()}
    if "bend" in line:
        line["bend"] = line["bend"] | {"photo": moved(line["bend"]["photo"])}
    line["homography"] = (window.file_from_window @ line["homography"]).tolist()
    latitude, longitude = np.round(window.position(np.mean(line["corners"], axis=0)), 7).tolist()
    return line | {"window": window.core, "latitude": latitude, "longitude": longitude}


class Listing:
    def __init__(self, stream: TextIO, form: Literal["json", "csv", "text"]) -> None:
        self._stream, self._form = stream, form
        self._table = csv.writer(stream, lineterminator="\n")
        if form == "csv":
            self._table.writerow(COLUMNS)

    def add(self, result: PhotoResult) -> None:
        for line in result.lines:
            if self._form == "csv":
                self._table.writerow(result_row(line))
            elif self._form == "json":
                print(json.dumps(line), file=self._stream)
            else:
                print(printable(f"{result.title}: {caption(line)}"), file=self._stream)
        self._stream.flush()


@contextmanager
def csv_file(path: Path) -> Iterator[Any]:
    """With a byte-order mark, or Excel misreads names that are not English."""
    with whole_file(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as stream:
        yield csv.writer(stream)


def caption(line: Line) -> str:
    found = f" {line['target']}, within {line['error_px']:.1f} px" if line["target"] else ""
    found += "" if line["paint_left"] is None else f", {line['paint_left']:.0%} of its paint left"
    found += f", {line['camera']['distance_mm']:.0f} mm away" if "camera" in line else ""
    return line["verdict"] + found + (f" ({line['reason']})" if "reason" in line else "")


def result_row(line: Line) -> list[Any]:
    numbers = [
        value for key in ("corners", "homography") for row in line[key] or [] for value in row
    ]
    spread = dict(zip(CORNER_COLUMNS + MATRIX_COLUMNS, numbers, strict=False))
    return table_row(line | line.get("camera", {}) | spread, COLUMNS)


def table_row(line: Line, columns: Sequence[str]) -> list[Any]:
    return [_as_text(line.get(column)) for column in columns]


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def printable(text: str) -> str:
    """A file's name may hold control codes, or bytes that are no text at all."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
