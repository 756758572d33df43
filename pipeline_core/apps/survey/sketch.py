"""A map for a page, which needs no network: the places, the way driven and a scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline_core.apps.survey.survey import Row
from pipeline_core.geometry.earth import Position, metres_from
from pipeline_core.geometry.plane import Array
from pipeline_core.media.gps import GpsTrack

WH, MARGIN = (1000, 500), 40
LEAST_SPAN_M = 30
MOST_WAY_POINTS = 5000


@dataclass(frozen=True)
class Sketch:
    """In the units of an SVG of size `wh`, with north up."""

    # By the index of each row that has a position.
    dots_xy: dict[int, list[float]]
    way_xy: list[list[float]]
    scale_m: int
    scale_length: float
    wh: tuple[int, int] = WH


def sketch(rows: Sequence[Row], track: GpsTrack | None = None) -> Sketch | None:
    placed = {
        index: Position(row["latitude"], row["longitude"])
        for index, row in enumerate(rows)
        if row["latitude"] is not None
    }
    if not placed:
        return None
    origin = next(iter(placed.values()))
    dots_m = metres_from(origin, list(placed.values()))
    middle_m = (dots_m.min(axis=0) + dots_m.max(axis=0)) / 2
    zoom = ((np.array(WH) - 2 * MARGIN) / np.ptp(dots_m, axis=0).clip(LEAST_SPAN_M)).min()

    def drawn(points_m: Array) -> list[list[float]]:
        return ((points_m - middle_m) * (zoom, -zoom) + np.divide(WH, 2)).round(1).tolist()

    way = track.positions[:: 1 + len(track.positions) // MOST_WAY_POINTS] if track else np.zeros(0)
    scale_m = int(10 ** np.floor(np.log10(WH[0] / 3 / zoom)))
    dots_xy = dict(zip(placed, drawn(dots_m), strict=True))
    return Sketch(dots_xy, drawn(metres_from(origin, way)), scale_m, round(scale_m * zoom, 1))
