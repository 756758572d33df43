"""Judge a shape with networks fitted on all that the search measures in made-up streets."""

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.reasons import OUT_OF_VIEW, TOO_SMALL, Reason
from pipeline_core.engine.shape.evidence import Evidence
from pipeline_core.geometry.fitting import sigmoid
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import Model

# Its questions in the verdict model: whether one of the shapes is there, and whether this is its
# name and its pose. A marking is listed, and is aligned, if the answer is above 0.
THERE, RIGHT = "shape there", "shape right"


def judge(measured: Measurement, photo: Pyramid, model: Model) -> Alignment | None:
    """None if the shape is not there."""
    assert measured.paint is not None
    right = log_odds(measured, model, RIGHT)
    if right <= 0 and log_odds(measured, model, THERE) <= 0:
        return None
    reason = None if right > 0 else _reason(Evidence(*measured.paint.evidence))
    error_px = measured.error_px * model.calibration.error_scales["shape"]
    return Alignment(measured, reason, float(sigmoid(right)), error_px, right, photo)


def log_odds(measured: Measurement, model: Model, question: str) -> float:
    assert measured.paint is not None
    return float(model.verdict[question](measured.paint.evidence))


def _reason(evidence: Evidence) -> Reason:
    """Only the words: the verdict is in already."""
    if evidence.share_in_frame < 0.9:
        return OUT_OF_VIEW
    if evidence.paint_left < 0.6:
        return Reason.of("worn", "it is too worn to be sure of its design or of its ends")
    if min(evidence.lead, evidence.lead_of_pose) < 2:
        return Reason.of("look_alike", "another design or pose fits it nearly as well")
    if evidence.log_size < np.log(30):
        return TOO_SMALL
    return Reason.of(
        "hidden", "little of its outline is clear: it is faint, hidden, or another marking"
    )
