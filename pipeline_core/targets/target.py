"""A rendered target, and the folder in which the pipeline and bundles keep them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline_core.errors import FormatError, TargetError
from pipeline_core.files import read_json, require_format, write_json
from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    box_corners,
    homography_between,
    project,
)
from pipeline_core.media.images import decode

Kind = Literal["photo", "shape"]
FORMAT = 1
# The side of the cells that networks describe, in pixels.
STRIDE = 8
# What `Target.sprite` shows beyond the box on each side, as a share of the box.
SPRITE_MARGIN = 0.125
FOCUS_FILL = 0.72
# A shape's second pass is this much smaller, so that every cell sees all of it.
SHAPE_FOCUS = 0.48
# Shapes are also sought in the frame stretched this much in height, as a dashcam flattens them.
DASHCAM_STRETCH = 2.5

_decoded = lru_cache(maxsize=8)(decode)


@dataclass(frozen=True, eq=False)
class Target:
    """The target's own frame is the pixel grid of `image`: its box, seen from the front.

    Pictures stay encoded until they are used, so that hundreds of targets open at once.
    """

    name: str
    identity: str
    kind: Kind
    wh: tuple[int, int]
    reference_from_target: Array
    size_mm: tuple[float, float] | None
    image_png: bytes
    mask_png: bytes
    sprite_png: bytes
    # Polygons in the pixels of the reference picture.
    regions: Mapping[str, Array] = field(default_factory=dict)

    @property
    def image(self) -> Array:
        """RGB. A shape is white on black."""
        return _decoded(self.image_png)

    @property
    def mask(self) -> Array:
        """255 on a shape's ink and on a photo's opaque part."""
        return _decoded(self.mask_png)

    @property
    def sprite(self) -> Array:
        """RGBA: the box and its surroundings, from which views are synthesised."""
        return decode(self.sprite_png)

    @property
    def aspect(self) -> float:
        return self.wh[0] / self.wh[1]

    @property
    def focus_aspect(self) -> float:
        return float(focus_aspect(np.asarray(self.aspect), self.kind == "shape"))

    @cached_property
    def corners_xy(self) -> Array:
        return corners_of(self.kind, self.wh)

    @cached_property
    def target_from_unit(self) -> Array:
        return homography_between(UNIT_CORNERS, self.corners_xy)

    def region_xy(self, name: str) -> Array:
        """A named region in the target's own frame."""
        if name not in self.regions:
            raise TargetError(f"{self.name} has no region {name!r}. It has: {list(self.regions)}.")
        return project(np.linalg.inv(self.reference_from_target), self.regions[name])


def corners_of(kind: Kind, wh: tuple[int, int]) -> Array:
    """A photo's box runs through pixel centres, and a shape's along the outer edges of its ink."""
    edge = 0.5 if kind == "shape" else 0.0
    return box_corners(-edge, -edge, wh[0] - 1 + edge, wh[1] - 1 + edge)


def unit_from_sprite(wh: tuple[int, int]) -> Array:
    """From the pixels of a sprite of this size to the square in which the box runs from 0 to 1."""
    edges_xy = box_corners(-0.5, -0.5, wh[0] - 0.5, wh[1] - 0.5)
    return homography_between(edges_xy, UNIT_CORNERS * (1 + 2 * SPRITE_MARGIN) - SPRITE_MARGIN)


def focus_aspect(aspect: Array, is_shape: Array | bool) -> Array:
    """As a second pass sees a target. A thin shape is widened, or its strokes would vanish."""
    return np.where(is_shape, aspect**0.4, aspect)


def focus_size(aspect: Array) -> Array:
    """The root of a target's area in HomoNav's second pass, as a share of the crop's side."""
    return FOCUS_FILL / np.maximum(aspect, 1 / aspect) ** 0.3


def of_kind(targets: Sequence[Target], kind: Kind) -> list[Target]:
    return [target for target in targets if target.kind == kind]


def _picture_paths(folder: Path, name: str) -> list[Path]:
    return [folder / part / f"{name}.png" for part in ("references", "masks", "sprites")]


def save_targets(targets: Sequence[Target], folder: Path) -> None:
    for target in targets:
        pictures = (target.image_png, target.mask_png, target.sprite_png)
        for path, picture in zip(_picture_paths(folder, target.name), pictures, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(picture)
    entries = [
        {
            "name": target.name,
            "identity": target.identity,
            "kind": target.kind,
            "wh": target.wh,
            "reference_from_target": target.reference_from_target.tolist(),
            "size_mm": target.size_mm,
            "regions": {name: xy.tolist() for name, xy in target.regions.items()},
        }
        for target in targets
    ]
    write_json(folder / "targets.json", {"format": FORMAT, "targets": entries})


def load_targets(folder: Path) -> list[Target]:
    index = read_json(folder / "targets.json")
    try:
        require_format(folder, index["format"], FORMAT)
        return [
            Target(
                entry["name"],
                entry["identity"],
                entry["kind"],
                tuple(entry["wh"]),
                np.array(entry["reference_from_target"]),
                entry["size_mm"] and tuple(entry["size_mm"]),
                image.read_bytes(),
                mask.read_bytes(),
                sprite.read_bytes(),
                {name: np.array(xy) for name, xy in entry.get("regions", {}).items()},
            )
            for entry in index["targets"]
            for image, mask, sprite in [_picture_paths(folder, entry["name"])]
        ]
    except (KeyError, TypeError, OSError) as error:
        raise FormatError(f"{folder} is damaged: {error}. Restore or rebuild it.") from error
