"""HomoNav's two passes: the whole photo, small, and then a crop from the full-size photo."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pipeline_core.align.guess import Guess
from pipeline_core.align.votes import FIRM_SUPPORT, Votes, guesses_from
from pipeline_core.geometry import Array, extent, fit_affine, overlap, resizing
from pipeline_core.images import Pyramid
from pipeline_core.targets.target import Target, focus_size

# The networks' strides divide this.
SIDE_STEP = 16
SEARCH_PATIENCE = 5
LEAST_FOCUS_SUPPORT = 10.0


class NetworkLocator:
    def __init__(
        self,
        network: Callable[[Array], Sequence[Array]],
        targets: Sequence[Target],
        search_sides: Sequence[int],
        focus_side: int,
    ) -> None:
        self._network, self._targets = network, targets
        self._search_sides, self._focus_side = search_sides, focus_side

    def searches(self, photo: Pyramid) -> Iterator[list[Guess]]:
        for side in self._search_sides:
            # A 4:3 photo gets `side` as its long side, and any other gets as many pixels.
            scale = side * np.sqrt(0.75 / np.prod(photo.wh))
            width, height = (max(1, round(n * scale / SIDE_STEP)) * SIDE_STEP for n in photo.wh)
            photo_from_image = resizing((width, height), photo.wh)
            yield self._look(photo, photo_from_image, (width, height), SEARCH_PATIENCE)

    def focus(self, photo: Pyramid, guess: Guess) -> Guess | None:
        closer = self._second_pass(photo, guess)
        if closer and (closer.target is not guess.target or _moved_far(guess, closer)):
            # The crop was far from the view that the network is most exact on.
            closer = self._second_pass(photo, closer)
        return closer if closer and closer.support >= LEAST_FOCUS_SUPPORT else None

    def is_firm(self, guess: Guess) -> bool:
        return guess.support >= FIRM_SUPPORT

    def _second_pass(self, photo: Pyramid, guess: Guess) -> Guess | None:
        side, corners_xy = self._focus_side, guess.target.corners_xy
        scale = side * focus_size(np.asarray(guess.target.aspect)) / extent(corners_xy)
        crop_xy = (corners_xy - corners_xy.mean(axis=0)) * scale + (side - 1) / 2
        guesses = self._look(photo, fit_affine(crop_xy, guess.corners_xy), (side, side), 1)
        # The closer look may name another target, but not one that stands beside this one.
        near = (g for g in guesses if overlap(g.corners_xy, guess.corners_xy) > 0.05)
        return next(filter(self.is_firm, near), None)

    def _look(
        self, photo: Pyramid, photo_from_image: Array, wh: tuple[int, int], patience: int
    ) -> list[Guess]:
        votes = Votes(*self._network(photo.view(photo_from_image, wh)))
        return [
            Guess(guess.target, photo_from_image @ guess.photo_from_target, guess.support)
            for guess in guesses_from(votes, self._targets, wh, patience)
        ]


def _moved_far(before: Guess, after: Guess) -> bool:
    moved_px = np.linalg.norm(after.corners_xy - before.corners_xy, axis=1).mean()
    return bool(moved_px > 0.2 * extent(after.corners_xy))
