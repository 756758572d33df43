"""A table of the markings found, the most worn first, as CSV and as GeoJSON."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline_core.apps.listing import csv_file, table_row
from pipeline_core.apps.survey.markings import SAME_WITHIN_SECONDS, Marking, Sighting
from pipeline_core.apps.survey.places import Trip
from pipeline_core.console import say
from pipeline_core.files import write_json

TABLE, MAP = "survey.csv", "survey.geojson"
COLUMNS = ["target", "paint_left", "error_px", "photo", "frame", "sightings", "time"]
COLUMNS += ["latitude", "longitude", "within_m", "verdict", "contrast", "seconds", "picture"]

Row = dict[str, Any]


class Survey:
    def __init__(self, trip: Trip) -> None:
        self.trip = trip
        self._markings: list[Marking] = []
        # Those that the next frame of a video may show again.
        self._in_view: list[Marking] = []

    def add(self, sightings: Sequence[Sighting]) -> None:
        """All those of one photo or frame."""
        left = list(sightings)
        if not left or "frame" not in left[0].line:
            self._markings += [Marking([sighting]) for sighting in left]
            return
        self._in_view = [
            marking
            for marking in self._in_view
            if marking.sightings[-1].path == left[0].path
            and left[0].seconds - marking.sightings[-1].seconds < SAME_WITHIN_SECONDS
        ]
        pairs = [(marking, sighting) for marking in self._in_view for sighting in left]
        for marking, sighting in sorted(pairs, key=lambda pair: pair[0].distance_to(pair[1])):
            # A marking that has had its sighting in this frame is now infinitely far from the rest.
            if sighting in left and marking.distance_to(sighting) < np.inf:
                marking.sightings.append(sighting)
                left.remove(sighting)
        new = [Marking([sighting]) for sighting in left]
        self._markings += new
        self._in_view += new

    def rows(self) -> list[Row]:
        """The most worn first. A lone sighting in a video is more likely chance than a marking."""
        rows = [
            self._row(marking)
            for marking in self._markings
            if len(marking.sightings) > 1 or "frame" not in marking.best.line
        ]
        unplaced = [row for row in rows if row["latitude"] is None]
        if self.trip.track and unplaced:
            first, last = self.trip.track.span
            say(
                f"{len(unplaced)} of {len(rows)} markings are not on the track, which runs from "
                f"{first} to {last}. One was seen at {unplaced[0]['time'] or 'no known time'}. "
                "If the camera's clock is off, give --clock-offset."
            )
        return sorted(rows, key=lambda row: row["paint_left"])

    def _row(self, marking: Marking) -> Row:
        best = marking.best
        row = {key: best.line.get(key) for key in COLUMNS} | self.trip.when_and_where(marking)
        row |= {figure: marking.voted(figure) for figure in ("paint_left", "contrast")}
        links = {"picture": best.picture, "overlay": best.overlay}
        return row | links | {"sightings": len(marking.sightings)}


def write_survey(rows: Sequence[Row], folder: Path) -> None:
    with csv_file(folder / TABLE) as table:
        table.writerows([COLUMNS, *(table_row(row, COLUMNS) for row in rows)])
    write_points(rows, COLUMNS, folder / MAP)


def write_points(rows: Sequence[Row], columns: Sequence[str], path: Path) -> None:
    features = [
        {"type": "Feature", "geometry": _point(row), "properties": {k: row[k] for k in columns}}
        for row in rows
    ]
    write_json(path, {"type": "FeatureCollection", "features": features})


def _point(row: Row) -> Row | None:
    position = [row["longitude"], row["latitude"]]
    return None if None in position else {"type": "Point", "coordinates": position}
