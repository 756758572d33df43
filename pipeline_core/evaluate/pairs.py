"""Geometric matching's measures: PCK on keypoints; LT-ACC, IoU and LOC-ERR on masks."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pipeline_core.console import progress
from pipeline_core.engine.match.fitting import ransac_affine
from pipeline_core.engine.match.matcher import Matcher
from pipeline_core.engine.match.result import Match
from pipeline_core.errors import ImageError
from pipeline_core.evaluate.pair_list import LabelledPair
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import read_pixels, size_wh

ALPHA = 0.1
# Masks are compared at no more pixels than this a side.
MASK_SAMPLES = 256
Scores = dict[str, float]


def pck(found_xy: Array, true_xy: Array) -> float:
    """The percentage within a tenth of the longer side of the box round the true keypoints."""
    limit = ALPHA * np.ptp(true_xy, axis=0).max()
    return 100 * float(np.mean(np.linalg.norm(found_xy - true_xy, axis=1) <= limit))


def mask_scores(a_mask: Array, b_mask: Array, b_xy: Array, a_xy: Array) -> Scores:
    """`b_xy` are whole pixels of B, and `a_xy` where the warp sends them."""
    nearest = a_xy.round().astype(int)
    in_a = np.asarray(((nearest >= 0) & (nearest < size_wh(a_mask))).all(axis=1))
    x, y = np.where(in_a[:, None], nearest, 0).T
    moved, true = a_mask[y, x] & in_a, b_mask[b_xy[:, 1], b_xy[:, 0]]
    scores = {
        "lt_acc": float(np.mean(moved == true)),
        "iou": float((moved & true).sum() / max(1, (moved | true).sum())),
    }
    in_boxes = np.stack([_in_box(a_mask, a_xy), _in_box(b_mask, b_xy)])
    both = ((in_boxes >= 0) & (in_boxes <= 1)).all(axis=(0, 2))
    # With no pixel that lands in the other box, the error is the largest possible.
    offsets = np.abs(in_boxes[0] - in_boxes[1]).sum(axis=1)[both] if both.any() else 2.0
    return scores | {"loc_err": float(np.mean(offsets))}


def score_pairs(matcher: Matcher, pairs: Sequence[LabelledPair]) -> dict[str, Any]:
    """The finest warp's figures, then each warp's, then the finest's for each folder of A."""
    seconds: list[float] = []

    @lru_cache(maxsize=32)
    def describe(path: Path) -> Any:
        started = time.perf_counter()
        described = matcher.describe(path)
        seconds.append(time.perf_counter() - started)
        return described

    by_warp: dict[str, list[Scores]] = defaultdict(list)
    by_folder: dict[str, list[Scores]] = defaultdict(list)
    matching = []
    for pair in progress(pairs, "Matching"):
        a, b = describe(pair.a), describe(pair.b)
        started = time.perf_counter()
        match = matcher.match_described(a, b)
        matching.append(time.perf_counter() - started)
        finest = match.finest
        match = replace(
            match, warps={"ransac": ransac_affine(a.descriptors, b.descriptors)} | match.warps
        )
        for warp, scores in _score(match, pair).items():
            by_warp[warp].append(scores)
        by_folder[pair.a.parent.name].append(by_warp[finest][-1])
    return _means(by_warp[finest]) | {
        "pairs": len(pairs),
        "warps": {warp: _means(scores) for warp, scores in by_warp.items()},
        "folders": {folder: _means(scores) for folder, scores in by_folder.items()},
        "ms": round(1e3 * float(2 * np.median(seconds) + np.median(matching)), 1),
    }


def _score(match: Match, pair: LabelledPair) -> dict[str, Scores]:
    scores: dict[str, Scores] = {warp: {} for warp in match.warps}
    if len(pair.a_xy) >= 2:
        for warp in scores:
            scores[warp]["pck"] = pck(match.to_a(pair.b_xy, warp), pair.a_xy)
    if pair.masks:
        a_mask, b_mask = map(_read_mask, pair.masks, (match.a.pixels, match.b.pixels))
        step = -(-max(b_mask.shape) // MASK_SAMPLES)
        b_xy = np.mgrid[: b_mask.shape[1] : step, : b_mask.shape[0] : step].reshape(2, -1).T
        for warp in scores:
            scores[warp] |= mask_scores(a_mask, b_mask, b_xy, match.to_a(b_xy, warp))
    return scores


def _read_mask(path: Path, image: Array) -> Array:
    """The object is what is bright, or is not 0 in a mask of zeros and ones."""
    pixels = read_pixels(path)
    levels = pixels[..., :3].max(axis=2)
    if pixels.shape[2] == 4 and pixels[..., 3].min() == 0:
        levels = pixels[..., 3]
    if levels.shape != image.shape[:2] or not levels.any():
        raise ImageError(
            f"{path} is empty, or not of its image's size. Give a mask of "
            f"{image.shape[1]}x{image.shape[0]} pixels, with the object in white."
        )
    return np.asarray(levels > levels.max() / 2)


def _in_box(mask: Array, points_xy: Array) -> Array:
    """From 0 to 1 across the box round the mask."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return (points_xy - (x, y)) / np.maximum((width - 1, height - 1), 1)


def _means(scores: list[Scores]) -> Scores:
    keys = dict.fromkeys(key for one in scores for key in one)
    return {k: round(float(np.mean([one[k] for one in scores if k in one])), 3) for k in keys}
