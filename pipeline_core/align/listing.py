"""Results as lines of JSON, CSV or plain text."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TextIO

from pipeline_core.align.alignment import Alignment

CORNER_COLUMNS = [f"{corner}_{axis}" for corner in ("tl", "tr", "br", "bl") for axis in "xy"]
MATRIX_COLUMNS = [f"h{row}{column}" for row in "123" for column in "123"]
PLAIN_COLUMNS = ["photo", "verdict", "target", "error_px", "ms", "reason"]
NO_TARGET = "no target was recognised: it is not there, or is too small, blurred or hidden"

Line = dict[str, Any]


@dataclass(frozen=True)
class PhotoResult:
    path: Path
    alignments: list[Alignment]
    ms: float = 0.0
    error: str | None = None

    @property
    def lines(self) -> list[Line]:
        """One for each target found, or one for a photo with none."""
        nothing: Line = {"verdict": "error" if self.error else "absent"}
        nothing |= dict.fromkeys(["target", "corners", "homography", "error_px", "paint_left"])
        found = [alignment.to_json() for alignment in self.alignments]
        return [
            {"photo": str(self.path), **line, "ms": round(self.ms, 1)}
            for line in found or [nothing | {"reason": self.error or NO_TARGET}]
        ]


class Listing:
    def __init__(self, stream: TextIO, form: Literal["json", "csv", "text"]) -> None:
        self._stream, self._form = stream, form
        self._table = csv.writer(stream, lineterminator="\n")
        if form == "csv":
            self._table.writerow(PLAIN_COLUMNS + CORNER_COLUMNS + MATRIX_COLUMNS)

    def add(self, result: PhotoResult) -> None:
        for line in result.lines:
            if self._form == "csv":
                self._table.writerow(_row(line))
            else:
                print(json.dumps(line) if self._form == "json" else _text(line), file=self._stream)
        self._stream.flush()


def caption(line: Line) -> str:
    found = f" {line['target']}, within {line['error_px']:.1f} px" if line["target"] else ""
    return line["verdict"] + found + (f" ({line['reason']})" if "reason" in line else "")


def _text(line: Line) -> str:
    return _printable(f"{line['photo']}: {caption(line)}")


def _row(line: Line) -> list[Any]:
    numbers = [
        value for key in ("corners", "homography") for row in line[key] or [] for value in row
    ]
    blanks = [None] * (len(CORNER_COLUMNS + MATRIX_COLUMNS) - len(numbers))
    return [_as_text(line.get(column)) for column in PLAIN_COLUMNS] + numbers + blanks


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + _printable(value)


def _printable(text: str) -> str:
    """A file's name may hold control codes, or bytes that are no text at all."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
