"""HomoNav's two passes: the whole photo, small, and then a crop from the full-size photo."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from pipeline_core.align.cells import Cells
from pipeline_core.align.guess import Guess
from pipeline_core.align.runtime import Network
from pipeline_core.align.votes import FIRM_SUPPORT, Votes
from pipeline_core.bundle import LOCATOR, SPECIALISTS, Bundle, InputSides
from pipeline_core.geometry import UNIT_CORNERS, Array, extent, fit_affine, overlap, resizing
from pipeline_core.images import Pyramid
from pipeline_core.targets.target import Target, focus_size

READERS: dict[str, type[Votes | Cells]] = {"dense": Votes, "grid": Cells}
SEARCH_PATIENCE = 5
LEAST_FOCUS_SUPPORT = 10.0


Run = Callable[[Array], Sequence[Array]]


class NetworkLocator:
    def __init__(
        self,
        network: Run,
        head: str,
        targets: Sequence[Target],
        sides: InputSides,
        specialists: Mapping[Target, Run] | None = None,
    ) -> None:
        """A target's specialist, if it has one, makes its second pass."""
        self._network, self._reader, self._targets = network, READERS[head], targets
        self._sides, self._specialists = sides, specialists or {}

    @classmethod
    def of(cls, bundle: Bundle, threads: int | None = None) -> "NetworkLocator":
        specialists = {
            bundle.targets[int(path.stem)]: Network(path, threads)
            for path in bundle.folder.glob(f"{SPECIALISTS}/*.onnx")
        }
        network = Network(bundle.folder / LOCATOR, threads)
        return cls(network, bundle.head, bundle.targets, bundle.sides, specialists)

    def searches(self, photo: Pyramid) -> Iterator[list[Guess]]:
        step = self._reader.SIDE_STEP
        for side in self._sides.search:
            # A 4:3 photo gets `side` as its long side, and any other gets as many pixels.
            scale = side * np.sqrt(0.75 / np.prod(photo.wh))
            width, height = (max(1, round(n * scale / step)) * step for n in photo.wh)
            photo_from_image = resizing((width, height), photo.wh)
            yield self._look(
                self._network, photo, photo_from_image, (width, height), SEARCH_PATIENCE
            )

    def focus(self, photo: Pyramid, guess: Guess) -> Guess | None:
        closer = self._second_pass(photo, guess)
        if closer and (closer.target is not guess.target or _moved_far(guess, closer)):
            # The crop was far from the view that the network is most exact on.
            closer = self._second_pass(photo, closer)
        return closer if closer and closer.support >= LEAST_FOCUS_SUPPORT else None

    def is_firm(self, guess: Guess) -> bool:
        return guess.support >= FIRM_SUPPORT

    def _second_pass(self, photo: Pyramid, guess: Guess) -> Guess | None:
        side, aspect = self._sides.focus, np.asarray(guess.target.focus_aspect)
        size_xy = side * focus_size(aspect) * aspect ** np.array([0.5, -0.5])
        crop_xy = (UNIT_CORNERS - 0.5) * size_xy + (side - 1) / 2
        network = self._specialists.get(guess.target, self._network)
        guesses = self._look(network, photo, fit_affine(crop_xy, guess.corners_xy), (side, side), 1)
        # The closer look may name another target, but not one that stands beside this one.
        near = (g for g in guesses if overlap(g.corners_xy, guess.corners_xy) > 0.05)
        return next(filter(self.is_firm, near), None)

    def _look(
        self,
        network: Run,
        photo: Pyramid,
        photo_from_image: Array,
        wh: tuple[int, int],
        patience: int,
    ) -> list[Guess]:
        votes = self._reader(*network(photo.view(photo_from_image, wh)))
        return [
            Guess(guess.target, photo_from_image @ guess.photo_from_target, guess.support)
            for guess in votes.guesses(self._targets, wh, patience)
        ]


def _moved_far(before: Guess, after: Guess) -> bool:
    moved_px = np.linalg.norm(after.corners_xy - before.corners_xy, axis=1).mean()
    return bool(moved_px > 0.2 * extent(after.corners_xy))
