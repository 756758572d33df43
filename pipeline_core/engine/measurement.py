"""What a measurer hands the judge: a refined pose and its evidence."""

from dataclasses import dataclass

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.reasons import Reason
from pipeline_core.geometry.plane import Array


@dataclass(frozen=True)
class Paint:
    # The share that is left of the marking as it was painted, which may differ from the drawing.
    left: float
    # By what share the paint that is left is brighter than its ground, or the ground than it.
    contrast: float
    # What the judge weighs.
    evidence: Array
    # A map round the shape, from 0 where its paint is gone to 1 where it is whole.
    kept: Array
    photo_from_map: Array


@dataclass(frozen=True)
class Measurement:
    pose: Pose
    # For each patch or outline point that is in frame: where on the target, and if it agrees.
    unit_xy: Array
    agrees: Array
    share_in_frame: float
    error_px: float
    paint: Paint | None = None
    # The correlation of its colours with the reference's.
    colour_match: float = 1.0
    # What a rival for its place leaves open.
    doubt: Reason | None = None

    @property
    def agreement(self) -> float:
        return float(self.agrees.mean())
