"""pairs.csv: pairs of images with keypoints, masks or both. docs/formats.md has the layout."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from pipeline_core.errors import FormatError
from pipeline_core.files import read_text
from pipeline_core.geometry.plane import Array

KEYPOINT_COLUMN = re.compile(r"[xy][ab](\d+)")
AXES = ("xa", "ya", "xb", "yb")


@dataclass(frozen=True)
class LabelledPair:
    a: Path
    b: Path
    # (N, 2) pixel centres, counted from 0.
    a_xy: Array
    b_xy: Array
    masks: tuple[Path, Path] | None


def read_pairs(path: Path) -> list[LabelledPair]:
    # A title, or Excel's "sep=;", may come before the header.
    lines = read_text(path).splitlines(keepends=True)
    skipped = next((n for n, line in enumerate(lines) if "imagea" in _plain(line)), 0)
    text = "".join(lines[skipped:])
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        header = [_plain(name) for name in next(reader, [])]
        rows = [(skipped + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise FormatError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from error
    numbers = sorted({found[1] for name in header if (found := KEYPOINT_COLUMN.fullmatch(name))})
    for name in ["imagea", "imageb", *(axis + number for number in numbers for axis in AXES)]:
        if header.count(name) != 1:
            raise FormatError(
                f"{path} has {header.count(name)} columns named {name}. Its first line must name "
                "imageA, imageB and, for each keypoint, XA1, YA1, XB1, YB1 and so on, once each."
            )
    pairs = []
    for line, row in rows:
        if any(row[len(header) :]):
            raise FormatError(f"{path}, line {line} has more cells than the first. Quote commas.")
        if any(row):
            cells = dict(zip(header, row, strict=False))
            # Where commas part the cells, one inside a number is no decimal mark.
            for column in filter(KEYPOINT_COLUMN.fullmatch, cells if delimiter != "," else []):
                cells[column] = cells[column].replace(",", ".")
            pairs.append(_pair(cells, numbers, path.parent, f"{path}, line {line}"))
    if not pairs:
        raise FormatError(f"{path} lists no pair. Add a line for each.")
    return pairs


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _pair(cells: dict[str, str], numbers: list[str], folder: Path, place: str) -> LabelledPair:
    def file(column: str) -> Path:
        path = folder / PureWindowsPath(cells.get(column, "")).as_posix()
        if not path.is_file():
            raise FormatError(f"{place}: {column} is {path}, which is not a file. Check the path.")
        return path

    def coordinate(column: str) -> float:
        try:
            return float(cells.get(column, "") or "nan")
        except ValueError as error:
            raise FormatError(f"{place}: {column} is {cells[column]!r}. Give a number.") from error

    points = np.array([[coordinate(axis + n) for axis in AXES] for n in numbers]).reshape(-1, 4)
    # Proposal Flow's files mark an unlabelled keypoint with -1, and count pixels from 1.
    points = points[np.isfinite(points).all(axis=1) & (points != -1).all(axis=1)] - 1
    masks = (file("maska"), file("maskb")) if cells.get("maska") or cells.get("maskb") else None
    if len(points) < 2 and not masks:
        raise FormatError(f"{place} cannot be scored. Give it two keypoints, or maskA and maskB.")
    return LabelledPair(file("imagea"), file("imageb"), points[:, :2], points[:, 2:], masks)
