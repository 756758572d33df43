"""Judge a photo target by how much of the reference agrees with the photo, and where."""

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.reasons import why_little_matches
from pipeline_core.geometry.plane import extent
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import Model, Thresholds

# The target is cut into this many regions a side, to see where the agreement lies.
REGIONS = 4
LEAST_AGREEMENT_IN_REGION = 0.25
OUT_OF_VIEW = "too little of it is in view to fix its corners: step back"


def judge(measured: Measurement, photo: Pyramid, model: Model) -> Alignment | None:
    """None if the target is not there."""
    if measured.agreement < model.thresholds.least_agreement_to_report:
        return None
    reason = _doubt(measured, photo, model.thresholds) or measured.doubt
    error_px = measured.error_px * model.calibration.error_scales["photo"]
    score = measured.agreement + 0.3 * measured.colour_match
    return Alignment(measured, reason, error_px, score, photo)


def _doubt(fit: Measurement, photo: Pyramid, thresholds: Thresholds) -> str | None:
    if fit.agreement < thresholds.least_agreement or fit.agrees.sum() < thresholds.least_patches:
        count = f"{fit.agrees.sum()} of {len(fit.agrees)}"
        return f"{why_little_matches(fit.pose, photo)} (only {count} patches match)"
    if spread(fit) < thresholds.least_spread:
        return "only one part matches: it is mostly hidden, or a look-alike"
    if fit.colour_match < thresholds.least_colour_match:
        return "its pattern matches but its colours do not: it may be another edition"
    is_sliver = fit.agreement * fit.share_in_frame < thresholds.least_share_of_whole
    if is_sliver or fit.error_px > thresholds.most_relative_error * extent(fit.pose.corners_xy):
        return OUT_OF_VIEW
    return None


def spread(fit: Measurement) -> float:
    """The share of the regions in frame that agree."""
    region = (fit.unit_xy * REGIONS).astype(int) @ (1, REGIONS)
    patches = np.bincount(region)
    agreeing = np.bincount(region, fit.agrees)
    return float(np.mean(agreeing[patches > 0] >= LEAST_AGREEMENT_IN_REGION * patches[patches > 0]))
