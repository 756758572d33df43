"""Pictures for people: outlines, keypoints and contact sheets."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array, project, resizing
from pipeline_core.media.images import shrink_to, size_wh
from pipeline_core.media.pyramid import Pyramid

Colour = tuple[int, int, int]
GREEN, ORANGE, BLUE = (0, 220, 90), (255, 150, 0), (60, 150, 255)
KEYPOINT_COLOURS = ((230, 40, 40), (0, 170, 70), (40, 110, 255), (240, 160, 0), (190, 60, 220))
# OpenCV draws at this many fractional bits.
SUBPIXEL = 4


def with_outlines(
    photo: Pyramid,
    outlines: Iterable[tuple[Array, Colour]],
    longest_side: int,
    names: Iterable[tuple[Array, str]] = (),
) -> Array:
    """A shrunk copy with each quad drawn, a dot on its top-left corner, and any name above it."""
    picture = photo.shrunk(longest_side).copy()
    thickness = max(2, max(picture.shape) // 400)
    for corners_xy, colour in outlines:
        shrunk_xy = project(resizing(photo.wh, size_wh(picture)), corners_xy)
        points = np.round(shrunk_xy.clip(-1e6, 1e6) * 2**SUBPIXEL).astype(np.int32)
        cv2.polylines(picture, [points], True, colour, thickness, cv2.LINE_AA, SUBPIXEL)
        _dot(picture, shrunk_xy[0], 3 * thickness if len(shrunk_xy) > 1 else thickness, colour)
    for corners_xy, name in names:
        _label(picture, project(resizing(photo.wh, size_wh(picture)), corners_xy).min(axis=0), name)
    return picture


def with_keypoints(grey_image: Array, points_xy: Array) -> Array:
    picture = np.dstack([grey_image] * 3)
    for index, point_xy in enumerate(points_xy):
        _dot(picture, point_xy, 4, KEYPOINT_COLOURS[index % len(KEYPOINT_COLOURS)])
    return picture


def sheet(pictures: Sequence[Array], side: int = 224, columns: int = 8) -> Array:
    columns = min(columns, len(pictures))
    page = np.full(
        (-(-len(pictures) // columns) * (side + 4), columns * (side + 4), 3), 128, np.uint8
    )
    for index, picture in enumerate(pictures):
        tile = np.atleast_3d(shrink_to(picture, side))
        y, x = (2 + place * (side + 4) for place in divmod(index, columns))
        page[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
    return page


def _label(picture: Array, corner_xy: Array, text: str) -> None:
    """White on black, and kept inside the picture."""
    style = cv2.FONT_HERSHEY_SIMPLEX, max(0.45, max(picture.shape) / 2400)
    (width, height), depth = cv2.getTextSize(text, *style, 1)
    most_xy = np.subtract(size_wh(picture), (width, depth))
    x, y = (
        np.maximum(np.minimum(corner_xy - (0, 3 * depth), most_xy), (0, height))
        .astype(int)
        .tolist()
    )
    cv2.rectangle(picture, (x - 2, y - height - 2), (x + width + 2, y + depth), (0, 0, 0), -1)
    cv2.putText(picture, text, (x, y), *style, (255, 255, 255), 1, cv2.LINE_AA)


def _dot(picture: Array, centre_xy: Array, radius: int, colour: Colour) -> None:
    centre = np.round(centre_xy.clip(-1e6, 1e6) * 2**SUBPIXEL).astype(int).tolist()
    cv2.circle(picture, centre, radius * 2**SUBPIXEL, colour, -1, cv2.LINE_AA, SUBPIXEL)
