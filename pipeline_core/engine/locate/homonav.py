"""HomoNav's two passes: the whole photo, small, and then a crop from the full-size photo."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from pipeline_core.engine.locate.cells import Cells
from pipeline_core.engine.locate.votes import Votes
from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.runtime import Network
from pipeline_core.geometry.plane import UNIT_CORNERS, Array, fit_affine, overlap, resizing
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import HOMONAV, SPECIALISTS, HomoNavSetup, Model
from pipeline_core.targets.target import SHAPE_FOCUS, Target, focus_size, of_kind

READERS: dict[str, type[Votes | Cells]] = {"dense": Votes, "grid": Cells}
SEARCH_PATIENCE = 5
# The usual search would see only the parts of a large shape. As shares of the training size.
LARGE_SHAPE_SIDES = (0.7, 1.25)
# A second pass that moves this share of the size was far from the view that it is most exact on.
FAR = 0.2

Run = Callable[[Array], Sequence[Array]]


class HomoNavLocator:
    def __init__(
        self,
        network: Run,
        setup: HomoNavSetup,
        targets: Sequence[Target],
        specialists: Mapping[str, Run] | None = None,
    ) -> None:
        """A target's specialist, by its identity, makes its second pass."""
        self._network, self._reader, self._setup = network, READERS[setup.head], setup
        by_identity = {target.identity: target for target in targets}
        self._targets = [by_identity.get(identity) for identity in setup.identities]
        self._specialists, self._sides = specialists or {}, [float(setup.search_side)]
        if of_kind(targets, "shape"):
            self._sides += [share * setup.focus_side for share in LARGE_SHAPE_SIDES]

    @classmethod
    def of(cls, model: Model, targets: Sequence[Target], threads: int | None) -> "HomoNavLocator":
        assert model.homonav is not None
        specialists = {
            identity: Network(onnx, threads)
            for index, identity in enumerate(model.homonav.identities)
            if (onnx := model.networks.get(f"{SPECIALISTS}/{index}"))
        }
        return cls(Network(model.networks[HOMONAV], threads), model.homonav, targets, specialists)

    def propose(self, photo: Pyramid) -> Iterator[list[Proposal]]:
        first = [proposal for proposal in self.first_pass(photo) if proposal.probability > 0.25]
        yield [proposal for proposal in self.focus(photo, first) if proposal.probability > 0.25]

    def first_pass(self, photo: Pyramid) -> list[Proposal]:
        return [proposal for side in self._sides for proposal in self._search(photo, side)]

    def focus(self, photo: Pyramid, proposals: Sequence[Proposal]) -> list[Proposal]:
        return [closer for proposal in proposals for closer in self._closer(photo, proposal)]

    def _closer(self, photo: Pyramid, guess: Proposal) -> list[Proposal]:
        closer = self._second_pass(photo, guess)
        if closer and (closer[0].target is not guess.target or closer[0].distance(guess) > FAR):
            return self._second_pass(photo, closer[0]) or closer
        return closer

    def _search(self, photo: Pyramid, side: float) -> list[Proposal]:
        # A 4:3 photo gets `side` as its long side, and any other gets as many pixels.
        scale, step = side * np.sqrt(0.75 / np.prod(photo.wh)), self._reader.SIDE_STEP
        width, height = (max(1, round(n * scale / step)) * step for n in photo.wh)
        photo_from_image = resizing((width, height), photo.wh)
        return self._look(self._network, photo, photo_from_image, (width, height), SEARCH_PATIENCE)

    def _second_pass(self, photo: Pyramid, guess: Proposal) -> list[Proposal]:
        side, aspect = self._setup.focus_side, np.asarray(guess.target.focus_aspect)
        size_xy = side * focus_size(aspect) * aspect ** np.array([0.5, -0.5])
        if guess.target.kind == "shape":
            step = self._reader.SIDE_STEP
            size_xy, side = (
                SHAPE_FOCUS * size_xy,
                step * int(np.ceil(1.2 * SHAPE_FOCUS * side / step)),
            )
        crop_xy = (UNIT_CORNERS - 0.5) * size_xy + (side - 1) / 2
        network = self._specialists.get(guess.target.identity, self._network)
        guesses = self._look(network, photo, fit_affine(crop_xy, guess.corners_xy), (side, side), 2)
        # The closer look may name another target, but not one that stands beside this one.
        return [g for g in guesses if overlap(g.corners_xy, guess.corners_xy) > 0.05]

    def _look(
        self,
        network: Run,
        photo: Pyramid,
        photo_from_image: Array,
        wh: tuple[int, int],
        patience: int,
    ) -> list[Proposal]:
        votes = self._reader(*network(photo.view(photo_from_image, wh)))
        guesses = votes.guesses(self._targets, wh, patience)
        return [guess.moved(photo_from_image @ guess.photo_from_target) for guess in guesses]
