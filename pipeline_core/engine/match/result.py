"""Two images and the warps between them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from pipeline_core.engine.match.warps import Projective, Warp, cell_centres, lattice
from pipeline_core.files import claimed_folder, write_bytes, write_json
from pipeline_core.geometry.plane import Array, project, resizing, shift
from pipeline_core.media.images import encode, resize, shrink_to, size_wh

# Pictures are drawn at most this large.
DRAWN_SIDE = 1600
# A warp is smooth, so it is worked out at this many points a side and interpolated.
WARP_SAMPLES = 128


def centred_from_pixels(wh: tuple[int, int]) -> Array:
    return shift(-0.5, -0.5) @ resizing(wh, (2, 2))


def resample(picture: Array, warp: Warp, wh: tuple[int, int], border: int) -> Array:
    """A picture of A, as it lies in B's frame at the size `wh`."""
    pixels_from_centred = np.linalg.inv(centred_from_pixels(size_wh(picture)))
    b_xy = lattice(WARP_SAMPLES)
    coarse = project(pixels_from_centred, warp(b_xy)).reshape(WARP_SAMPLES, WARP_SAMPLES, 2)
    columns, rows = ((np.arange(n) + 0.5) / n * (WARP_SAMPLES - 1) for n in wh)
    x, y = (axis.astype(np.float32) for axis in np.meshgrid(columns, rows))
    source_xy = cv2.remap(coarse.astype(np.float32), x, y, cv2.INTER_LINEAR)
    return cv2.remap(picture, source_xy, None, cv2.INTER_LINEAR, borderMode=border)


def resample_descriptors(descriptors: Array, warp: Warp) -> Array:
    """Unit descriptors of A at the cells of B, and zeros where those fall outside A."""
    count = len(descriptors)
    position = (warp(cell_centres(count)) + 1) * count / 2 - 0.5
    across, down = (
        np.maximum(0, 1 - np.abs(axis[:, None] - np.arange(count))) for axis in position.T
    )
    shares = (down[:, :, None] * across[:, None, :]).reshape(count**2, -1).astype(np.float32)
    mixed = (shares @ descriptors.reshape(count**2, -1)).reshape(descriptors.shape)
    return mixed / (np.linalg.norm(mixed, axis=2, keepdims=True) + 1e-6)


@dataclass(frozen=True, eq=False)
class Described:
    pixels: Array
    descriptors: Array


@dataclass(frozen=True, eq=False)
class Match:
    """Every warp leads from B to A. The last is the finest, and methods use it by default."""

    a: Described = field(repr=False)
    b: Described = field(repr=False)
    warps: dict[str, Warp]

    @property
    def finest(self) -> str:
        return list(self.warps)[-1]

    def to_a(self, b_xy: ArrayLike, warp: str | None = None) -> Array:
        """(N, 2) pixels of B to pixels of A."""
        centred_xy = self.warps[warp or self.finest](project(self._centred_from_b, b_xy))
        return project(self._a_from_centred, centred_xy)

    def warped(self) -> Image.Image:
        """A in B's frame."""
        a, wh = shrink_to(self.a.pixels, DRAWN_SIDE), size_wh(self._drawn_b)
        return Image.fromarray(resample(a, self.warps[self.finest], wh, cv2.BORDER_CONSTANT))

    def overlay(self) -> Image.Image:
        return Image.blend(self.warped(), Image.fromarray(self._drawn_b), 0.5)

    def difference(self) -> Array:
        """For each cell of B, one less the cosine of the descriptors. NaN outside A."""
        theirs = resample_descriptors(self.a.descriptors, self.warps[self.finest])
        distance = 1 - (theirs * self.b.descriptors).sum(axis=2)
        return np.where(theirs.any(axis=2), distance, np.nan)

    def difference_picture(self) -> Image.Image:
        """Bright where the images differ, and plain grey where A shows nothing."""
        difference, ground = self.difference(), self._drawn_b
        levels = (255 * np.nan_to_num(difference).clip(0, 1)).astype(np.uint8)
        heat = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1].copy()
        heat[np.isnan(difference)] = 128
        return Image.fromarray(
            cv2.addWeighted(resize(heat, size_wh(ground)), 0.75, ground, 0.25, 0)
        )

    def to_json(self) -> dict[str, Any]:
        return {"finest": self.finest} | {name: self._in_pixels(name) for name in self.warps}

    def save(self, folder: Path) -> None:
        pictures = {
            "warped.png": self.warped(),
            "overlay.png": self.overlay(),
            "difference.png": self.difference_picture(),
        }
        with claimed_folder(folder, [*pictures, "warp.json"]):
            for name, picture in pictures.items():
                write_bytes(folder / name, encode(np.asarray(picture)))
            write_json(folder / "warp.json", self.to_json())

    def _in_pixels(self, name: str) -> Any:
        warp = self.warps[name]
        if isinstance(warp, Projective):
            a_from_b = self._a_from_centred @ warp.a_from_b @ self._centred_from_b
            return (a_from_b / a_from_b[2, 2]).tolist()
        b_xy = project(np.linalg.inv(self._centred_from_b), lattice(warp.count))
        return {"b_xy": b_xy.round(3).tolist(), "a_xy": self.to_a(b_xy, name).round(3).tolist()}

    @property
    def _drawn_b(self) -> Array:
        return shrink_to(self.b.pixels, DRAWN_SIDE)

    @property
    def _centred_from_b(self) -> Array:
        return centred_from_pixels(size_wh(self.b.pixels))

    @property
    def _a_from_centred(self) -> Array:
        return np.linalg.inv(centred_from_pixels(size_wh(self.a.pixels)))
