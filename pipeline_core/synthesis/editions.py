"""A made-up picture, and another edition of it."""

from itertools import compress, pairwise
from typing import Literal, NamedTuple

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import grey, resize, scaled_wh, size_wh
from pipeline_core.synthesis.clutter import clutter
from pipeline_core.synthesis.drawings import drawing, word
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.pictures import SIGN_COLOURS, picture

Change = Literal["strokes", "panel", "colours", "reflowed"]
BLOCKS = 6


class Editions(NamedTuple):
    # RGBA.
    first: Array
    second: Array
    # The height of what was exchanged.
    detail_px: float


def editions(
    rng: np.random.Generator,
    materials: Materials,
    change: Change,
    size_px: int,
    is_page: bool = False,
) -> Editions:
    if change == "strokes" and rng.random() < 0.15:
        is_marker = not is_page and rng.random() < 0.4
        return _other_marker(rng, size_px) if is_marker else _other_page(rng, materials, size_px)
    is_page |= rng.random() < {"strokes": 0.3, "panel": 0.2, "colours": 0, "reflowed": 0.9}[change]
    base = _page(rng, rng, materials, size_px) if is_page else picture(rng, materials, size_px)
    if change == "strokes":
        return _other_strokes(rng, materials, base, is_page)
    if change == "panel":
        return _other_panel(rng, materials, base)
    return _other_colours(rng, base) if change == "colours" else _reflowed(rng, base)


def _page(
    rng: np.random.Generator, wording: np.random.Generator, materials: Materials, size_px: int
) -> Array:
    """Lines of print in columns, perhaps ruled, so that one row looks much like the next."""
    aspect = rng.uniform(0.68, 1) if rng.random() < 0.8 else rng.uniform(1, 1.6)
    width, height = scaled_wh((aspect**0.5, aspect**-0.5), size_px)
    rgba = np.full((height, width, 4), 255, np.uint8)
    rgba[..., :3] = rng.integers(215, 256)
    letter_px, ink = (
        max(7, min(size_px, 600) * rng.uniform(0.014, 0.04)),
        np.full(3, rng.integers(80)),
    )
    line = materials.lettering(rng, " ".join(word(wording) for _ in range(30)), letter_px)
    pitch, margin = int(letter_px * rng.uniform(1.3, 3.5)), int(width * rng.uniform(0.03, 0.12))
    edges = np.linspace(margin, width - margin, rng.integers(2, 5), dtype=int)
    is_ruled, rule = rng.random() < 0.5, (*(ink + rng.integers(120)).tolist(), 255)
    title = materials.lettering(rng, f"{word(wording)} {word(wording)}", 1.6 * letter_px)
    _stamp(rgba, title, ink, (margin, margin // 2))
    # Some are in blocks, with blank paper between them.
    is_blank = rng.random((BLOCKS, len(edges))) < rng.uniform(-0.6, 0.6)
    for y in range(margin + int(3 * letter_px), height - margin - pitch, pitch):
        for left, right in compress(pairwise(edges), ~is_blank[BLOCKS * y // height]):
            text = np.roll(line, wording.integers(line.shape[1]), axis=1)
            length = int((right - left) * wording.uniform(0.3, 0.95))
            _stamp(rgba, text[:, :length], ink, (left + 3, y))
            if is_ruled:
                cv2.rectangle(rgba, (left, y - 2), (right, y + pitch - 2), rule)
    return rgba


def _other_strokes(
    rng: np.random.Generator, materials: Materials, base: Array, is_page: bool
) -> Editions:
    """Letters, a pictogram or a code, on a plate or straight on the picture."""
    wh, kind = np.array(size_wh(base)), rng.random()
    shares = (0.025, 0.07) if is_page else (0.035, 0.7) if kind < 0.75 else (0.25, 0.9)
    detail_px = min(np.sqrt(wh.prod()) * np.exp(rng.uniform(*np.log(shares))), 0.9 * wh.min())
    if is_page or kind < 0.75:
        masks = _two_texts(rng, materials, detail_px, int(np.clip(wh[0] / detail_px, 1, 12)))
    elif kind < 0.84:
        masks = [resize(drawing(rng, materials, 0.3), (int(detail_px),) * 2) for _ in range(2)]
    else:
        bits = rng.random((int(4 * 6.5 ** rng.random()),) * 2) < 0.5
        masks = [
            cv2.resize(np.uint8(255 * one), (int(detail_px),) * 2, interpolation=cv2.INTER_NEAREST)
            for one in (bits, bits ^ (rng.random(bits.shape) < rng.uniform(0.15, 0.5)))
        ]
        detail_px *= 3 / len(bits)
    box_wh = np.minimum(np.max([size_wh(mask) for mask in masks], axis=0), wh)
    centre_xy = box_wh / 2 + (wh - box_wh) * rng.beta(2, 2, 2)
    margin = detail_px * rng.uniform(0.15, 0.7)
    (x0, y0), (x1, y1) = (centre_xy + [[-1], [1]] * (box_wh / 2 + margin)).clip(0).astype(int)
    plate = base[y0:y1, x0:x1]
    ground = np.median(plate[..., :3], axis=(0, 1))
    if is_page or rng.random() < 0.8 or plate[..., 3].min() < 255:
        ground = ground if is_page or rng.random() < 0.5 else SIGN_COLOURS[rng.integers(6)]
        plate[:] = *ground, 255
    inks = np.vstack([SIGN_COLOURS, SIGN_COLOURS[4:], rng.integers(0, 256, (3, 3))])
    ink = rng.choice(inks[np.abs((inks - ground) @ (0.3, 0.6, 0.1)) > 80])
    pair, is_centred = [base, base.copy()], rng.random() < 0.5
    for rgba, mask in zip(pair, masks, strict=True):
        _stamp(rgba, mask, ink, centre_xy - np.divide(size_wh(mask) if is_centred else box_wh, 2))
    return Editions(pair[0], pair[1], detail_px)


def _other_page(rng: np.random.Generator, materials: Materials, size_px: int) -> Editions:
    """The same rules and font, with other words."""
    layout = rng.integers(2**31)
    first, second = (_page(np.random.default_rng(layout), rng, materials, size_px) for _ in "12")
    return Editions(first, second, 0.025 * size_px)


def _other_marker(rng: np.random.Generator, size_px: int) -> Editions:
    """A fiducial: a few bits in a black frame, perhaps with a white margin."""
    bits = rng.random((rng.integers(4, 8),) * 2) < 0.5
    frame, margin = int(rng.integers(1, 3)), int(rng.integers(2))
    first, second = (
        np.pad(np.pad(np.uint8(240 * one), frame), margin, constant_values=240)
        for one in (bits, bits ^ (rng.random(bits.shape) < rng.uniform(0.2, 0.5)))
    )
    pair = (
        cv2.resize(one, (size_px, size_px), interpolation=cv2.INTER_NEAREST)
        for one in (first, second)
    )
    first_rgba, second_rgba = (cv2.cvtColor(one, cv2.COLOR_GRAY2RGBA) for one in pair)
    return Editions(first_rgba, second_rgba, 3 * size_px / len(first))


def _two_texts(
    rng: np.random.Generator, materials: Materials, height_px: float, most: int
) -> list[Array]:
    """In one font, and often with only one letter changed."""
    text = word(rng, 1, most)
    letters = list("0123456789" if rng.random() < 0.5 else "ABCDEFGHJKLMNPRSTUVWXYZ")
    first, second, seed = list(text), list(text), rng.integers(2**31)
    for index in rng.permutation(len(text))[: 1 if rng.random() < 0.6 else len(text)]:
        first[index], second[index] = rng.choice(letters, 2, replace=False)
    return [
        materials.lettering(np.random.default_rng(seed), "".join(one), max(8, 1.3 * height_px))
        for one in (first, second)
    ]


def _other_panel(rng: np.random.Generator, materials: Materials, base: Array) -> Editions:
    wh = np.array(size_wh(base))
    width, height = (wh * rng.uniform((0.45, 0.3), (0.92, 0.65))).astype(int).tolist()
    x, y = ((wh - (width, height)) * rng.uniform(0.15, 0.85, 2)).astype(int).tolist()
    pair, frame = [base, base.copy()], (*SIGN_COLOURS[rng.integers(6)].tolist(), 255)
    frame_px = int(rng.integers(0, 12))
    if rng.random() < 0.4:  # A series, whose issues share only a banner.
        x, width, height, frame_px = 0, int(wh[0]), int(wh[1] * rng.uniform(0.5, 0.7)), 0
        y = int(wh[1] - height) * int(rng.random() < 0.75)
    for rgba in pair:
        cv2.rectangle(rgba, (x, y), (x + width - 1, y + height - 1), frame, frame_px + 1)
        rgba[y : y + height, x : x + width, 3] = 255
        rgba[y : y + height, x : x + width, :3] = clutter(
            rng, materials.photos, (width, height), 0.5
        )
    return Editions(pair[0], pair[1], min(width, height) / 4)


def _other_colours(rng: np.random.Generator, base: Array) -> Editions:
    """The same brightness, with every hue turned."""
    luma_chroma = cv2.cvtColor(base[..., :3], cv2.COLOR_RGB2YCrCb)
    turn = np.eye(3, 4)
    turn[1:, 1:] = cv2.getRotationMatrix2D((128, 128), rng.uniform(100, 260), 1)
    turned = cv2.cvtColor(cv2.transform(luma_chroma, turn), cv2.COLOR_YCrCb2RGB)
    return Editions(base, np.dstack([turned, base[..., 3]]), len(base) / 4)


def _reflowed(rng: np.random.Generator, base: Array) -> Editions:
    """A column, or all of the page, has moved down by a line from some row on."""
    width, height = size_wh(base)
    columns = np.s_[: int(width * min(1, rng.uniform(0.35, 1.15)))]
    drop = max(3, int(height * rng.uniform(0.008, 0.035)))
    # It parts between two lines.
    first = int(height * rng.uniform(0.2, 0.6))
    top = first + int(grey(base[first : first + height // 10, columns, :3]).std(axis=1).argmin())
    moved = base.copy()
    moved[top + drop :, columns] = base[top:-drop, columns]
    moved[top : top + drop, columns] = base[top : top + 1, columns]
    flip = np.s_[:, :: rng.choice([-1, 1])]
    return Editions(base[flip].copy(), moved[flip].copy(), 3 * drop)


def _stamp(rgba: Array, mask: Array, ink: Array, xy: Array | tuple[int, int]) -> None:
    x, y = np.maximum(xy, 0).astype(int)
    under = rgba[y : y + mask.shape[0], x : x + mask.shape[1], :3]
    share = mask[: under.shape[0], : under.shape[1], None] / np.float32(255)
    under[:] = under + share * (np.float32(ink) - under)
