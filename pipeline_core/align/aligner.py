"""The one path from a photo to its alignments."""

from collections.abc import Sequence
from pathlib import Path

import cv2

from pipeline_core.align.alignment import Alignment, without_overlaps
from pipeline_core.align.features import FeatureLocator
from pipeline_core.align.guess import SAME_OBJECT, Guess, Locator
from pipeline_core.align.network_locator import NetworkLocator
from pipeline_core.align.refine import TextureRefiner
from pipeline_core.align.verify import judge
from pipeline_core.bundle import Bundle, Thresholds, read_bundle
from pipeline_core.errors import TargetError
from pipeline_core.geometry import overlap
from pipeline_core.images import PictureSource, Pyramid, read_rgb
from pipeline_core.targets.render import Source, render_target
from pipeline_core.targets.target import Target, of_kind

WEAK_GUESSES = 2
# An answer with this much agreement needs no rival tried in its place.
SETTLED = 0.75


class Aligner:
    """Finds photo targets in photos. Make one with `load` or `from_reference`."""

    def __init__(
        self,
        bundle: Bundle | None = None,
        unlearnt: Sequence[Target] = (),
        threads: int | None = None,
    ) -> None:
        """`unlearnt` targets are located by SIFT, and replace the bundle's of the same name.

        `threads` also sets OpenCV's, which holds for the whole process.
        """
        replaced = {target.name for target in unlearnt}
        learnt = [
            t for t in of_kind(bundle.targets if bundle else [], "photo") if t.name not in replaced
        ]
        unlearnt = of_kind(unlearnt, "photo")
        self.targets = [*learnt, *unlearnt]
        if not self.targets:
            raise TargetError(
                "There is no photo target to look for, and shapes are not aligned in photos. "
                "Add a photo, or give a box to treat a drawing as one."
            )
        if threads:
            cv2.setNumThreads(threads)
        self.network = NetworkLocator.of(bundle, threads) if bundle and learnt else None
        self._locators: list[Locator] = [self.network] if self.network else []
        if unlearnt:
            self._locators.append(FeatureLocator(unlearnt))
        self._refiner = TextureRefiner()
        self._thresholds = bundle.thresholds if bundle else Thresholds()

    @classmethod
    def load(cls, folder: str | Path, threads: int | None = None) -> "Aligner":
        """Open a trained model."""
        return cls(read_bundle(Path(folder)), threads=threads)

    @classmethod
    def from_reference(
        cls, path: str | Path, box: Sequence[float] | None = None, threads: int | None = None
    ) -> "Aligner":
        """Look for one picture, or for its `box` (x0, y0, x1, y1), with no training."""
        source = Source(Path(path), Path(path).stem, "photo", box)
        return cls(unlearnt=[render_target(source)], threads=threads)

    def align(self, source: PictureSource) -> list[Alignment]:
        """Every target found, aligned ones first. The list is empty if none is there."""
        photo = Pyramid(read_rgb(source))
        return without_overlaps(
            found for locator in self._locators for found in self._search(locator, photo)
        )

    def _search(self, locator: Locator, photo: Pyramid) -> list[Alignment]:
        """Every firm guess of a search, then a few weak ones and a wider search if none aligned."""
        found: list[Alignment] = []
        for guesses in locator.searches(photo):
            firm = [guess for guess in guesses if locator.is_firm(guess)]
            for guess in guesses[: len(firm) + WEAK_GUESSES]:
                if guess not in firm and _any_aligned(found):
                    break
                if self._is_open(guess, found) and (answer := self._measure(locator, photo, guess)):
                    found.append(answer)
            if _any_aligned(found):
                break
        return found

    def _is_open(self, guess: Guess, found: list[Alignment]) -> bool:
        """Whether the guess is of a wanted target, in a place not yet accounted for."""
        return guess.target in self.targets and not any(
            answer.verdict == "aligned"
            and (answer.agreement > SETTLED or answer.pose.target is guess.target)
            and overlap(answer.corners, guess.corners_xy) > SAME_OBJECT
            for answer in found
        )

    def _measure(self, locator: Locator, photo: Pyramid, guess: Guess) -> Alignment | None:
        focused = locator.focus(photo, guess)
        if focused is None or focused.target not in self.targets:
            return None
        fit = self._refiner.refine(photo, focused)
        return judge(fit, photo, self._thresholds) if fit else None


def _any_aligned(found: list[Alignment]) -> bool:
    return any(answer.verdict == "aligned" for answer in found)
