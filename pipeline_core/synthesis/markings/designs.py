"""Made-up designs, each in three versions: its drawing, the same as another painter lays it, and
a sibling, which looks like it and is something else."""

import string
import zlib
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array, from_evened, shift, stretch
from pipeline_core.media.images import resize, size_wh
from pipeline_core.synthesis.markings.arrows import as_another_paints, random_arrow, sibling_of
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.roads import blobs

DRAWING, REPAINTED, SIBLING = range(3)
SIDE = 120
GLYPHS = string.ascii_uppercase + 2 * string.digits + "77JJ11TLY"
# The three versions, what the first two mean, and what the sibling means.
Sheets = tuple[list[Array], str, str]


class Design(NamedTuple):
    """Each version fills a box of its own, which runs from -0.5 to 0.5."""

    masks: Array
    aspects: Array
    # Where each version lies if their common strokes meet.
    sheet_from_box: Array
    # From the frame in which the ink is centred and has a deviation of 1 every way.
    box_from_even: Array
    # Designs of one family mean the same, as all left arrows do.
    families: Array
    is_arrow: bool


def random_design(rng: np.random.Generator, materials: Materials) -> Design:
    kinds: list[Callable[[], Sheets]] = [
        lambda: _arrow(rng),
        lambda: _word(rng, materials),
        lambda: _stripes(rng),
        lambda: _symbol(rng, materials),
        lambda: _blot(rng),
    ]
    sheets, name, other_name = kinds[rng.choice(len(kinds), p=[0.58, 0.2, 0.04, 0.13, 0.05])]()
    boxes = np.array([cv2.boundingRect(sheet) for sheet in sheets])
    if boxes[:, 2:].min() < 6 or min(map(_fill, sheets, boxes)) < 0.06:
        return random_design(rng, materials)
    masks = [
        resize(sheet[y : y + height, x : x + width], (SIDE, SIDE))
        for sheet, (x, y, width, height) in zip(sheets, boxes, strict=True)
    ]
    box_from_mask = stretch(1 / SIDE, 1 / SIDE) @ shift(0.5 - SIDE / 2, 0.5 - SIDE / 2)
    return Design(
        np.stack(masks),
        boxes[:, 2] / boxes[:, 3],
        np.stack([shift(*(box[:2] + box[2:] / 2)) @ stretch(*box[2:]) for box in boxes]),
        np.stack([box_from_mask @ from_evened(mask, 1, 1) for mask in masks]),
        np.array([zlib.crc32(one.encode()) for one in (name, name, other_name)]),
        name.startswith("arrow"),
    )


def _fill(sheet: Array, box: Array) -> float:
    return float(cv2.sumElems(sheet)[0] / 255 / box[2:].prod())


def _arrow(rng: np.random.Generator) -> Sheets:
    arrow = random_arrow(rng)
    sibling = sibling_of(rng, arrow)
    sheets = [one.drawn() for one in (arrow, as_another_paints(rng, arrow), sibling)]
    if rng.random() < 0.5:  # Markings are drawn long, for a driver's low view.
        wh = round(len(sheets[0]) * rng.uniform(0.3, 1)), len(sheets[0])
        sheets = [resize(sheet, wh) for sheet in sheets]
    return sheets, arrow.name, sibling.name


def _word(rng: np.random.Generator, materials: Materials) -> Sheets:
    text = "".join(rng.choice(list(GLYPHS), rng.choice([1, 1, 2, 2, 3, 4, 4, 5, 6])))
    at = int(rng.integers(len(text)))
    other = rng.choice([glyph for glyph in GLYPHS if glyph != text[at]])
    siblings = [text[:at] + other + text[at + 1 :], text + other, text[:-1] or other]
    sibling = siblings[rng.choice(3, p=[0.6, 0.2, 0.2])]
    face, weight = int(rng.integers(2**31)), rng.integers(1, (7, 12))
    other_face = int(rng.integers(2**31)) if rng.random() < 0.3 else face
    other_weight = (weight + rng.integers(-3, 4, 2)).clip(1)
    spacing = rng.uniform(0, 12)
    sheets = [
        _lettering(materials, text, face, weight, spacing),
        _lettering(materials, text, other_face, other_weight, spacing * rng.uniform(0.5, 1.6)),
        _lettering(materials, sibling, face, weight, spacing),
    ]
    if rng.random() < 0.25:  # A stencil's bridges.
        for row in rng.integers(35, 85, 2):
            sheets[REPAINTED][row : row + 3] = 0
    width = round(sheets[0].shape[1] * np.exp(rng.uniform(np.log(0.2), 0)))
    return [resize(sheet, (max(width, 160), len(sheet))) for sheet in sheets], text, sibling


def _lettering(
    materials: Materials, text: str, face: int, weight_xy: Array, spacing: float
) -> Array:
    sheet, x = np.zeros((130, 900), np.uint8), 10
    for letter in text:
        glyph = materials.lettering(np.random.default_rng(face), letter, 90)
        left, top, width, height = cv2.boundingRect(glyph)
        glyph = glyph[top : top + height + 1, left : left + width + 1]
        glyph = resize(glyph, (min(width + 1, 90), 70))
        sheet[25:95, x : x + glyph.shape[1]] = glyph
        x += glyph.shape[1] + round(spacing) + int(weight_xy[0]) + 2
    return cv2.dilate(sheet, np.ones(weight_xy[::-1]))


def _stripes(rng: np.random.Generator) -> Sheets:
    """A crossing, or a row of give-way teeth."""
    count, fill, style = int(rng.integers(3, 19)), rng.uniform(0.35, 0.65), rng.random()
    height = int(np.clip(30 * count / np.exp(rng.uniform(0, 1.5)), 40, 300))

    def drawn(count: int, fill: float) -> Array:
        sheet = np.zeros((320, 680), np.uint8)
        for left in 10 + 30 * np.arange(count):
            right = left + round(30 * fill)
            foot = [(left + right) // 2] * 2 if style < 0.12 else [right, left]
            corners_xy = np.array([(left, 10), (right, 10), *((x, 10 + height) for x in foot)])
            cv2.fillPoly(sheet, [corners_xy.astype(np.int32)], 255)
        if style > 0.8:  # A ladder.
            sheet[[*range(10, 18), *range(3 + height, 11 + height)], 10:right] = 255
        return sheet

    other_count = count + int(rng.choice([-2, -1, 1, 2]))
    sheets = [drawn(count, fill), drawn(count, fill * rng.uniform(0.8, 1.2))]
    return [*sheets, drawn(other_count, fill)], f"{count} stripes", f"{other_count} stripes"


def _symbol(rng: np.random.Generator, materials: Materials) -> Sheets:
    """Rings, strokes and panels, as in a bicycle, a wheelchair, a diamond or a logo."""
    parts = [_part(rng) for _ in range(rng.integers(2, 8))]
    drawing = np.maximum.reduce(parts)
    if materials.cutouts and rng.random() < 0.35:
        rgba = resize(materials.cutout(rng), (200, 200))
        is_ink = (rgba[..., 3] > 127) & (rgba[..., :3].mean(axis=2) < 170)
        drawing = np.pad(255 * is_ink.astype(np.uint8), 30)
    elif rng.random() < 0.15:
        drawing = np.maximum(drawing, drawing[:, ::-1])
    elif rng.random() < 0.15:  # Cut out of a panel.
        drawing = np.pad(255 - drawing[20:-20, 20:-20], 20)
    grow = cv2.dilate if rng.random() < 0.6 else cv2.erode
    sibling = np.maximum.reduce([*parts[: len(parts) // 2], _part(rng), _part(rng)])
    repainted = _bent(rng, grow(drawing, np.ones(tuple(rng.integers(1, 6, 2)))), rng.uniform(1, 5))
    return [drawing, repainted, sibling], str(rng.random()), str(rng.random())


def _part(rng: np.random.Generator) -> Array:
    sheet, pick = np.zeros((260, 260), np.uint8), rng.random()
    points_xy = rng.integers(55, 205, (rng.integers(2, 5), 2)).astype(np.int32)
    thickness = int(rng.integers(6, 24))
    if pick < 0.35:
        axes = (rng.uniform(20, 42) * rng.uniform(0.8, 1.1, 2)).astype(int).tolist()
        ring = thickness // 2 + 3 if pick < 0.27 else -1
        cv2.ellipse(sheet, points_xy[0].tolist(), axes, 0, 0, 360, 255, ring)
    elif pick < 0.5 and len(points_xy) > 2:
        cv2.fillPoly(sheet, [points_xy], 255)
    else:
        cv2.polylines(sheet, [points_xy], bool(rng.random() < 0.4), 255, thickness)
    return sheet


def _blot(rng: np.random.Generator) -> Sheets:
    """A spill or a patch of sun. Its sibling is another on the same spot."""
    bulk = cv2.GaussianBlur(_part(rng), (0, 0), 10).astype(np.float32)
    first, second = (
        255 * (bulk * (1 + 0.6 * blobs(rng, size_wh(bulk), 25)) > 0.4 * bulk.max()).astype(np.uint8)
        for _ in range(2)
    )
    return [first, _bent(rng, first, 2), second | _part(rng)], str(rng.random()), str(rng.random())


def _bent(rng: np.random.Generator, sheet: Array, reach_px: float) -> Array:
    axes = np.indices(sheet.shape)[::-1]
    x, y = (np.asarray(a + reach_px * blobs(rng, size_wh(sheet), 90), np.float32) for a in axes)
    return cv2.remap(sheet, x, y, cv2.INTER_LINEAR)
