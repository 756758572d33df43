"""A rendered target, and the folder in which the pipeline and bundles keep them."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipeline_core.errors import FormatError, TargetError
from pipeline_core.files import read_json, require_format, write_json
from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    box_corners,
    edge_lengths,
    homography_between,
    project,
)
from pipeline_core.media.images import checked_wh, decode, scaled_wh

Kind = Literal["photo", "shape"]
FORMAT = 1
MM_IN_INCH = 25.4
# The side of the cells that networks describe, in pixels.
STRIDE = 8
# What `Target.sprite` shows beyond the box on each side, as a share of the box.
SPRITE_MARGIN = 0.125
FOCUS_FILL = 0.72
# A shape's second pass is this much smaller, so that every cell sees all of it.
SHAPE_FOCUS = 0.48
# Shapes are also sought in the frame stretched this much in height, as a dashcam flattens them.
DASHCAM_STRETCH = 2.5

# `DETAILS` is empty unless the reference is larger than the target's own frame.
DETAILS = "details"
PARTS = {"references": ".png", "masks": ".png", "sprites": ".png", DETAILS: ".jpg"}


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
    # Gives each of `PARTS`.
    encoded: Callable[[str], bytes]
    # Polygons in the pixels of the reference picture.
    regions: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Mapping[str, Any], encoded: Callable[[str], bytes]) -> "Target":
        return cls(
            entry["name"],
            entry["identity"],
            entry["kind"],
            tuple(entry["wh"]),
            np.array(entry["reference_from_target"]),
            entry["size_mm"] and tuple(entry["size_mm"]),
            encoded,
            {name: np.array(xy) for name, xy in entry.get("regions", {}).items()},
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """With its pictures, wherever they lie now."""
        return Target.of, (self.entry, {part: self.encoded(part) for part in PARTS}.__getitem__)

    @property
    def entry(self) -> dict[str, Any]:
        """All but its pictures, as JSON."""
        return {
            "name": self.name,
            "identity": self.identity,
            "kind": self.kind,
            "wh": self.wh,
            "reference_from_target": self.reference_from_target.tolist(),
            "size_mm": self.size_mm,
            "regions": {name: xy.tolist() for name, xy in self.regions.items()},
        }

    @property
    def image(self) -> Array:
        """RGB. A shape is white on black."""
        return _decoded(self, "references")

    @property
    def mask(self) -> Array:
        """255 on a shape's ink and on a photo's opaque part."""
        return _decoded(self, "masks")

    @property
    def sprite(self) -> Array:
        """RGBA: the box and its surroundings, from which views are synthesised."""
        return decode(self.encoded("sprites"))

    @property
    def details(self) -> Array:
        """`image` at `full_wh`, or as it is if no more was kept."""
        return self.image if self.details_wh == self.wh else decode(self.encoded(DETAILS))

    @cached_property
    def details_wh(self) -> tuple[int, int]:
        return self.full_wh if self.full_wh != self.wh and self.encoded(DETAILS) else self.wh

    @cached_property
    def full_wh(self) -> tuple[int, int]:
        """Its size at the resolution of the reference picture."""
        if self.kind == "shape":
            return self.wh
        return scaled_wh(
            front_wh(project(self.reference_from_target, self.corners_xy), self.size_mm), 1
        )

    def known_size_mm(self) -> tuple[float, float]:
        if self.size_mm is None:
            raise TargetError(
                f"{self.name} has no size_mm. Give it one, as with --size-mm 210x297."
            )
        return self.size_mm

    def size_at(self, scale: float = 1.0, dpi: float | None = None) -> tuple[int, int]:
        """Of a front view at `scale` times the reference's resolution, or times `dpi`."""
        if dpi is None:
            return checked_wh(self.full_wh, scale)
        return checked_wh(self.known_size_mm(), scale * dpi / MM_IN_INCH)

    def from_size(self, wh: tuple[int, int]) -> Array:
        """To its own frame from a front view of that size. Their corners map to each other."""
        return homography_between(corners_of(self.kind, wh), self.corners_xy)

    @cached_property
    def is_opaque(self) -> bool:
        return bool(self.mask.min() > 250)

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


@lru_cache(maxsize=32)
def _decoded(target: Target, part: str) -> Array:
    return decode(target.encoded(part))


def front_wh(corners_xy: Array, size_mm: tuple[float, float] | None) -> tuple[float, float]:
    """The pixels that a photo target with these corners takes when it is seen from the front."""
    top, right, bottom, left = edge_lengths(corners_xy)
    width, height = (top + bottom) / 2 + 1, (left + right) / 2 + 1
    return width, width * size_mm[1] / size_mm[0] if size_mm else height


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


def name_key(name: str) -> str:
    """Names match in any letter case and however their accents are encoded, as on a Mac's disk."""
    return unicodedata.normalize("NFC", name).casefold()


def of_kind(targets: Sequence[Target], kind: Kind) -> list[Target]:
    return [target for target in targets if target.kind == kind]


def save_targets(targets: Sequence[Target], folder: Path) -> None:
    for target, part in product(targets, PARTS):
        if content := target.encoded(part):
            (folder / part).mkdir(parents=True, exist_ok=True)
            (folder / part / f"{target.name}{PARTS[part]}").write_bytes(content)
    entries = [target.entry for target in targets]
    write_json(folder / "targets.json", {"format": FORMAT, "targets": entries})


def load_targets(folder: Path) -> list[Target]:
    def pictures(name: str) -> dict[str, bytes]:
        paths = {part: folder / part / f"{name}{suffix}" for part, suffix in PARTS.items()}
        return {
            part: path.read_bytes() if part != DETAILS or path.exists() else b""
            for part, path in paths.items()
        }

    index = read_json(folder / "targets.json")
    try:
        require_format(folder, index["format"], FORMAT)
        return [Target.of(entry, pictures(entry["name"]).__getitem__) for entry in index["targets"]]
    except (KeyError, TypeError, OSError) as error:
        raise FormatError(f"{folder} is damaged: {error}. Restore or rebuild it.") from error
