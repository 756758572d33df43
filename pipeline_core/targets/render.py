"""From a user's picture to a canonical reference, its mask and its sprite."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from pipeline_core.errors import TargetError
from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    box_corners,
    homography_between,
    is_front_view,
    project,
)
from pipeline_core.media.images import (
    Encoded,
    encode,
    grey,
    over,
    read_file,
    read_pixels,
    scaled_wh,
    size_wh,
)
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.svg import is_svg, render_svg
from pipeline_core.targets.target import PARTS, Kind, Target, corners_of, front_wh, unit_from_sprite

# Part of every cached target's name. Raise it when targets would come out otherwise.
VERSION = 3
LONGEST_SIDE = 768
SVG_SIDE = 1200
SPRITE_SIDE = 384
LEAST_SIDE = 16
MOST_JPEG_SIDE = 65500
# Each holds its whole picture in memory.
AT_ONCE = 4
# A two-tone picture with more outlines than this (print, a QR code) has texture to match.
MOST_SHAPE_OUTLINES = 12
# Unless its pieces are one row of like stripes, whose areas differ by less than this share.
STRIPE_SPREAD = 0.15


@dataclass(frozen=True)
class Source:
    """A picture, and what its user said of it. With no box or corners, all of it is the target."""

    path: Path
    name: str
    kind: Kind | None = None
    box: Sequence[float] | None = None
    corners: Sequence[Sequence[float]] | None = None
    size_mm: tuple[float, float] | None = None
    # Each is a box, or a polygon's x, y, x, y and so on.
    regions: Mapping[str, Sequence[float]] = field(default_factory=dict)
    # If it is in memory. `path` then only names it.
    picture: Encoded | Array | None = None

    def read(self) -> Encoded | Array:
        return read_file(self.path) if self.picture is None else self.picture

    @property
    def polygons(self) -> dict[str, Array]:
        return {
            name: box_corners(*numbers) if len(numbers) == 4 else np.reshape(numbers, (-1, 2))
            for name, numbers in self.regions.items()
        }

    @property
    def identity(self) -> str:
        """Changes whenever what a network would learn changes."""
        marks = [
            None if m is None else np.ravel(m).astype(float).tolist()
            for m in (self.box, self.corners, self.size_mm)
        ]
        held = self.read()
        content = (
            held.content if isinstance(held, Encoded) else b"%a" % [held.shape] + held.tobytes()
        )
        if self.path.suffix.lower() == ".svg":
            content = content.replace(b"\r\n", b"\n")  # git may rewrite line ends.
        digest = hashlib.sha256(content + repr((self.kind, marks)).encode())
        return f"{self.name}:{digest.hexdigest()[:16]}"


def read_reference(source: Source) -> Array:
    """RGBA."""
    held = source.read()
    if isinstance(held, Encoded) and is_svg(held):
        return render_svg(held, SVG_SIDE)
    pixels = read_pixels(held)
    return pixels if pixels.shape[2] == 4 else cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)


def render_target(source: Source, longest_side: int = LONGEST_SIDE) -> Target:
    rgba = read_reference(source)
    marked_xy = marked_corners(source, size_wh(rgba))
    for name, polygon_xy in source.polygons.items():
        if (polygon_xy < -1).any() or (polygon_xy > size_wh(rgba)).any():
            raise TargetError(
                f"{source.path}: the region {name} lies outside the "
                f"{rgba.shape[1]}x{rgba.shape[0]} image. Give it in that image's pixels."
            )
    if not rgba[..., 3].any():
        raise TargetError(f"{source.path} is empty: it draws nothing. Give a visible picture.")

    if source.kind == "shape" and marked_xy is not None:
        raise TargetError(f"{source.path}: a shape's box is that of its ink. Give it no box.")
    if source.kind != "photo" and marked_xy is None:
        step = -(-max(rgba.shape) // SVG_SIDE)  # A sample of a large photo is enough to tell.
        if source.kind == "shape" or _ink(np.ascontiguousarray(rgba[::step, ::step]))[1]:
            return _shape(source, _ink(rgba)[0], longest_side)
    if marked_xy is None:
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(rgba[..., 3]))
        marked_xy = box_corners(x, y, x + width - 1, y + height - 1)
    return _photo(source, rgba, marked_xy, longest_side)


def render_targets(sources: Iterable[Source], longest_side: int = LONGEST_SIDE) -> list[Target]:
    with ThreadPoolExecutor(min(AT_ONCE, cv2.getNumberOfCPUs())) as pool:
        return list(pool.map(lambda source: render_target(source, longest_side), sources))


def marked_corners(source: Source, wh: tuple[int, int]) -> Array | None:
    if source.box is not None and source.corners is not None:
        raise TargetError(f"{source.path} has both a box and corners. Give one of them.")
    if source.box is not None:
        what, way_out = "box", "Give x0,y0,x1,y1 in pixels, with the top-left corner first."
        given: Array = np.asarray(source.box, float)
    elif source.corners is not None:
        what, way_out = "outline", "Give four corners in pixels, clockwise from the top-left."
        given = np.asarray(source.corners, float)
    else:
        return None
    subject = f"{source.path}: the {what} {','.join(f'{value:g}' for value in given.flat)}"
    if given.size != (4 if what == "box" else 8):
        raise TargetError(f"{subject} has {given.size} numbers. {way_out}")
    corners_xy = box_corners(*given.flat) if what == "box" else given.reshape(4, 2)
    # One pixel of grace, for boxes written as 0,0,width,height.
    if (corners_xy < -1).any() or (corners_xy > wh).any():
        raise TargetError(f"{subject} lies outside the {wh[0]}x{wh[1]} image. {way_out}")
    if not is_front_view(corners_xy) or (what == "box" and given[0] > given[2]):
        raise TargetError(f"{subject} is empty or out of order. {way_out}")
    return corners_xy


def _ink(rgba: Array) -> tuple[Array, bool]:
    """What differs from the ground, 0 to 255, and whether the picture is no more than that."""
    opaque = rgba[..., 3] > 250
    if not opaque.any() or (rgba[..., 3].min() == 0 and _share_off(rgba[opaque][:, :3]) < 0.02):
        ink, is_two_tone = rgba[..., 3], True
    else:
        x, y, width, height = cv2.boundingRect(opaque.astype(np.uint8))
        drawn = rgba[y : y + height, x : x + width]
        rim = np.concatenate([drawn[0], drawn[-1], drawn[:, 0], drawn[:, -1]])
        ground = np.median(rim[rim[:, 3] > 250][:, :3], axis=0)
        contrast = np.maximum.reduce(cv2.split(cv2.absdiff(over(rgba, ground), np.floor(ground))))
        is_ink = contrast > contrast.max() // 2
        full = np.median(contrast[is_ink]) if is_ink.any() else 255
        ink = cv2.convertScaleAbs(contrast, alpha=255 / full)
        if np.mean((ink > 40) & (ink < 215)) >= 0.25 * is_ink.mean():
            return ink, False
        inner = cv2.erode(is_ink.astype(np.uint8), np.ones((3, 3))).astype(bool)
        is_two_tone = _share_off(rgba[inner if inner.any() else is_ink][:, :3]) < 0.02
    outlines, _ = cv2.findContours(
        (ink > 127).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    return ink, is_two_tone and (len(outlines) <= MOST_SHAPE_OUTLINES or _is_a_row(outlines))


def _is_a_row(outlines: Sequence[Array]) -> bool:
    """As a crossing's stripes are. A ladder's frame is one more outline, which may differ."""
    pieces = sorted(outlines, key=cv2.contourArea)[:-1]
    areas = np.array([cv2.contourArea(piece) for piece in pieces])
    boxes = np.array([cv2.boundingRect(piece) for piece in pieces])
    centres_xy = boxes[:, :2] + boxes[:, 2:] / 2
    along, across = np.linalg.svd(centres_xy - centres_xy.mean(axis=0), compute_uv=False)
    return bool(np.ptp(areas) < 2 * STRIPE_SPREAD * areas.mean() and across < 0.02 * along)


def _share_off(colours: Array) -> float:
    """The share of (N, 3) colours that are far from their median."""
    return float(np.mean(np.abs(colours - np.median(colours, axis=0)).max(axis=1) > 40))


def _shape(source: Source, ink: Array, longest_side: int) -> Target:
    x, y, width, height = cv2.boundingRect((ink > 127).astype(np.uint8))
    if max(width, height) < LEAST_SIDE:
        raise TargetError(f"{source.path} shows no shape. Draw it larger, on a plain ground.")
    edges_xy = box_corners(x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5)
    wh = scaled_wh((width, height), min(1, longest_side / max(width, height)))
    reference_from_target = homography_between(corners_of("shape", wh), edges_xy)
    pyramid = Pyramid(np.ascontiguousarray(ink))
    mask = pyramid.view(reference_from_target, wh)
    alpha = _sprite(pyramid, edges_xy, wh)
    sprite = np.dstack([np.full_like(alpha, 255)] * 3 + [alpha])
    image = np.dstack([mask] * 3)
    return _target(source, "shape", reference_from_target, (image, mask, sprite))


def _photo(source: Source, rgba: Array, corners_xy: Array, longest_side: int) -> Target:
    own_wh = front_wh(corners_xy, source.size_mm)
    # A strip may be longer than the longest side.
    scale = min(1, max(longest_side / max(own_wh), LEAST_SIDE / min(own_wh)))
    wh, full_wh = scaled_wh(own_wh, scale), scaled_wh(own_wh, 1)
    if min(wh) < LEAST_SIDE:
        raise TargetError(
            f"{source.path}: the target is only {wh[0]}x{wh[1]} pixels. "
            f"Give a picture or box of at least {LEAST_SIDE} a side."
        )
    reference_from_target = homography_between(corners_of("photo", wh), corners_xy)
    colours = Pyramid(over(rgba, _ground_for(rgba)))
    opacity = Pyramid(np.ascontiguousarray(rgba[..., 3]))
    image = colours.view(reference_from_target, wh)
    if np.ptp(grey(image)) < 8:
        raise TargetError(f"{source.path}: the target is blank. Give a picture with detail in it.")
    mask = opacity.view(reference_from_target, wh)
    sprite = np.dstack(
        [_sprite(colours, corners_xy, wh, cv2.BORDER_REPLICATE), _sprite(opacity, corners_xy, wh)]
    )
    details = b""
    if full_wh != wh and max(full_wh) <= MOST_JPEG_SIDE:
        # Only the box is kept, so a bundle gives away nothing else of the picture or its EXIF.
        reference_from_full = homography_between(corners_of("photo", full_wh), corners_xy)
        details = encode(colours.view(reference_from_full, full_wh), "JPEG")
    return _target(source, "photo", reference_from_target, (image, mask, sprite), details)


def _ground_for(rgba: Array) -> int:
    """White, unless its ink would vanish on that."""
    sample = rgba[:: 1 + len(rgba) // 256, :: 1 + rgba.shape[1] // 256]
    ink = sample[sample[..., 3] > 127][:, :3]
    return 0 if len(ink) and np.mean(ink.min(axis=1) > 200) > 0.5 else 255


def _target(
    source: Source,
    kind: Kind,
    reference_from_target: Array,
    pictures: tuple[Array, Array, Array],
    details: bytes = b"",
) -> Target:
    encoded = dict(zip(PARTS, [*map(encode, pictures), details], strict=True)).__getitem__
    frame = size_wh(pictures[0]), reference_from_target
    return Target(
        source.name, source.identity, kind, *frame, source.size_mm, encoded, source.polygons
    )


def _sprite(
    reference: Pyramid, corners_xy: Array, wh: tuple[int, int], border: int = cv2.BORDER_CONSTANT
) -> Array:
    sprite_wh = scaled_wh(wh, SPRITE_SIDE / max(wh))
    unit_xy = project(np.linalg.inv(unit_from_sprite(sprite_wh)), UNIT_CORNERS)
    return reference.view(homography_between(unit_xy, corners_xy), sprite_wh, border)
