"""Judge a shape by its outline and its paint."""

from dataclasses import dataclass

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.measurement import Measurement, Paint
from pipeline_core.engine.texture.judge import OUT_OF_VIEW, spread
from pipeline_core.geometry.plane import extent
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import Model

WHOLE = 0.9
PLAIN_STROKE = "the paint is a plain stroke: it may be a line"


@dataclass(frozen=True)
class Limits:
    least_likeness: float = 0.85
    least_worn_likeness: float = 0.55
    least_exact: float = 0.53
    least_worn_px: float = 45.0
    least_worn_probability: float = 0.5
    least_outline_to_report: float = 0.4
    least_outline_in_frame: float = 0.8
    most_spill: float = 0.2
    most_plainness: float = 0.45
    most_mottle: float = 3.7
    least_clarity: float = 4.5
    least_shape_px: float = 18.0


LIMITS = Limits()


def judge(measured: Measurement, photo: Pyramid, model: Model) -> Alignment | None:
    """None if the shape is not there."""
    paint, size_px = measured.paint, extent(measured.pose.corners_xy)
    assert paint is not None
    if measured.agreement < LIMITS.least_outline_to_report or paint.explained_px <= 0:
        return None
    reason = _doubt_shape(measured, paint, 1.0)
    is_nearly_whole = _credited_likeness(paint, size_px) > LIMITS.least_likeness - 0.02
    may_be_worn = size_px >= LIMITS.least_worn_px and paint.likeness > 0.62 and paint.exact > 0.35
    is_worth_a_look = paint.mottle <= LIMITS.most_mottle and (is_nearly_whole or may_be_worn)
    if reason == PLAIN_STROKE or (reason and not is_worth_a_look):
        return None
    error_px = measured.error_px * model.calibration.error_scales["shape"]
    return Alignment(measured, reason, error_px, score(measured), photo)


def score(measured: Measurement) -> float:
    """A shape must also account for the paint: a straight arrow fits inside a combined one."""
    paint = measured.paint
    assert paint is not None
    explained = 0.5 * np.log(max(paint.explained_px, 1e-3)) - min(paint.spill, 0.3)
    return float(measured.agreement + explained + paint.likeness + paint.exact)


def _doubt_shape(fit: Measurement, paint: Paint, probability: float) -> str | None:
    size_px = extent(fit.pose.corners_xy)
    if size_px < LIMITS.least_shape_px:
        return "it is too small: go closer"
    if fit.share_in_frame < LIMITS.least_outline_in_frame:
        return OUT_OF_VIEW
    if paint.plainness > LIMITS.most_plainness:
        return PLAIN_STROKE
    if paint.spill > LIMITS.most_spill:
        return "the paint goes on beyond it: it may be part of another marking"
    is_beyond_chance = paint.likeness >= WHOLE and size_px >= LIMITS.least_worn_px
    if paint.mottle > LIMITS.most_mottle and not is_beyond_chance:
        return "its ground is not one surface: it may be something else of that shape"
    # Whole paint looks like its drawing. Worn paint does not, but what is left fits exactly.
    is_whole = _credited_likeness(paint, size_px) >= LIMITS.least_likeness
    is_worn = (
        paint.exact >= LIMITS.least_exact
        and paint.likeness >= LIMITS.least_worn_likeness
        and size_px >= LIMITS.least_worn_px
        and probability >= LIMITS.least_worn_probability
        and paint.clarity >= LIMITS.least_clarity
    )
    if not (is_whole or is_worn) or spread(fit) < 0.55:
        return "little of its outline is clear: it is worn away, hidden, or another marking"
    return None


def _credited_likeness(paint: Paint, size_px: float) -> float:
    """Faint and small things look like any drawing by chance."""
    allowance = 0.06 * np.log(min(paint.clarity, 40) / 20) + 0.05 * np.log(min(size_px, 60) / 40)
    # A kerb or a patch of sun can have an arrow's bulk, but not its outline.
    return paint.likeness + allowance + 0.3 * min(paint.exact - 0.6, 0.2)
