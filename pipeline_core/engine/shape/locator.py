"""The spotter as a locator: each marking that it sees, posed as the drawings that it is like."""

from collections.abc import Iterator, Sequence
from math import exp

from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.runtime import Network
from pipeline_core.engine.shape.silhouettes import Silhouettes
from pipeline_core.engine.shape.spots import find_spots
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import SPOTTER, Model
from pipeline_core.targets.target import Target

POSES_OF_A_SPOT = 6
# A pose whose silhouette correlates this much less is e times less likely.
LIKENESS_STEP = 0.2
# Bounds the work, and decides no verdict.
LEAST_PROBABILITY = 0.07


class SpotLocator:
    def __init__(self, model: Model, shapes: Sequence[Target], threads: int | None) -> None:
        self._spotter = Network(model.networks[SPOTTER], threads)
        self._silhouettes = Silhouettes(shapes)

    def propose(self, photo: Pyramid) -> Iterator[list[Proposal]]:
        proposals = []
        for spot in find_spots(self._spotter, photo):
            poses = self._silhouettes.poses(
                spot.silhouette, spot.photo_from_silhouette, POSES_OF_A_SPOT
            )
            rivals = [
                Proposal(
                    pose.target, pose.warp, spot.probability * exp((alike - 1) / LIKENESS_STEP)
                )
                for pose, alike in poses
            ]
            if rivals and rivals[0].probability > LEAST_PROBABILITY:
                proposals += rivals
        yield proposals
