"""What the judge of shapes weighs: figures of the spotter, the fitter and the outline."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from pipeline_core.engine.shape.fitter import Fitted, drawing_of
from pipeline_core.engine.shape.paint import BLACK_LEVEL
from pipeline_core.engine.shape.refine import Refined
from pipeline_core.geometry.plane import Array, extent
from pipeline_core.targets.target import Target

# Logits beyond this say no more.
SURE = 8


class Evidence(NamedTuple):
    # The spotter's logits, and the fitter's.
    centred: float
    painted: float
    same: float
    exact: float
    # Its lead over the next name or pose.
    lead: float
    log_error: float
    # How far the fitter would take it from where the outline left it.
    log_moved_by: float
    log_error_bar: float
    # The overlap of the drawing with the paint as it was laid.
    likeness: float
    # The share that is left, by its levels and by the fitter.
    paint_left: float
    paint_seen: float
    correlation: float
    agreement: float
    exact_share: float
    log_clarity: float
    log_size: float
    # How much more it is squashed one way than the other.
    log_squash: float
    # How much further off one corner is than another.
    log_keystone: float
    share_in_frame: float
    # How much the ground round it varies in hue and in level, and how far the paint is from that.
    log_mottle: float
    log_clutter: float
    log_rise: float


def evidence_of(
    spotted: tuple[float, float], best: Fitted, others: Sequence[Fitted], outline: Refined
) -> Array:
    shape, corners_xy = best.target, outline.pose.corners_xy
    laid, drawing = best.paint[0], drawing_of(shape) / 255
    sides_xy = corners_xy[[1, 3]] + corners_xy[2] - corners_xy[[3, 1]] - corners_xy[0]
    most, least = np.linalg.svd(sides_xy / np.array(shape.wh)[:, None], compute_uv=False)
    depths = shape.corners_xy @ best.photo_from_target[2, :2] + best.photo_from_target[2, 2]
    ground = best.crop[_ring(shape)] + BLACK_LEVEL
    hues, level = ground / ground.sum(axis=1, keepdims=True), np.median(ground.mean(axis=1))
    is_paint = best.paint[1] >= 0.8 * best.paint[1].max()
    rise = abs(best.crop[is_paint].mean() + BLACK_LEVEL - level) + 2
    return np.array(
        Evidence(
            centred=max(spotted[0], -SURE),
            painted=np.clip(spotted[1], -SURE, SURE),
            same=np.clip(best.same, -SURE, SURE),
            exact=np.clip(best.exact, -SURE, SURE),
            lead=min([best.merit - other.merit for other in others] + [SURE / 2]),
            log_error=np.log(best.error),
            log_moved_by=np.log(best.moved_by + 0.003),
            log_error_bar=np.log(outline.error_px / extent(corners_xy)),
            likeness=np.minimum(laid, drawing).sum() / np.maximum(laid, drawing).sum(),
            paint_left=outline.wear.left,
            paint_seen=np.minimum(*best.paint).sum() / (laid.sum() + 1e-6),
            correlation=outline.wear.correlation,
            agreement=float(outline.agrees.mean()),
            exact_share=float(outline.is_exact.mean()),
            log_clarity=np.log(np.clip(outline.clarity, 1, 40)),
            log_size=np.log(min(extent(corners_xy), 100)),
            log_squash=np.log(most / least),
            log_keystone=np.log(np.abs(depths).max() / np.abs(depths).min()),
            share_in_frame=outline.share_in_frame,
            log_mottle=np.log(np.abs(hues - np.median(hues, axis=0)).mean() + 0.002),
            log_clutter=np.log(np.abs(ground.mean(axis=1) - level).mean() / rise + 0.02),
            log_rise=np.log(rise),
        )
    )


@lru_cache(maxsize=1024)
def _ring(shape: Target) -> Array:
    """The ground round its ink in the fitter's crop, clear of the blur."""
    inner, outer = (cv2.dilate(drawing_of(shape), np.ones((side, side))) > 0 for side in (7, 25))
    return outer & ~inner
