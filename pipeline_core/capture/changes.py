"""What has changed between two aligned photos of one target."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.align.alignment import Alignment
from pipeline_core.capture.evening import equally_sharp, relit, unbent
from pipeline_core.geometry import Array, extent, project, resizing
from pipeline_core.images import resize, scaled_wh

# The root of the area at which the two are compared, if both photos have that much.
SIZE_PX = 400
# The rim may show what lies round the target.
RIM_SHARE = 0.015
# Of the area. A smaller change is not reported.
LEAST_SHARE = 0.0012
# In grey levels, and in multiples of the typical difference.
LEAST_STEP, NOISE_MULTIPLE = 14.0, 5.0
# A change has an edge where the difference falls this much within a few pixels. Light has none.
LEAST_EDGE = 0.5
BLOWN_OUT, WASHED_OUT = 250, 0.35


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
    plain = np.linalg.norm(theirs - forward, axis=2)
    limit = max(LEAST_STEP, NOISE_MULTIPLE * float(np.median(plain[seen])) / 2)

    rim = max(2, round(RIM_SHARE * size_px))
    inner = cv2.erode(seen.astype(np.uint8), np.ones((2 * rim + 1,) * 2), borderValue=0) > 0
    labels, doubtful = _regions(difference * inner, theirs - forward, limit)
    contrast = np.abs(np.log(gain / np.median(gain[seen]))) > -np.log(WASHED_OUT)
    glare = (_blown(first) & ~_bright(backward)) | (_blown(second) & ~_bright(forward))
    glare |= _blown(first) & _blown(second) & ~_bright(resize(target.image, wh))
    not_seen = surface & (~in_frame | doubtful | contrast | glare) & (labels == 0)
    return Changes(target_from_view, first, second, labels, not_seen)


def _in_frame(found: Alignment, target_from_view: Array, wh: tuple[int, int]) -> Array:
    y, x = np.mgrid[: wh[1], : wh[0]]
    photo_xy = project(found.pose.photo_from_target @ target_from_view, np.c_[x.ravel(), y.ravel()])
    return ((photo_xy >= -0.5) & (photo_xy < found.photo.wh)).all(axis=1).reshape(x.shape)


def _beyond_slip(seen: Array, expected: Array) -> Array:
    """How far each pixel lies outside the range of those round it, so that a slip counts nothing."""
    near = np.ones((3, 3))
    outside = np.maximum(seen - cv2.dilate(expected, near), cv2.erode(expected, near) - seen)
    return np.linalg.norm(outside.clip(0), axis=2)


def _regions(difference: Array, signed: Array, limit: float) -> tuple[Array, Array]:
    """Numbered changes, and a mask of the soft-edged differences that glare or shade explain."""
    marked = cv2.morphologyEx(
        (difference > limit).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3))
    )
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(marked)
    labels, doubtful = np.zeros_like(parts), np.zeros(parts.shape, bool)
    least_px = LEAST_SHARE * parts.size
    for part in np.flatnonzero(boxes[1:, 4] >= least_px) + 1:
        x, y, width, height, _ = boxes[part]
        box = np.s_[max(0, y - 10) : y + height + 10, max(0, x - 10) : x + width + 10]
        own, step = parts[box] == part, signed[box]
        size = np.linalg.norm(step, axis=2)
        height_of_step = np.percentile(size[own], 75)
        core = (cv2.dilate(own.astype(np.uint8), np.ones((5, 5))) > 0) & (size > height_of_step / 2)
        away = cv2.distanceTransform((~core).astype(np.uint8), cv2.DIST_L2, 3)
        ring = (away > 2) & (away <= 5)
        direction = step[core].mean(axis=0)
        outside = (
            np.mean((step[ring] @ direction).clip(0)) / (np.linalg.norm(direction) + 1e-6)
            if ring.any()
            else 0
        )
        FEATURES.append(
            (
                box,
                own.sum() / parts.size * 100,
                height_of_step / limit,
                outside / height_of_step,
                np.median(size[ring]) / height_of_step,
                np.std(direction) / (np.abs(direction).mean() + 1e-6),
                own.sum() / core.sum(),
                cv2.distanceTransform(core.astype(np.uint8), cv2.DIST_L2, 3).max(),
                height_of_step,
            )
        )
        if 1 - outside / height_of_step > LEAST_EDGE:
            labels[box][core] = labels.max() + 1
        else:
            doubtful[box] |= away <= 5
    return labels, doubtful


FEATURES = []


def _blown(picture: Array) -> Array:
    return cv2.dilate((picture.min(axis=2) >= BLOWN_OUT).astype(np.uint8), np.ones((3, 3))) > 0


def _bright(picture: Array) -> Array:
    return cv2.dilate((picture.min(axis=2) > 200).astype(np.uint8), np.ones((5, 5))) > 0
