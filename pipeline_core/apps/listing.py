"""Results as lines of JSON, CSV, Parquet or plain text."""

import csv
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any, Literal, TextIO

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.reasons import Reason, why_absent
from pipeline_core.files import whole_file
from pipeline_core.geometry.plane import project
from pipeline_core.media.geotiff import Window
from pipeline_core.media.pyramid import Pyramid

CORNER_COLUMNS = [f"{corner}_{axis}" for corner in ("tl", "tr", "br", "bl") for axis in "xy"]
MATRIX_COLUMNS = [f"h{row}{column}" for row in "123" for column in "123"]
COLUMNS = ["photo", "verdict", "target", "error_px", "ms", "reason", "paint_left", "frame"]
COLUMNS += CORNER_COLUMNS + MATRIX_COLUMNS + ["confidence", "reason_code", "distance_mm"]
PARQUET_COLUMNS = [*COLUMNS, "contrast", "seconds", "latitude", "longitude"]
TEXT_COLUMNS = ("photo", "verdict", "target", "reason", "reason_code")
ROWS_IN_A_GROUP = 5000

Line = dict[str, Any]


@dataclass(frozen=True)
class PhotoResult:
    # Or a stream's address.
    path: Path | str
    alignments: list[Alignment]
    ms: float = 0.0
    # Why there is no alignment, and whether that is the file's fault.
    reason: str | None = None
    is_error: bool = False
    frame: int | None = None
    seconds: float = 0.0
    # Of an orthophoto. The alignments are in the window's pixels, and the lines in the file's.
    window: Window | None = None

    def failed(self, reason: str) -> "PhotoResult":
        return replace(self, alignments=[], reason=reason, is_error=True)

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


def searched(finder: Finder, photo: Pyramid, blank: PhotoResult, most: int | None) -> PhotoResult:
    started, late_before = time.perf_counter(), photo.late_seconds
    found = finder.search(photo, most)
    if window := blank.window:
        found = [one for one in found if window.holds(one.corners.mean(axis=0))]
    reason = None if found else why_absent(photo)
    ms = 1e3 * (time.perf_counter() - started - photo.late_seconds + late_before)
    return replace(blank, alignments=found, ms=ms, reason=reason)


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

    def add(self, title: str, lines: Sequence[Line]) -> None:
        for line in lines:
            if self._form == "csv":
                self._table.writerow(result_row(line))
            elif self._form == "json":
                print(json.dumps(line), file=self._stream)
            else:
                print(printable(f"{title}: {caption(line)}"), file=self._stream)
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


def write_parquet(lines: Iterable[Line], path: Path) -> None:
    import pyarrow as arrow
    from pyarrow.parquet import ParquetWriter

    types = dict.fromkeys(TEXT_COLUMNS, arrow.string()) | {"frame": arrow.int64()}
    schema = arrow.schema([(name, types.get(name, arrow.float64())) for name in PARQUET_COLUMNS])

    def row(line: Line) -> Line:
        texts = {key: line[key] for key in TEXT_COLUMNS if line.get(key)}
        return _flat(line) | {key: printable(text) for key, text in texts.items()}

    with (
        whole_file(path) as partial,
        partial.open("wb") as stream,
        ParquetWriter(stream, schema) as table,
    ):
        for rows in batched(map(row, lines), ROWS_IN_A_GROUP):
            table.write_table(arrow.Table.from_pylist(list(rows), schema))


def result_row(line: Line) -> list[Any]:
    return table_row(_flat(line), COLUMNS)


def _flat(line: Line) -> Line:
    numbers = [
        value for key in ("corners", "homography") for row in line[key] or [] for value in row
    ]
    spread = dict(zip(CORNER_COLUMNS + MATRIX_COLUMNS, numbers, strict=False))
    return line | line.get("camera", {}) | spread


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
