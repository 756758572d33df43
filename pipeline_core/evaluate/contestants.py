"""Two models' finders, which do only once the work that cannot differ between them."""

import threading
from collections.abc import Iterable, Iterator

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.proposal import Proposal, by_place
from pipeline_core.engine.shape.judge import ALIGNED, LISTED, RIGHT, THERE
from pipeline_core.engine.shape.locator import SpotLocator
from pipeline_core.evaluate.methods import FirstTry
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import Bundle
from pipeline_core.store.model import FITTER, SPOTTER, Model


class _AskedOnce(SpotLocator):
    """Each thread gives a photo to both sides in turn."""

    def __init__(self, spotter: SpotLocator) -> None:
        self._asked, self._last = spotter, threading.local()

    @property
    def known(self) -> dict[tuple[Proposal, ...], list[Alignment]]:
        """What became of each place's rivals in the last photo."""
        return getattr(self._last, "answers", {})

    def propose(self, photo: Pyramid) -> Iterator[list[Proposal]]:
        last = self._last
        if not np.array_equal(photo.pixels, getattr(last, "pixels", [])):
            last.pixels, last.looks = photo.pixels, list(self._asked.propose(photo))
            last.answers = {}
        return iter(last.looks)


class _Contestant(FirstTry):
    def answers(self, photo: Pyramid, proposals: Iterable[Proposal]) -> Iterator[Alignment]:
        """Only the spotter's proposals come twice. Their error bars are the first side's."""
        places = by_place(proposals)  # First, since it is what asks the spotter.
        known = self.spotter.known if isinstance(self.spotter, _AskedOnce) else {}
        for rivals in map(tuple, places):
            if rivals not in known:
                known[rivals] = list(super().answers(photo, rivals))
            yield from known[rivals]


def contestants(candidate: Bundle, opponent: Model) -> tuple[FirstTry, FirstTry]:
    """Both look for the candidate's targets."""
    ours = _Contestant(candidate.targets, candidate.model, 1, candidate.cache)
    theirs = _Contestant(candidate.targets, opponent, 1)
    if ours.spotter and _shape_path(ours.model) == _shape_path(opponent):
        ours.spotter = theirs.spotter = _AskedOnce(ours.spotter)
    return ours, theirs


def _shape_path(model: Model) -> list[object]:
    """No project trains these, so they differ only after an upgrade."""
    odds = [list(model.calibration.odds[name]) for name in (THERE, RIGHT, LISTED, ALIGNED)]
    return [model.networks[SPOTTER], model.networks[FITTER], odds]
