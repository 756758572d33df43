"""What made-up pictures are made of: openly licensed photos, cut-outs and fonts."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipeline_core.console import progress
from pipeline_core.errors import ParamsError
from pipeline_core.files import files_under
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import read_pixels, read_rgb, shrink_to
from pipeline_core.store.pretraining_params import Sources

PHOTO_SIDE, CUTOUT_SIDE = 900, 224
# Smaller photos are previews, and larger cut-outs take seconds to decode.
LEAST_PHOTO_SIDE, MOST_CUTOUT_SIDE = 400, 1600
# These come with matplotlib, so every installation that trains has them.
BUILT_IN_FONTS = ("DejaVuS*[!y].ttf", "STIXGeneral*.ttf", "cm[br]10.ttf", "cmss10.ttf")


@dataclass(frozen=True)
class Materials:
    photos: Sequence[Path]
    cutouts: Sequence[Path]
    fonts: Sequence[Path]

    @classmethod
    def of_photos(cls, photos: Sequence[Path]) -> "Materials":
        folder = Path(matplotlib.get_data_path(), "fonts/ttf")
        return cls(photos, [], sorted(f for name in BUILT_IN_FONTS for f in folder.glob(name)))

    @classmethod
    def read(cls, folder: Path) -> "Materials":
        """A folder that `collect` filled."""
        photos, cutouts, fonts = (files_under(folder / n) for n in ("photos", "cutouts", "fonts"))
        return cls(photos, cutouts, [*fonts, *cls.of_photos(photos).fonts])

    def lettering(self, rng: np.random.Generator, text: str, size_px: float) -> Array:
        """A tight mask of the text in any of the fonts."""
        face = _font(self.fonts[int(rng.integers(len(self.fonts)))], int(size_px))
        stroke = int(size_px * 0.04 * (rng.random() < 0.3))
        x0, y0, x1, y1 = map(int, face.getbbox(text, stroke_width=stroke))
        sheet = Image.new("L", (max(2, x1 - x0), max(2, y1 - y0)))
        ImageDraw.Draw(sheet).text((-x0, -y0), text, 255, face, stroke_width=stroke)
        return np.asarray(sheet)

    def cutout(self, rng: np.random.Generator) -> Array:
        """RGBA, without its empty margins."""
        rgba = np.asarray(
            Image.open(self.cutouts[int(rng.integers(len(self.cutouts)))]).convert("RGBA")
        )
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(rgba[..., 3]))
        return rgba[y : y + height, x : x + width] if min(width, height) > 1 else rgba


@lru_cache(maxsize=4096)
def _font(path: Path, size_px: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size_px, layout_engine=ImageFont.Layout.BASIC)


def collect(root: Path, sources: Sources, folder: Path) -> dict[str, int]:
    """Copy the sources into one small folder, and return how many of each kind it has."""
    photos = [p for p in _matching(root, sources.photos) if min(_wh(p)) >= LEAST_PHOTO_SIDE]
    cutouts = [p for p in _matching(root, sources.cutouts) if max(_wh(p)) <= MOST_CUTOUT_SIDE]
    cutouts = [cutouts[i] for i in np.random.default_rng(0).permutation(len(cutouts))]
    kinds = {
        "photos": photos,
        "cutouts": cutouts[: sources.most_cutouts],
        "fonts": _matching(root, sources.fonts),
    }
    for kind, paths in kinds.items():
        (folder / kind).mkdir(parents=True)
        for index, path in enumerate(progress(paths, kind.title())):
            copy = folder / kind / f"{index:05}{path.suffix}"
            if kind == "photos":
                picture = Image.fromarray(shrink_to(read_rgb(path), PHOTO_SIDE))
                picture.save(copy.with_suffix(".jpg"), quality=85)
            elif kind == "cutouts":
                picture = Image.fromarray(shrink_to(read_pixels(path), CUTOUT_SIDE))
                picture.save(copy.with_suffix(".webp"), quality=70, alpha_quality=60, method=2)
            else:
                shutil.copyfile(path, copy)
    return {kind: len(paths) for kind, paths in kinds.items()}


def _matching(root: Path, patterns: Sequence[str]) -> list[Path]:
    found = []
    for pattern in patterns:
        if not (paths := [p for p in root.glob(pattern) if p.is_file() and not p.is_symlink()]):
            raise ParamsError(f"params.yaml: no file matches {pattern}. Run `make pretrain`.")
        found += sorted(paths)
    return found


def _wh(path: Path) -> tuple[int, int]:
    with Image.open(path) as image:
        return image.size
