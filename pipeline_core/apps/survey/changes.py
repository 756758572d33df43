"""Two surveys of the same streets: which markings wore, went, came or were repainted."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline_core.apps.listing import csv_file, printable, table_row
from pipeline_core.apps.survey.places import BY_CAMERA_M
from pipeline_core.apps.survey.sketch import sketch
from pipeline_core.apps.survey.survey import MAP, Row, write_points
from pipeline_core.console import say
from pipeline_core.errors import FormatError
from pipeline_core.files import claimed_folder, read_json
from pipeline_core.geometry.earth import Position, metres_from

TABLE, POINTS, PAGE = "changes.csv", "changes.geojson", "index.html"
# In the order in which they are listed, with their colours on the map.
CHANGES = {
    "went": "#b3261e",
    "wore": "#e08a00",
    "replaced": "#8a4fd0",
    "repainted": "#0a7d39",
    "new": "#2a6fdb",
    "same": "#9aa3b0",
}
FIGURES = ("target", "paint_left", "contrast", "verdict")
COLUMNS = ["change", "latitude", "longitude"]
COLUMNS += [f"{figure}_{when}" for figure in FIGURES for when in ("before", "after")]
# Less than these may be the measure's own error, or another light.
LEAST_CHANGE, LEAST_CONTRAST_RATIO = 0.1, 2.0


def is_survey(path: Path) -> bool:
    return path.is_dir() or path.suffix == ".geojson"


def compare_surveys(old: Path, new: Path) -> list[Row]:
    before, after = _read(old), _read(new)
    pairs = _paired(before, after)
    went = [(row, None) for index, row in enumerate(before) if index not in pairs]
    came = [(None, after[index]) for index in sorted({*range(len(after))} - {*pairs.values()})]
    kept = [(before[first], after[second]) for first, second in pairs.items()]
    rows = [_row(*pair) for pair in (*went, *came, *kept)]
    order = list(CHANGES)
    return sorted(rows, key=lambda row: (order.index(row["change"]), row["paint_left_after"] or 0))


def summary(row: Row) -> str:
    states = [
        f"{row[f'target_{when}']} with {row[f'paint_left_{when}']:.0%} left"
        + " (uncertain)" * (row[f"verdict_{when}"] != "aligned")
        for when in ("before", "after")
        if row[f"target_{when}"]
    ]
    where = f"{row['latitude']}, {row['longitude']}"
    return printable(f"{row['change']} at {where}: {', then '.join(states)}")


def write_changes(rows: Sequence[Row], folder: Path) -> Path:
    from pipeline_core.media.pages import write_page

    with claimed_folder(folder, [TABLE, POINTS, PAGE]):
        with csv_file(folder / TABLE) as table:
            table.writerows([COLUMNS, *(table_row(row, COLUMNS) for row in rows)])
        write_points(rows, COLUMNS, folder / POINTS)
        colours, titles = [CHANGES[row["change"]] for row in rows], list(map(summary, rows))
        content = {"rows": rows, "sketch": sketch(rows), "colours": colours, "titles": titles}
        write_page(folder / PAGE, "apps/survey/changes.html", **content)
    return folder / PAGE


def _read(path: Path) -> list[Row]:
    """A survey of release 0.1.0 lacks some of the columns."""
    file, unstated = path / MAP if path.is_dir() else path, {"verdict": "aligned", "contrast": None}
    try:
        rows = [unstated | feature["properties"] for feature in read_json(file)["features"]]
        placed = [
            row
            | {key: float(row[key]) for key in ("latitude", "longitude", "paint_left")}
            | {"target": str(row["target"]), "within_m": float(row.get("within_m", BY_CAMERA_M))}
            for row in rows
            if row["latitude"] is not None
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"{file} is not a survey. Give what `align --out` wrote.") from error
    if rows and not placed:
        raise FormatError(f"{file} has no positions to pair markings by. Survey with --gpx.")
    if len(placed) < len(rows):
        say(f"{file}: {len(rows) - len(placed)} markings have no position, and are left out.")
    return placed


def _paired(before: Sequence[Row], after: Sequence[Row]) -> dict[int, int]:
    """Like names first, since a camera's position does not tell lanes apart; then the nearest."""
    positions = np.array([(row["latitude"], row["longitude"]) for row in after])
    within_m, near = np.array([row["within_m"] for row in after]), []
    for first, row in enumerate(before):
        origin = Position(row["latitude"], row["longitude"])
        distances = np.hypot(*metres_from(origin, positions).T)
        near += [
            (row["target"] != after[second]["target"], distances[second], first, second)
            for second in np.flatnonzero(distances < np.hypot(row["within_m"], within_m)).tolist()
        ]
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for *_, first, second in sorted(near):
        if first not in pairs and second not in taken:
            pairs[first] = second
            taken.add(second)
    return pairs


def _row(before: Row | None, after: Row | None) -> Row:
    latest = after or before or {}
    row = {"change": _change(before, after)} | {k: latest[k] for k in ("latitude", "longitude")}
    for figure in FIGURES:
        row[f"{figure}_before"] = before[figure] if before else None
        row[f"{figure}_after"] = after[figure] if after else None
    return row


def _change(before: Row | None, after: Row | None) -> str:
    if before is None or after is None:
        return "went" if before else "new"
    # An uncertain marking's name is a guess.
    if before["target"] != after["target"] and before["verdict"] == after["verdict"] == "aligned":
        return "replaced"
    gain = after["paint_left"] - before["paint_left"]
    if abs(gain) >= LEAST_CHANGE:
        return "repainted" if gain > 0 else "wore"
    ratio = (
        after["contrast"] / before["contrast"] if after["contrast"] and before["contrast"] else 1
    )
    if max(ratio, 1 / ratio) >= LEAST_CONTRAST_RATIO:
        return "repainted" if ratio > 1 else "wore"
    return "same"
