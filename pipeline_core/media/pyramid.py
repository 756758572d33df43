"""A picture with its halvings, from which any view is cut cheaply and without aliasing."""

import time

import cv2
import numpy as np

from pipeline_core.errors import ImageError
from pipeline_core.geometry.camera import Camera
from pipeline_core.geometry.plane import Array, box_corners, extent, project, resizing
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import (
    PictureSource,
    in_memory,
    read_photo,
    read_rgb,
    resize,
    shrink_to,
    size_wh,
)

# The search and the refiner seldom need more, and a larger photo costs mostly its decoding.
ENOUGH_MEGAPIXELS = 1.5
# A bent view is mapped exactly at every so many pixels, and so many rows at a time.
LATTICE_PX, BAND_PX = 8, 512


class Pyramid:
    """Each level is made when it is first needed."""

    def __init__(self, pixels: Array, halvings: int = 0, whole_file: PictureSource = b"") -> None:
        """`pixels` may be a halving of the picture in `whole_file`."""
        self.wh = pixels.shape[1] << halvings, pixels.shape[0] << halvings
        # Spent on decoding that file after all.
        self.late_seconds = 0.0
        # Its own values, if they have more than 8 bits.
        self.deep: Array | None = None
        self.camera: Camera | None = None
        self._levels, self._first, self._file = {halvings: pixels}, pixels, whole_file

    @classmethod
    def open(cls, source: PictureSource, bgr: bool = False) -> "Pyramid":
        read = read_photo(held := in_memory(source, bgr), ENOUGH_MEGAPIXELS)
        photo = cls(read.rgb, read.halvings, held if read.halvings else b"")
        photo.deep = read.deep
        photo.camera = Camera.of_focal_length(read.focal_px, photo.wh) if read.focal_px else None
        return photo

    @property
    def pixels(self) -> Array:
        return self.level(0)

    def sampled(self) -> Array:
        """About a thousand of its pixels, evenly spread."""
        step = 1 + max(size_wh(self._first)) // 40
        return self._first[::step, ::step]

    def shrunk(self, longest_side: int) -> Array:
        is_enough = max(size_wh(self._first)) >= longest_side
        return shrink_to(self._first if is_enough else self.pixels, longest_side)

    def view(
        self, picture_from_view: Array, wh: tuple[int, int], border: int = cv2.BORDER_REPLICATE
    ) -> Array:
        level, level_from_picture = self._level_for(picture_from_view, wh)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        matrix = level_from_picture @ picture_from_view
        return cv2.warpPerspective(level, matrix, wh, flags=flags, borderMode=border)

    def view_through(
        self,
        warp: Warp,
        target_from_view: Array,
        wh: tuple[int, int],
        border: int = cv2.BORDER_REPLICATE,
    ) -> Array:
        """A view of a target's frame, with the warp's bend taken out."""
        picture_from_view = warp.photo_from_target @ target_from_view
        if warp.bend is None:
            return self.view(picture_from_view, wh, border)
        level, level_from_picture = self._level_for(picture_from_view, wh)
        to_level, bands = Warp(level_from_picture @ warp.photo_from_target, warp.bend), []
        for top in range(0, wh[1], BAND_PX):
            height = min(BAND_PX, wh[1] - top)
            # With a node to spare on each side, since `resize` does not extrapolate.
            x, y = (
                (np.arange(-1, side // LATTICE_PX + 2) + 0.5) * LATTICE_PX - 0.5
                for side in (wh[0], height)
            )
            view_xy = np.dstack(np.meshgrid(x, y + top))
            nodes_xy = to_level.to_photo(project(target_from_view, view_xy.reshape(-1, 2)))
            lattice = nodes_xy.reshape(view_xy.shape).astype(np.float32)
            dense = cv2.resize(lattice, None, fx=LATTICE_PX, fy=LATTICE_PX)
            level_xy = dense[LATTICE_PX:, LATTICE_PX:][:height, : wh[0]]
            band = cv2.remap(level, level_xy, None, cv2.INTER_LINEAR, None, border)
            bands.append(band)
        return np.concatenate(bands)

    def _level_for(self, picture_from_view: Array, wh: tuple[int, int]) -> tuple[Array, Array]:
        """The level that a view is cut from, and `level_from_picture`."""
        frame_xy = box_corners(-0.5, -0.5, wh[0] - 0.5, wh[1] - 0.5)
        step_px = extent(project(picture_from_view, frame_xy)) / extent(frame_xy)
        halvings = 0
        # Bilinear sampling starts to alias at about one and a half pixels a step.
        while 2 << halvings <= 1.1 * step_px and min(self.wh) >> halvings >= 4:
            halvings += 1
        return self.level(halvings), resizing((1 << halvings,) * 2, (1, 1))

    def level(self, halvings: int) -> Array:
        if halvings in self._levels:
            return self._levels[halvings]
        if halvings:
            width, height = (side >> halvings for side in self.wh)
            level = resize(self.level(halvings - 1)[: 2 * height, : 2 * width], (width, height))
        else:
            started = time.perf_counter()
            level = read_rgb(self._file)
            self.late_seconds = time.perf_counter() - started
        return self._levels.setdefault(halvings, level)


class Unseen(Pyramid):
    """What is known of a photo whose pixels were left behind."""

    def __init__(self, wh: tuple[int, int], camera: Camera | None) -> None:
        self.wh, self.camera, self.deep = wh, camera, None

    def level(self, halvings: int) -> Array:
        raise ImageError("An alignment is pickled without its photo. Call `with_photo` on it.")
