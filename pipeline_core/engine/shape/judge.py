"""Judge a shape with weights fitted on all that the search measures in made-up streets."""

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.reasons import OUT_OF_VIEW, TOO_SMALL, Reason
from pipeline_core.engine.shape.evidence import Evidence
from pipeline_core.geometry.fitting import sigmoid
from pipeline_core.geometry.plane import Array
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import Model

# Among a model's odds: that one of the shapes is there, and that this is its name and its pose.
THERE, RIGHT = "shape there", "shape right"
# And the log of each, from which a marking is listed and is aligned.
LISTED, ALIGNED = "shape listed", "shape aligned"
TERMS = 1 + len(Evidence._fields)


def judge(measured: Measurement, photo: Pyramid, model: Model) -> Alignment | None:
    """None if the shape is not there."""
    assert measured.paint is not None
    right = log_odds(measured, model, RIGHT)
    is_aligned = right > model.calibration.odds[ALIGNED][0]
    if not is_aligned and log_odds(measured, model, THERE) < model.calibration.odds[LISTED][0]:
        return None
    reason = None if is_aligned else _reason(Evidence(*measured.paint.evidence))
    error_px = measured.error_px * model.calibration.error_scales["shape"]
    return Alignment(measured, reason, float(sigmoid(right)), error_px, right, photo)


def log_odds(measured: Measurement, model: Model, question: str) -> float:
    assert measured.paint is not None
    return float(terms(measured.paint.evidence) @ model.calibration.odds[question])


def terms(evidence: Array) -> Array:
    return np.append(1, evidence)


def _reason(evidence: Evidence) -> Reason:
    """Only the words: the verdict is in already."""
    if evidence.share_in_frame < 0.9:
        return OUT_OF_VIEW
    if evidence.paint_left < 0.6:
        return Reason.of("worn", "it is too worn to be sure of its design or of its ends")
    if evidence.lead < 2:
        return Reason.of("look_alike", "another design fits it nearly as well")
    if evidence.log_size < np.log(30):
        return TOO_SMALL
    return Reason.of(
        "hidden", "little of its outline is clear: it is faint, hidden, or another marking"
    )
