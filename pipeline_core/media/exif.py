"""Where, when, which way up and with what lens a photo was taken, if it says."""

import math
import struct
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# By the code of FocalPlaneResolutionUnit.
UNITS_MM = {2: 25.4, 3: 10, 4: 1}
# Phones write values of the wrong type or length, which Pillow reports in all these ways.
ODD_VALUE = (KeyError, ValueError, TypeError, ZeroDivisionError, SyntaxError, OSError, struct.error)
UPRIGHT_BY = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Canon's RAW files do not mark their preview as one.
CANON_RAW_HEADER = b"CR\x02\x00"


class Taken(NamedTuple):
    time: str | None = None
    latitude: float | None = None
    longitude: float | None = None


def upright(image: Image.Image) -> Image.Image:
    """Not `ImageOps.exif_transpose`, which rewrites every tag, and fails on an odd one."""
    image.load()  # This turns a TIFF, and drops its tag.
    with suppress(*ODD_VALUE):
        return image.transpose(UPRIGHT_BY[image.getexif()[Base.Orientation]])
    return image


def is_a_preview(image: Image.Image) -> bool:
    """Most RAW files are TIFFs whose first picture is a small copy."""
    if image.format != "TIFF" or not (stream := getattr(image, "fp", None)):
        return False
    tags = image.getexif()
    stream.seek(8)
    is_marked = tags.get(Base.NewSubfileType) == 1 or Base.DNGVersion in tags
    return is_marked or stream.read(4) == CANON_RAW_HEADER


def taken_by_tags(image: Image.Image) -> Taken:
    details: dict[int, Any] = {}
    gps: dict[int, Any] = {}
    with suppress(*ODD_VALUE):
        exif = image.getexif()
        details, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    time = None
    # Cameras write blanks and zeros for what they do not know.
    with suppress(*ODD_VALUE):
        stamp = datetime.strptime(str(details[Base.DateTimeOriginal])[:19], "%Y:%m:%d %H:%M:%S")
        time = stamp.isoformat()
        time = datetime.fromisoformat(time + details[Base.OffsetTimeOriginal]).isoformat()
    with suppress(*ODD_VALUE):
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
        with suppress(*ODD_VALUE):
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
