"""A table of the markings found, the most worn first, as CSV and as GeoJSON."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from pipeline_core.apps.listing import PhotoResult, csv_file, table_row
from pipeline_core.engine.alignment import Alignment
from pipeline_core.files import write_json
from pipeline_core.geometry.plane import Array, extent
from pipeline_core.media.exif import Taken, taken
from pipeline_core.media.video import recorded_at

TABLE, MAP = "survey.csv", "survey.geojson"
COLUMNS = ["target", "paint_left", "error_px", "photo", "frame", "sightings", *Taken._fields]
# In a video, a sighting is of the same marking if it comes this soon and this near, in frames.
SAME_WITHIN_SECONDS = 0.7
SAME_WITHIN_SHARE = 0.3


@dataclass
class Marking:
    """Its figures and its picture are those of its largest sighting."""

    row: dict[str, Any]
    size_px: float = 0.0
    picture: str = ""
    last_seconds: float = 0.0
    last_xy: Array | None = None


class Survey:
    def __init__(self) -> None:
        self._markings: list[Marking] = []

    def add(self, result: PhotoResult, found: Alignment) -> Marking | None:
        """Returns the marking if this is its best sighting so far."""
        centre_xy = found.corners.mean(axis=0) / max(found.photo.wh)
        marking = self._seen_before(result, found.target, centre_xy)
        if marking is None:
            self._markings.append(marking := Marking({"sightings": 0}))
        marking.row["sightings"] += 1
        marking.last_seconds, marking.last_xy = result.seconds, centre_xy
        if extent(found.corners) <= marking.size_px:
            return None
        marking.size_px = extent(found.corners)
        marking.row |= {key: found.to_json()[key] for key in COLUMNS[:3]}
        marking.row |= {"photo": str(result.path), "frame": result.frame} | _taken(result)._asdict()
        return marking

    @property
    def worst_first(self) -> list[Marking]:
        return sorted(self._markings, key=lambda marking: marking.row["paint_left"])

    def write(self, folder: Path) -> None:
        rows = [{key: marking.row[key] for key in COLUMNS} for marking in self.worst_first]
        with csv_file(folder / TABLE) as table:
            table.writerows([COLUMNS, *(table_row(row, COLUMNS) for row in rows)])
        features = [{"type": "Feature", "geometry": _point(row), "properties": row} for row in rows]
        write_json(folder / MAP, {"type": "FeatureCollection", "features": features})

    def _seen_before(self, result: PhotoResult, target: str, centre_xy: Array) -> Marking | None:
        recent = [
            (float(np.linalg.norm(centre_xy - marking.last_xy)), index)
            for index, marking in enumerate(self._markings if result.frame else [])
            if 0 < result.seconds - marking.last_seconds < SAME_WITHIN_SECONDS
            and (marking.row["target"], marking.row["photo"]) == (target, str(result.path))
        ]
        distance, index = min(recent, default=(np.inf, 0))
        return self._markings[index] if distance < SAME_WITHIN_SHARE else None


def _taken(result: PhotoResult) -> Taken:
    if result.frame is None:
        return taken(result.path)
    # A video's one position is where it began, which is not where the marking is.
    start = recorded_at(result.path)
    return Taken((start + timedelta(seconds=result.seconds)).isoformat() if start else None)


def _point(row: dict[str, Any]) -> dict[str, Any] | None:
    position = [row["longitude"], row["latitude"]]
    return None if None in position else {"type": "Point", "coordinates": position}
