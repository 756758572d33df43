"""The pictures of one result: its overlay, its rectified targets, their regions and lost paint."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline_core.apps.listing import PhotoResult
from pipeline_core.engine.alignment import Alignment
from pipeline_core.geometry.plane import Array, extent
from pipeline_core.media.drawing import BLUE, GREEN, ORANGE, with_outlines
from pipeline_core.media.images import encode, scaled_wh
from pipeline_core.media.pyramid import Pyramid

RECTIFIED, OVERLAYS, REGIONS, MISSING = PICTURE_FOLDERS = (
    "rectified",
    "overlays",
    "regions",
    "missing",
)
MISSING_LINK = "missing paint"
OVERLAY_SIDE = 1280
NEARLY_FULL_SIZE = 0.7
UNSAFE_IN_NAME = re.compile(r"[^\w -]")


class RectifiedSize(NamedTuple):
    scale: float | None = None
    dpi: float | None = None

    def of(self, found: Alignment) -> tuple[int, int]:
        """Unless it was chosen, the reference's own, or the photo's if that has much less."""
        target = found.pose.target
        if self.scale or self.dpi:
            return target.size_at(self.scale or 1, self.dpi)
        share = max(extent(found.corners), np.sqrt(np.prod(target.wh))) / np.sqrt(
            np.prod(target.full_wh)
        )
        return scaled_wh(target.full_wh, 1 if share > NEARLY_FULL_SIZE else share)


class Picture(NamedTuple):
    """Its path is folder/STEM + ending, with a stem that no other result or copy has."""

    folder: str
    ending: str
    content: bytes


class Drawn(NamedTuple):
    longest_side: int = 0
    overlay: Picture | None = None
    # For each alignment, by the name of their links.
    pictures: Sequence[dict[str, Picture]] = ()


def drawn(result: PhotoResult, photo: Pyramid, size: RectifiedSize | None) -> Drawn:
    # Most frames of a drive show nothing, and so does most of an orthophoto.
    if size is None or (not result.alignments and (result.frame is not None or result.window)):
        return Drawn(max(photo.wh))
    overlay = encode(with_alignments(photo, result.alignments, OVERLAY_SIDE), "JPEG")
    pictures = [_pictures(found, size) for found in result.alignments]
    return Drawn(max(photo.wh), Picture(OVERLAYS, ".jpg", overlay), pictures)


def _pictures(found: Alignment, size: RectifiedSize) -> dict[str, Picture]:
    """A marking has its missing paint drawn even if it is uncertain."""
    pictures = {}
    if missing := found.missing_paint():
        pictures[MISSING_LINK] = Picture(MISSING, ".png", encode(np.array(missing)))
    if found.verdict != "aligned":
        return pictures
    pixels = found.front_view(size.of(found), is_deep=True)
    format, suffix = ("TIFF", ".tif") if pixels.dtype == np.float32 else ("PNG", ".png")
    pictures["rectified"] = Picture(RECTIFIED, suffix, encode(pixels, format))
    names: list[str] = []
    for region in found.regions:
        names.append(name := UNSAFE_IN_NAME.sub("_", region))
        twins = [other.casefold() for other in names].count(name.casefold())
        ending = f"/{name}{f'.{twins}' * (twins > 1)}.png"
        pictures[region] = Picture(REGIONS, ending, encode(np.array(found.crop(region))))
    return pictures


def with_alignments(photo: Pyramid, alignments: Sequence[Alignment], longest_side: int) -> Array:
    outlines = []
    for found in alignments:
        colour = ORANGE if found.reason else GREEN
        outlines += [(found.corners, colour), *((xy, BLUE) for xy in found.regions.values())]
        outlines += [
            (xy[None], BLUE) for xy in (() if found.keypoints is None else found.keypoints)
        ]
    names = [(found.corners, found.target) for found in alignments]
    return with_outlines(photo, outlines, longest_side, names)
