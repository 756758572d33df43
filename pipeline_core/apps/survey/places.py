"""When a marking was seen, and where it lies."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pipeline_core.apps.survey.markings import Marking
from pipeline_core.geometry.earth import Position
from pipeline_core.media.gps import GpsTrack
from pipeline_core.media.images import taken
from pipeline_core.media.video import recorded_at

# How far a position may be from the marking: a camera's, and one read off an orthophoto.
BY_CAMERA_M, BY_MAP_M = 10.0, 1.0
DECIMALS = 7


@dataclass(frozen=True)
class Trip:
    track: GpsTrack | None = None
    # What must be added to the camera's clock to give the track's.
    clock_offset_seconds: float = 0.0

    def when_and_where(self, marking: Marking) -> dict[str, Any]:
        best = marking.best
        if "window" in best.line:
            return _columns(None, Position(best.line["latitude"], best.line["longitude"]), BY_MAP_M)
        offset = timedelta(seconds=self.clock_offset_seconds)
        if "frame" in best.line:
            # A video's one position is where it began, which is not where the marking is.
            start = recorded_at(best.path) or (self.track.span[0] if self.track else None)
            if start is None:
                return _columns(None, None, None)
            passed = start + offset + timedelta(seconds=marking.passed_at_seconds)
            time = start + offset + timedelta(seconds=best.seconds)
            position = (self.track.at(passed) or self.track.at(time)) if self.track else None
            return _columns(time, position, BY_CAMERA_M)
        stamp, latitude, longitude = taken(best.path)
        shot = datetime.fromisoformat(stamp) + offset if stamp else None
        own = None if latitude is None or longitude is None else Position(latitude, longitude)
        tracked = self.track.at(shot) if self.track and shot else None
        return _columns(shot, tracked or own, BY_CAMERA_M)


def _columns(time: datetime | None, at: Position | None, within_m: float | None) -> dict[str, Any]:
    return {
        "time": time.isoformat() if time else None,
        "latitude": round(at.latitude, DECIMALS) if at else None,
        "longitude": round(at.longitude, DECIMALS) if at else None,
        "within_m": within_m if at else None,
    }
