"""What every locator gives: a rough pose, which has only to lie in the refiner's basin."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from pipeline_core.geometry import Array, edge_lengths, is_front_view, project
from pipeline_core.images import Pyramid
from pipeline_core.targets.target import Target

# A view flatter than this is no use, and is the usual look of a chance fit.
LEAST_SQUASH = 0.12
LEAST_EDGE_PX = 6
# Two poses that overlap more than this describe the same object.
SAME_OBJECT = 0.4


@dataclass(frozen=True, eq=False)
class Guess:
    target: Target
    photo_from_target: Array
    support: float

    @cached_property
    def corners_xy(self) -> Array:
        return project(self.photo_from_target, self.target.corners_xy)

    @property
    def is_plausible(self) -> bool:
        if not is_front_view(self.corners_xy):
            return False
        edges = edge_lengths(self.corners_xy)
        scales = edges / edge_lengths(self.target.corners_xy)
        return bool(edges.min() > LEAST_EDGE_PX and scales.min() > LEAST_SQUASH * scales.max())


class Locator(Protocol):
    def searches(self, photo: Pyramid) -> Iterator[list[Guess]]:
        """Guesses, best first. Each further list is a retry, made only if it is asked for."""

    def focus(self, photo: Pyramid, guess: Guess) -> Guess | None:
        """A better guess, or None if a closer look shows nothing."""

    def is_firm(self, guess: Guess) -> bool:
        """Whether the guess is unlikely to be chance. Others are tried only as a last resort."""
