"""Where, when and with what lens a photo was taken, if it says."""

import math
import struct
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# By the code of FocalPlaneResolutionUnit.
UNITS_MM = {2: 25.4, 3: 10, 4: 1}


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


def focal_length_px(image: Image.Image) -> float | None:
    """It holds for a photo that was scaled since, but not for one that was cropped."""
    focal_px = 0.0
    # Asking a PNG without EXIF for it would decode its pixels.
    if "exif" in image.info or image.format == "TIFF":
        with suppress(
            KeyError, ValueError, TypeError, ZeroDivisionError, SyntaxError, struct.error
        ):
            tags = image.getexif().get_ifd(IFD.Exif)
            if equivalent_mm := tags.get(Base.FocalLengthIn35mmFilm):
                focal_px = float(equivalent_mm) / FULL_FRAME_DIAGONAL_MM * math.hypot(*image.size)
            else:
                unit_mm = UNITS_MM[tags.get(Base.FocalPlaneResolutionUnit, 2)]
                per_mm = float(tags[Base.FocalPlaneXResolution]) / unit_mm
                side = max(tags.get(Base.ExifImageWidth, 0), tags.get(Base.ExifImageHeight, 0))
                scale = max(image.size) / side if side else 1
                focal_px = float(tags[Base.FocalLength]) * per_mm * scale
    return focal_px if 0 < focal_px < math.inf else None


def _degrees(parts: Any, hemisphere: Any) -> float:
    degrees, minutes, seconds = map(float, parts)
    sign = -1 if str(hemisphere).upper().startswith(("S", "W")) else 1
    return round(sign * (degrees + minutes / 60 + seconds / 3600), 7)
