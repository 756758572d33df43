"""Judge a fit by how much of the reference agrees with the photo, and where."""

import numpy as np

from pipeline_core.align.alignment import Alignment, Verdict
from pipeline_core.align.colour import colour_match
from pipeline_core.align.refine import Fit
from pipeline_core.bundle import Thresholds
from pipeline_core.geometry import extent
from pipeline_core.images import Pyramid

# The target is cut into this many regions a side, to see where the agreement lies.
REGIONS = 4
LEAST_AGREEMENT_IN_REGION = 0.25


def judge(fit: Fit, photo: Pyramid, thresholds: Thresholds) -> Alignment | None:
    """None if the target is not there."""
    agreement = float(fit.agrees.mean())
    if agreement < thresholds.least_agreement_to_report:
        return None
    reason = _doubt(fit, photo, agreement, thresholds)
    verdict: Verdict = "uncertain" if reason else "aligned"
    return Alignment(
        fit.pose.target.name, verdict, reason, fit.error_px, agreement, fit.pose, photo
    )


def _doubt(fit: Fit, photo: Pyramid, agreement: float, thresholds: Thresholds) -> str | None:
    if agreement < thresholds.least_agreement or fit.agrees.sum() < thresholds.least_patches:
        count = f"{fit.agrees.sum()} of {len(fit.agrees)}"
        return f"only {count} patches match: it is hidden, blurred or too small"
    if _spread(fit) < thresholds.least_spread:
        return "only one part matches: it is mostly hidden, or a look-alike"
    if colour_match(fit, photo) < thresholds.least_colour_match:
        return "its pattern matches but its colours do not: it may be another edition"
    is_sliver = agreement * fit.share_in_frame < thresholds.least_share_of_whole
    if is_sliver or fit.error_px > thresholds.most_relative_error * extent(fit.pose.corners_xy):
        return "too little of it is in view to fix its corners"
    return None


def _spread(fit: Fit) -> float:
    """The share of the regions in frame that agree."""
    region = (fit.unit_xy * REGIONS).astype(int) @ (1, REGIONS)
    patches = np.bincount(region)
    agreeing = np.bincount(region, fit.agrees)
    return float(np.mean(agreeing[patches > 0] >= LEAST_AGREEMENT_IN_REGION * patches[patches > 0]))
