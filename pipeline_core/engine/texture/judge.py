"""Judge a photo target: the verdict model weighs the evidence, and its largest doubt is told."""

from collections.abc import Mapping

import numpy as np

from pipeline_core.engine import reasons
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.reasons import Reason
from pipeline_core.engine.texture.colour import colour_match
from pipeline_core.engine.texture.comparison import CELL_PX, Comparison
from pipeline_core.engine.texture.evidence import whole_evidence
from pipeline_core.engine.texture.refine import HOPELESS, TextureFit
from pipeline_core.engine.texture.strokes import spot_evidence
from pipeline_core.geometry.fitting import sigmoid
from pipeline_core.geometry.plane import Array, area, box_corners, shared_area
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import Model
from pipeline_core.store.verdict import VerdictModel

SURE = 0.5
# With less than this of it seen, a target must fill half of the photo: it is then a close-up.
LEAST_SHARE_SEEN = 0.25
CLEARLY_BETTER_COLOURS = 0.3


def judge(fit: Measurement, photo: Pyramid, model: Model) -> Alignment | None:
    """None if the target is not there."""
    assert isinstance(fit, TextureFit)
    if fit.agreement < HOPELESS:
        return None
    compared = Comparison.of(fit, photo)
    evidence = whole_evidence(compared)
    if all(model.verdict[question](evidence[question]) < 0 for question in ("there", "right")):
        return None
    evidence["strokes"] = spot_evidence(compared)
    doubts = doubts_of(evidence, model.verdict)
    confidence = confidence_of(doubts)
    reason = fit.doubt or (reasons.OUT_OF_VIEW if _is_sliver(fit, photo) else None)
    if reason:
        confidence *= SURE
    elif confidence < SURE:
        replaced = model.verdict["strokes"](evidence["strokes"])
        reason = _reason(max(doubts, key=doubts.__getitem__), compared, replaced)
    error_px = fit.least_error_px * np.exp(model.verdict["error"](evidence["error"]))
    error_px *= model.calibration.error_scales["photo"]
    score = fit.agreement + 0.3 * fit.colour_match
    return Alignment(fit.plain(), reason, confidence, float(error_px), score, photo)


def doubts_of(evidence: Mapping[str, Array], model: VerdictModel) -> dict[str, float]:
    """The logit of each way in which an answer may be wrong."""
    return {"pose": -float(model["right"](evidence["right"]))} | {
        question: float(np.max(model[question](evidence[question]), initial=-np.inf))
        for question in ("strokes", "panel", "colours", "reflowed")
    }


def confidence_of(doubts: Mapping[str, float]) -> float:
    return float(np.prod(sigmoid([-logit for logit in doubts.values()])))


def _is_sliver(fit: TextureFit, photo: Pyramid) -> bool:
    frame_xy = box_corners(0, 0, *photo.wh)
    fills_the_photo = shared_area(fit.pose.corners_xy, frame_xy) > area(frame_xy) / 2
    is_cut = fit.share_in_frame < 0.9 and not fills_the_photo
    return is_cut and fit.agreement * fit.share_in_frame < LEAST_SHARE_SEEN


def _reason(doubt: str, compared: Comparison, replaced: Array) -> Reason:
    """Only the words: the verdict is in already."""
    fit, photo = compared.fit, compared.photo
    if colour_match(fit, photo, is_bgr=True) > max(fit.colour_match, 0.4) + CLEARLY_BETTER_COLOURS:
        return reasons.BGR
    if doubt == "pose":
        return reasons.why_little_matches(fit.pose, photo)
    if doubt in ("colours", "reflowed"):
        return reasons.OTHER_COLOURS if doubt == "colours" else reasons.REFLOWED
    x, y, width, height = compared.panel
    level_xy = CELL_PX * np.array([x + width / 2, y + height / 2])
    if len(replaced) and (doubt == "strokes" or not width):
        level_xy = compared.spots[replaced.argmax()].centre_xy
    return reasons.another_edition(fit.pose.target, compared.in_target(level_xy))
