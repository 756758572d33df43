"""Where and when a photo was taken, if it says."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base


class Taken(NamedTuple):
    time: str | None = None
    latitude: float | None = None
    longitude: float | None = None


def taken(path: Path) -> Taken:
    with Image.open(path) as image:
        exif = image.getexif()
        details, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    time = None
    # Cameras write blanks and zeros for what they do not know.
    with suppress(KeyError, ValueError, TypeError):
        stamp = datetime.strptime(str(details[Base.DateTimeOriginal])[:19], "%Y:%m:%d %H:%M:%S")
        time = stamp.isoformat()
        time = datetime.fromisoformat(time + details[Base.OffsetTimeOriginal]).isoformat()
    with suppress(KeyError, ValueError, TypeError):
        latitude = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef])
        longitude = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef])
        if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude):
            return Taken(time, latitude, longitude)
    return Taken(time)


def _degrees(parts: Any, hemisphere: Any) -> float:
    degrees, minutes, seconds = map(float, parts)
    sign = -1 if str(hemisphere).upper().startswith(("S", "W")) else 1
    return round(sign * (degrees + minutes / 60 + seconds / 3600), 7)
