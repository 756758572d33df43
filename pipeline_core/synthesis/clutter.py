"""Backgrounds: recoloured crops of a few photos, strewn with shapes, scraps and lettering."""

import string
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from pipeline_core.errors import ParamsError
from pipeline_core.geometry.plane import Array, from_affine
from pipeline_core.media.images import find_pictures, read_rgb, shrink_to
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.synthesis.roads import blobs

LETTERS = list(string.ascii_letters + string.digits + "   ")
HELD_OUT_EVERY = 4


def find_photos(folder: Path, param: str = "backgrounds") -> list[Path]:
    photos = find_pictures([folder]) if folder.is_dir() else []
    if not photos:
        raise ParamsError(
            f"params.yaml: {param} is {folder}, which holds no photo. "
            "Name a folder of photos that do not show your targets."
        )
    return photos


def held_out(photos: Sequence[Path]) -> list[Path]:
    """Those from which the scenes are cut that judge a model."""
    return list(photos[::-HELD_OUT_EVERY])


def for_training(photos: Sequence[Path]) -> list[Path]:
    """The others. A single photo has to serve for both."""
    return sorted({*photos} - {*held_out(photos)}) or list(photos)


def clutter(
    rng: np.random.Generator,
    photos: Sequence[Path],
    wh: tuple[int, int],
    strewn_share: float,
) -> Array:
    """One RGB background."""
    picture = _crop(rng, photos, wh)
    if rng.random() < strewn_share:
        scraps = [_crop(rng, photos, wh) for _ in range(3)]
        palette = np.concatenate([scrap[::37, ::41].reshape(-1, 3) for scrap in scraps])
        largest = rng.uniform(0.15, 0.5) * max(wh)
        for radius in np.sort(largest * 0.05 ** rng.random(rng.integers(5, 90)))[::-1]:
            colour = rng.choice(palette) if rng.random() < 0.7 else rng.integers(0, 256, 3)
            _strew(rng, picture, radius, scraps[rng.integers(3)], colour.tolist())
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.3, 0.7))
    return picture


@lru_cache(maxsize=128)
def _photo(path: Path) -> Pyramid:
    return Pyramid(shrink_to(read_rgb(path), 1024))


def _crop(rng: np.random.Generator, photos: Sequence[Path], wh: tuple[int, int]) -> Array:
    """Bent and recoloured, or a network would learn the few photos by heart."""
    photo = _photo(photos[int(rng.integers(len(photos)))])
    zoom = max(photo.wh) / max(wh) * np.exp(rng.uniform(np.log(0.4), np.log(2.5)))
    photo_from_crop: Array = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)
    photo_from_crop[:, 0] *= np.exp(rng.normal(0, 0.25))
    photo_from_crop[:, 2] = rng.random(2) * photo.wh
    crop = photo.view(from_affine(photo_from_crop), wh, cv2.BORDER_REFLECT)
    reach, size = rng.uniform(0, 0.15), max(wh) * rng.uniform(0.15, 0.4)
    x, y = (
        (axis + reach * size * blobs(rng, wh, size)).astype(np.float32)
        for axis in (np.arange(wh[0])[None], np.arange(wh[1])[:, None])
    )
    crop = cv2.remap(crop, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    if rng.random() < 0.4:
        knots = np.linspace(0, 255, 5)
        tones = knots[:, None] + rng.normal(0, 40, (5, 1)) + rng.normal(0, 20, (5, 3))
        table = np.dstack([np.interp(np.arange(256), knots, curve) for curve in tones.T])
        crop = cv2.LUT(crop, table.clip(0, 255).astype(np.uint8))
    mixing = np.eye(3)[rng.permutation(3)] if rng.random() < 0.4 else np.eye(3)
    mixing = (mixing + rng.normal(0, 0.1, (3, 3))) * rng.uniform(0.6, 1.4)
    return cv2.transform(crop, np.column_stack([mixing, rng.normal(0, 12, 3)]))


def _strew(
    rng: np.random.Generator, picture: Array, radius: float, scrap: Array, colour: list[int]
) -> None:
    height, width = picture.shape[:2]
    centre = rng.random(2) * (width, height)
    x, y = centre.astype(int).tolist()
    kind = rng.random()
    if kind < 0.15:
        text = "".join(rng.choice(LETTERS, rng.integers(3, 14)))
        cv2.putText(picture, text, (x, y), int(rng.integers(5)), 0.2 + radius / 60, colour, 2)
        return
    if kind < 0.25:
        end = (centre + rng.normal(0, 3 * radius, 2)).astype(int).tolist()
        cv2.line(picture, (x, y), end, colour, int(rng.integers(1, 4)), cv2.LINE_AA)
        return
    sides, angle = radius * rng.uniform(0.4, 1.6, 2), rng.uniform(0, 180)
    if kind < 0.5:
        outline = cv2.boxPoints(((x, y), tuple(1.5 * sides), angle))
    elif kind < 0.75:
        outline = np.array(
            cv2.ellipse2Poly((x, y), sides.astype(int).tolist(), int(angle), 0, 360, 15)
        )
    else:
        outline = centre + rng.normal(0, 0.7 * radius, (rng.integers(3, 7), 2))
    polygon = [np.asarray(outline, np.int32)]
    if rng.random() < 0.25:
        cv2.fillPoly(picture, polygon, colour, cv2.LINE_AA)
    else:
        cv2.copyTo(scrap, cv2.fillPoly(np.zeros((height, width), np.uint8), polygon, 1), picture)
