"""What has changed between two aligned photos of one target."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.apps.compare.evening import equally_sharp, relit, unbent
from pipeline_core.engine.alignment import Alignment
from pipeline_core.geometry.plane import Array, extent, project, resizing
from pipeline_core.media.images import resize, scaled_wh

# The root of the area at which the two are compared, if both photos have that much.
SIZE_PX = 400
# The rim may show what lies round the target.
RIM_SHARE = 0.015
# Of the area. A smaller change is not reported.
LEAST_SHARE = 0.002
# Differences are distances in RGB.
STEPS, SOFT_STEP = (12, 18, 27, 40, 60, 90), 25
LEAST_CLARITY, MOST_GLARE = 20.0, 0.3
WHITISH, BLOWN_OUT = 200, 245
GLARE_SHARE = 0.01
# Light that changes the contrast by this factor hides what is there.
WASHED_OUT = 0.35


@dataclass(frozen=True)
class Changes:
    """Maps in one front view. Each pixel is changed, not seen, or else unchanged."""

    target_from_view: Array
    before: Array
    after: Array
    # The changed regions, numbered from 1.
    labels: Array
    not_seen: Array


def find_changes(before: Alignment, after: Alignment) -> Changes:
    target = before.pose.target
    size_px = min(SIZE_PX, max(64, min(extent(found.corners) for found in (before, after))))
    wh = scaled_wh(target.wh, size_px / extent(target.corners_xy))
    wh = max(wh[0], 16), max(wh[1], 16)
    target_from_view = resizing(wh, target.wh)
    first, second = (
        f.photo.view(f.pose.photo_from_target @ target_from_view, wh) for f in (before, after)
    )
    in_frame = _in_frame(before, target_from_view, wh) & _in_frame(after, target_from_view, wh)
    surface = resize(target.mask, wh) > 127 if target.kind == "photo" else np.ones_like(in_frame)
    if (in_frame & surface).mean() < 0.05:
        return Changes(target_from_view, first, second, np.zeros(wh[::-1], np.int32), surface)
    second = unbent(second, first)
    ours, theirs = equally_sharp(first, second)
    seen = in_frame & surface
    (forward, gain), (backward, _) = relit(ours, theirs, seen), relit(theirs, ours, seen)
    # A real change shows whichever photo's light the other is put in.
    difference = np.minimum(_beyond_slip(theirs, forward), 2 * _beyond_slip(ours, backward))
    rim = max(2, round(RIM_SHARE * size_px))
    inner = cv2.erode(seen.astype(np.uint8), np.ones((2 * rim + 1,) * 2), borderValue=0) > 0
    reference = resize(target.image, wh)
    glare = _glare(ours, backward, reference) | _glare(theirs, forward, reference)
    glare |= np.abs(np.log(gain / np.median(gain[seen]))) > -np.log(WASHED_OUT)
    changed = _sharp_regions(
        difference * inner, theirs - forward, _new_edges(theirs, forward), glare
    )
    # What differs clearly, but has soft edges, is under a light or a shadow.
    soft = (
        cv2.morphologyEx((difference > SOFT_STEP).astype(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7)))
        > 0
    )
    beside_change = cv2.dilate(changed, np.ones((7, 7))) > 0
    not_seen = surface & (~in_frame | glare | soft) & ~beside_change
    labels = cv2.connectedComponents(changed)[1]
    return Changes(target_from_view, first, second, labels, not_seen)


def _in_frame(found: Alignment, target_from_view: Array, wh: tuple[int, int]) -> Array:
    y, x = np.mgrid[: wh[1], : wh[0]]
    photo_xy = project(found.pose.photo_from_target @ target_from_view, np.c_[x.ravel(), y.ravel()])
    return ((photo_xy >= -0.5) & (photo_xy < found.photo.wh)).all(axis=1).reshape(x.shape)


def _beyond_slip(seen: Array, expected: Array) -> Array:
    """How far each pixel is outside the range of those round it, which forgives a slip."""
    near = np.ones((3, 3))
    outside = np.maximum(seen - cv2.dilate(expected, near), cv2.erode(expected, near) - seen)
    return np.linalg.norm(outside.clip(0), axis=2)


def _new_edges(seen: Array, expected: Array) -> Array:
    """The slope of the difference, in grey levels a pixel, less that of edges which both have."""

    def slope(picture: Array) -> Array:
        dx, dy = (cv2.Sobel(picture, -1, x, 1 - x, scale=1 / 8) for x in (1, 0))
        return np.sqrt((dx * dx + dy * dy).sum(axis=2))

    shared = np.minimum(slope(seen), slope(expected))
    return cv2.dilate(slope(seen - expected) - 0.5 * shared, np.ones((5, 5)))


def _sharp_regions(difference: Array, signed: Array, edges: Array, glare: Array) -> Array:
    """Regions that stand out with an edge all round. Higher steps part a mark from a sheen."""
    changed = np.zeros(difference.shape, np.uint8)
    for least in STEPS:
        marked = cv2.morphologyEx(
            (difference > least).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3))
        )
        _, parts, boxes, _ = cv2.connectedComponentsWithStats(marked)
        for part in np.flatnonzero(boxes[1:, 4] >= LEAST_SHARE * parts.size) + 1:
            x, y, width, height, _ = boxes[part]
            box = np.s_[max(0, y - 12) : y + height + 12, max(0, x - 12) : x + width + 12]
            own = (parts[box] == part).astype(np.uint8)
            outline = max(
                cv2.findContours(own, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len
            )
            column, row = outline[:, 0].T
            away = cv2.distanceTransform(1 - own, cv2.DIST_L2, 3)
            edge = float(np.percentile(edges[box][row, column], 30))
            clarity = _clarity(signed[box][own > 0], signed[box][(away > 3) & (away < 10)], edge)
            if clarity > LEAST_CLARITY and glare[box][away < 10].mean() < MOST_GLARE:
                changed[box] |= own
    return changed


def _clarity(inside: Array, around: Array, edge: float) -> float:
    """High for a difference with a sharp edge, nothing like it nearby, and a colour of its own."""
    step = np.median(np.linalg.norm(inside, axis=1))
    nearby = np.median(np.linalg.norm(around, axis=1)) / step if len(around) else 0
    colour = inside.mean(axis=0).std() / (np.linalg.norm(inside.mean(axis=0)) + 1)
    return float(edge * (colour + 0.05) / (nearby + 0.02))


def _glare(picture: Array, expected: Array, reference: Array) -> Array:
    """Large patches that are nearly white and should not be, with their halo."""
    white = picture.min(axis=2)
    is_odd = (white > expected.min(axis=2) + 40) | (white > BLOWN_OUT) & (
        reference.min(axis=2) < 150
    )
    patches = cv2.morphologyEx(
        ((white > WHITISH) & is_odd).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9))
    )
    _, parts, boxes, _ = cv2.connectedComponentsWithStats(patches)
    large = (boxes[:, 4] > GLARE_SHARE * parts.size)[parts.astype(int)] & (patches > 0)
    return cv2.dilate(large.astype(np.uint8), np.ones((9, 9))) > 0
