"""A picture with its halvings, from which any view is cut cheaply and without aliasing."""

import io
import time
from pathlib import Path

import cv2

from pipeline_core.geometry.plane import Array, box_corners, extent, project, resizing
from pipeline_core.media.images import (
    PictureSource,
    read_reduced,
    read_rgb,
    resize,
    shrink_to,
    size_wh,
)

# The search and the refiner seldom need more, and a larger photo costs mostly its decoding.
ENOUGH_MEGAPIXELS = 1.5


class Pyramid:
    """Each level is made when it is first needed."""

    def __init__(self, pixels: Array, halvings: int = 0, whole_file: bytes = b"") -> None:
        """`pixels` may be a halving of the picture in `whole_file`."""
        self.wh = pixels.shape[1] << halvings, pixels.shape[0] << halvings
        # Spent on decoding that file after all.
        self.late_seconds = 0.0
        self._levels, self._first, self._file = {halvings: pixels}, pixels, whole_file

    @classmethod
    def open(cls, source: PictureSource) -> "Pyramid":
        if not isinstance(source, str | Path):
            return cls(read_rgb(source))
        pixels, halvings = read_reduced(source, ENOUGH_MEGAPIXELS)
        return cls(pixels, halvings, Path(source).read_bytes() if halvings else b"")

    @property
    def pixels(self) -> Array:
        return self._level(0)

    def shrunk(self, longest_side: int) -> Array:
        is_enough = max(size_wh(self._first)) >= longest_side
        return shrink_to(self._first if is_enough else self.pixels, longest_side)

    def view(
        self, picture_from_view: Array, wh: tuple[int, int], border: int = cv2.BORDER_REPLICATE
    ) -> Array:
        frame_xy = box_corners(-0.5, -0.5, wh[0] - 0.5, wh[1] - 0.5)
        step_px = extent(project(picture_from_view, frame_xy)) / extent(frame_xy)
        halvings = 0
        # Bilinear sampling starts to alias at about one and a half pixels a step.
        while 2 << halvings <= 1.1 * step_px and min(self.wh) >> halvings >= 4:
            halvings += 1
        return cv2.warpPerspective(
            self._level(halvings),
            resizing((1 << halvings,) * 2, (1, 1)) @ picture_from_view,
            wh,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=border,
        )

    def _level(self, halvings: int) -> Array:
        if halvings in self._levels:
            return self._levels[halvings]
        if halvings:
            width, height = (side >> halvings for side in self.wh)
            level = resize(self._level(halvings - 1)[: 2 * height, : 2 * width], (width, height))
        else:
            started = time.perf_counter()
            level = read_rgb(io.BytesIO(self._file))
            self.late_seconds = time.perf_counter() - started
        return self._levels.setdefault(halvings, level)
