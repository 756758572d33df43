"""Judge a fit by how much of the reference agrees with the photo, and where."""

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.measurement import Fit, Paint
from pipeline_core.engine.reasons import why_little_matches
from pipeline_core.engine.shape.restarts import WHOLE
from pipeline_core.engine.texture.colour import colour_match
from pipeline_core.geometry.plane import extent
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import Thresholds

# The target is cut into this many regions a side, to see where the agreement lies.
REGIONS = 4
LEAST_AGREEMENT_IN_REGION = 0.25
# A doubtful shape is reported if its likeness falls this little short, or it has this support.
NEARLY_WHOLE, WELL_VOTED = 0.02, 9
PLAIN_STROKE = "the paint is a plain stroke: it may be a line"
OUT_OF_VIEW = "too little of it is in view to fix its corners: step back"


def judge(fit: Fit, photo: Pyramid, thresholds: Thresholds) -> Alignment | None:
    """None if the target is not there."""
    if fit.paint:
        if fit.agreement < thresholds.least_outline_to_report or fit.paint.explained_px <= 0:
            return None
        reason = _doubt_shape(fit, fit.paint, thresholds)
        if reason == PLAIN_STROKE or (reason and not _is_worth_a_look(fit, fit.paint, thresholds)):
            return None
        # A shape must also account for the paint: a straight arrow fits inside a combined one.
        score = fit.agreement - min(fit.paint.spill, 0.3) + 0.5 * np.log(fit.paint.explained_px)
        score += fit.paint.likeness + fit.paint.exact
    else:
        if fit.agreement < thresholds.least_agreement_to_report:
            return None
        colours = colour_match(fit, photo)
        reason = _doubt_photo(fit, photo, colours, thresholds)
        score = fit.agreement + 0.3 * colours
    error_px = fit.error_px * thresholds.error_scales[fit.pose.target.kind]
    return Alignment(fit, reason, error_px, float(score), photo)


def _doubt_photo(fit: Fit, photo: Pyramid, colours: float, thresholds: Thresholds) -> str | None:
    if fit.agreement < thresholds.least_agreement or fit.agrees.sum() < thresholds.least_patches:
        count = f"{fit.agrees.sum()} of {len(fit.agrees)}"
        return f"{why_little_matches(fit.pose, photo)} (only {count} patches match)"
    if _spread(fit) < thresholds.least_spread:
        return "only one part matches: it is mostly hidden, or a look-alike"
    if colours < thresholds.least_colour_match:
        return "its pattern matches but its colours do not: it may be another edition"
    is_sliver = fit.agreement * fit.share_in_frame < thresholds.least_share_of_whole
    if is_sliver or fit.error_px > thresholds.most_relative_error * extent(fit.pose.corners_xy):
        return OUT_OF_VIEW
    return None


def _doubt_shape(fit: Fit, paint: Paint, thresholds: Thresholds) -> str | None:
    size_px = extent(fit.pose.corners_xy)
    if size_px < thresholds.least_shape_px:
        return "it is too small: go closer"
    if fit.share_in_frame < thresholds.least_outline_in_frame:
        return OUT_OF_VIEW
    if paint.plainness > thresholds.most_plainness:
        return PLAIN_STROKE
    if paint.spill > thresholds.most_spill:
        return "the paint goes on beyond it: it may be part of another marking"
    is_beyond_chance = paint.likeness >= WHOLE and size_px >= thresholds.least_worn_px
    if paint.mottle > thresholds.most_mottle and not is_beyond_chance:
        return "its ground is not one surface: it may be something else of that shape"
    # Whole paint looks like its drawing. Worn paint does not, but what is left fits exactly.
    is_whole = _credited_likeness(paint, size_px) >= thresholds.least_likeness
    is_worn = (
        paint.exact >= thresholds.least_exact
        and paint.likeness >= thresholds.least_worn_likeness
        and size_px >= thresholds.least_worn_px
        and fit.pose.support >= thresholds.least_worn_support
        and paint.clarity >= thresholds.least_clarity
    )
    if not (is_whole or is_worn) or _spread(fit) < thresholds.least_spread:
        return "little of its outline is clear: it is worn away, hidden, or another marking"
    return None


def _credited_likeness(paint: Paint, size_px: float) -> float:
    """Faint and small things look like any drawing by chance."""
    allowance = 0.06 * np.log(min(paint.clarity, 40) / 20) + 0.05 * np.log(min(size_px, 60) / 40)
    # A kerb or a patch of sun can have an arrow's bulk, but not its outline.
    return paint.likeness + allowance + 0.3 * min(paint.exact - 0.6, 0.2)


def is_worth_reporting(answer: Alignment, thresholds: Thresholds) -> bool:
    """Any photo is full of things that are a little like an arrow."""
    paint, size_px = answer.fit.paint, extent(answer.corners)
    if paint is None or answer.verdict == "aligned":
        return True
    is_nearly_whole = _credited_likeness(paint, size_px) > thresholds.least_likeness - NEARLY_WHOLE
    may_be_worn = size_px >= thresholds.least_worn_px and answer.pose.support >= WELL_VOTED
    return paint.mottle <= thresholds.most_mottle and (is_nearly_whole or may_be_worn)


def _is_worth_a_look(fit: Fit, paint: Paint, thresholds: Thresholds) -> bool:
    """Whether a doubtful shape is kept for another start to improve on."""
    is_voted_for = fit.pose.support > thresholds.least_worn_support and paint.exact > 0.35
    return paint.likeness > (0.62 if is_voted_for else thresholds.least_likeness)


def _spread(fit: Fit) -> float:
    """The share of the regions in frame that agree."""
    region = (fit.unit_xy * REGIONS).astype(int) @ (1, REGIONS)
    patches = np.bincount(region)
    agreeing = np.bincount(region, fit.agrees)
    return float(np.mean(agreeing[patches > 0] >= LEAST_AGREEMENT_IN_REGION * patches[patches > 0]))
