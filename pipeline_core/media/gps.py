"""A GPS track, which says where the camera was at any time."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from pipeline_core.errors import FormatError
from pipeline_core.geometry.earth import Position, metres_from
from pipeline_core.geometry.plane import Array

# Across a longer gap the way is unknown, unless the logger merely slept while it stood still.
LONGEST_GAP_SECONDS, STANDING_M = 30, 20
# A recording may outlast its track by this much.
GRACE_SECONDS = 2


@dataclass(frozen=True)
class GpsTrack:
    # In order of time.
    timestamps: Array
    positions: Array

    @classmethod
    def read(cls, path: Path) -> "GpsTrack":
        import gpxpy
        from gpxpy.gpx import GPXException

        try:
            points = gpxpy.parse(path.read_bytes()).walk(only_points=True)
            rows = [(_timestamp(p.time), p.latitude, p.longitude) for p in points if p.time]
        except OSError as error:
            raise FormatError(f"{path}: {error.strerror}. Check the path.") from error
        except (GPXException, ValueError) as error:
            raise FormatError(f"{path} is not GPX: {error}. Export the track again.") from error
        if not rows:
            raise FormatError(f"{path} has no point with a time. Give a recorded track.")
        table = np.array(sorted(rows))
        return cls(table[:, 0], table[:, 1:])

    @property
    def span(self) -> tuple[datetime, datetime]:
        first, last = (datetime.fromtimestamp(stamp, UTC) for stamp in self.timestamps[[0, -1]])
        return first, last

    def at(self, time: datetime) -> Position | None:
        stamp = _timestamp(time)
        after = int(np.searchsorted(self.timestamps, stamp))
        around = np.clip([after - 1, after], 0, len(self.timestamps) - 1)
        stamps, (start, end) = self.timestamps[around], self.positions[around]
        is_between = stamps[0] < stamps[1] and (
            np.ptp(stamps) <= LONGEST_GAP_SECONDS
            or np.linalg.norm(metres_from(Position(*start), end)) < STANDING_M
        )
        if not is_between and np.abs(stamps - stamp).min() > GRACE_SECONDS:
            return None
        latitude = np.interp(stamp, stamps, [start[0], end[0]])
        longitude = np.interp(stamp, stamps, np.unwrap([start[1], end[1]], period=360))
        return Position(float(latitude), float((longitude + 180) % 360 - 180))


def _timestamp(time: datetime) -> float:
    """A time without a zone is taken for UTC, as GPX has it."""
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
