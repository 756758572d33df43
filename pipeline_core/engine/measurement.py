"""What a measurer hands the judge: a refined pose and its evidence."""

from dataclasses import dataclass

from pipeline_core.engine.proposal import Pose
from pipeline_core.geometry.plane import Array


@dataclass(frozen=True)
class Paint:
    # The share of the shape that has paint.
    left: float
    # The paint that goes on beyond it, as a share of that inside.
    spill: float
    # The same, with paint that is near it but not joined to it.
    stray: float
    # The share of its outline that is met exactly, and not just nearly as by another design.
    exact: float
    # 0 if the paint has the shape's hollows, and 1 if it has none, like a plain stroke.
    plainness: float
    # The correlation of the paint with the drawing.
    likeness: float
    # The paint's contrast, in units of the ground's roughness.
    clarity: float
    # How much the ground's hue varies round it, in percent.
    mottle: float
    # The area of paint that the shape explains, less a price for the bare ground that it claims.
    explained_px: float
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
    doubt: str | None = None

    @property
    def agreement(self) -> float:
        return float(self.agrees.mean())
