"""HomoNav's two passes: the whole photo, small, and then a crop from the full-size photo."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from pipeline_core.engine.locate.cells import Cells
from pipeline_core.engine.locate.votes import FIRM_SUPPORT, Votes
from pipeline_core.engine.proposal import Guess
from pipeline_core.engine.runtime import Network
from pipeline_core.engine.shape.road import RoadBlobs
from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    extent,
    fit_affine,
    overlap,
    project,
    resizing,
    shift,
)
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import LOCATOR, SPECIALISTS, Bundle, InputSides
from pipeline_core.targets.target import DASHCAM_STRETCH, SHAPE_FOCUS, Target, focus_size, of_kind

READERS: dict[str, type[Votes | Cells]] = {"dense": Votes, "grid": Cells}
SEARCH_PATIENCE = 5
# As shares of the training size.
LARGE_SHAPE_SIDES = (0.7, 1.25)
ROAD_SIDE = 512
ROAD_TOP = 0.38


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
        self._road_blobs = RoadBlobs(of_kind(targets, "shape"))

    @classmethod
    def of(cls, bundle: Bundle, threads: int | None = None) -> "NetworkLocator":
        specialists = {
            bundle.targets[int(path.stem)]: Network(path, threads)
            for path in bundle.folder.glob(f"{SPECIALISTS}/*.onnx")
        }
        network = Network(bundle.folder / LOCATOR, threads)
        return cls(network, bundle.head, bundle.targets, bundle.sides, specialists)

    def searches(self, photo: Pyramid) -> Iterator[list[Guess]]:
        return (self._search(photo, side) for side in self._sides.search)

    def large_shapes(self, photo: Pyramid) -> list[Guess]:
        """The usual search would see only their parts."""
        if not of_kind(self._targets, "shape"):
            return []
        guesses = (
            g for side in LARGE_SHAPE_SIDES for g in self._search(photo, side * self._sides.focus)
        )
        return sorted((g for g in guesses if g.target.kind == "shape"), key=lambda g: -g.support)

    def road_search(self, photo: Pyramid) -> tuple[list[list[Guess]], list[Guess]]:
        """Shapes as a dashcam sees them: small and flat, below the top of the frame.

        First each voted blob's poses by its silhouette, and then the votes' own poses.
        """
        scale, top = ROAD_SIDE * np.sqrt(0.75 / np.prod(photo.wh)), ROAD_TOP * photo.wh[1]
        photo_from_image, wh = self._frame(photo, top, scale, DASHCAM_STRETCH * scale)
        votes = self._reader(*self._network(photo.view(photo_from_image, wh)))
        seeds_xy = project(photo_from_image, votes.image_xy.reshape(-1, 2))
        guesses = self._guesses(votes, photo_from_image, wh, SEARCH_PATIENCE)
        return (
            list(filter(None, self._road_blobs.guesses(photo, top, seeds_xy))),
            [guess for guess in guesses if guess.target.kind == "shape"],
        )

    def focus(self, photo: Pyramid, guess: Guess) -> list[Guess]:
        closer = self._second_pass(photo, guess)
        if closer and (closer[0].target is not guess.target or _moved_far(guess, closer[0])):
            # The crop was far from the view that the network is most exact on.
            return self._second_pass(photo, closer[0]) or closer
        return closer

    def is_firm(self, guess: Guess) -> bool:
        return guess.support >= FIRM_SUPPORT

    def _search(self, photo: Pyramid, side: float) -> list[Guess]:
        # A 4:3 photo gets `side` as its long side, and any other gets as many pixels.
        scale = side * np.sqrt(0.75 / np.prod(photo.wh))
        return self._look(
            self._network, photo, *self._frame(photo, 0, scale, scale), SEARCH_PATIENCE
        )

    def _frame(self, photo: Pyramid, top: float, *scale_xy: float) -> tuple[Array, tuple[int, int]]:
        """`photo_from_image` and the image's size, for the photo below `top`."""
        step, searched_wh = self._reader.SIDE_STEP, (photo.wh[0], photo.wh[1] - top)
        width, height = (max(1, round(n / step)) * step for n in np.multiply(searched_wh, scale_xy))
        return shift(0, top) @ resizing((width, height), searched_wh), (width, height)

    def _second_pass(self, photo: Pyramid, guess: Guess) -> list[Guess]:
        side, aspect = self._sides.focus, np.asarray(guess.target.focus_aspect)
        size_xy = side * focus_size(aspect) * aspect ** np.array([0.5, -0.5])
        if guess.target.kind == "shape":
            step = self._reader.SIDE_STEP
            size_xy, side = (
                SHAPE_FOCUS * size_xy,
                step * int(np.ceil(1.2 * SHAPE_FOCUS * side / step)),
            )
        crop_xy = (UNIT_CORNERS - 0.5) * size_xy + (side - 1) / 2
        network = self._specialists.get(guess.target, self._network)
        guesses = self._look(network, photo, fit_affine(crop_xy, guess.corners_xy), (side, side), 2)
        # The closer look may name another target, but not one that stands beside this one.
        near = (g for g in guesses if overlap(g.corners_xy, guess.corners_xy) > 0.05)
        return list(filter(self.is_firm, near))

    def _look(
        self,
        network: Run,
        photo: Pyramid,
        photo_from_image: Array,
        wh: tuple[int, int],
        patience: int,
    ) -> list[Guess]:
        votes = self._reader(*network(photo.view(photo_from_image, wh)))
        return self._guesses(votes, photo_from_image, wh, patience)

    def _guesses(
        self, votes: Votes | Cells, photo_from_image: Array, wh: tuple[int, int], patience: int
    ) -> list[Guess]:
        return [
            Guess(guess.target, photo_from_image @ guess.photo_from_target, guess.support)
            for guess in votes.guesses(self._targets, wh, patience)
        ]


def _moved_far(before: Guess, after: Guess) -> bool:
    moved_px = np.linalg.norm(after.corners_xy - before.corners_xy, axis=1).mean()
    return bool(moved_px > 0.2 * extent(after.corners_xy))
