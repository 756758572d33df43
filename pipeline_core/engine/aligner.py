"""The one path from a photo to its alignments."""

from collections.abc import Sequence
from copy import copy
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from pipeline_core.engine.alignment import Alignment, without_overlaps
from pipeline_core.engine.judge import is_worth_reporting
from pipeline_core.engine.locate.features import FeatureLocator
from pipeline_core.engine.locate.homonav import NetworkLocator
from pipeline_core.engine.locate.votes import STRONG_SUPPORT
from pipeline_core.engine.measure import Measurer, is_settled, leaves_nothing
from pipeline_core.engine.proposal import Guess, Locator, is_same_object
from pipeline_core.engine.shape.keypoint_pass import KeypointPass
from pipeline_core.errors import NoTargetError
from pipeline_core.media.images import PictureSource
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import Bundle, Thresholds, read_bundle
from pipeline_core.targets.render import Source, render_target
from pipeline_core.targets.target import Target, of_kind

WEAK_GUESSES = {"photo": 3, "shape": 2}
# A shape this much flatter than its drawing lies on a road ahead, where there may be more.
FLAT = 0.55


class Aligner:
    """Finds targets in photos. Make one with `load` or `from_reference`."""

    def __init__(
        self,
        bundle: Bundle | None = None,
        unlearnt: Sequence[Target] = (),
        threads: int | None = None,
    ) -> None:
        """`unlearnt` photos are located by SIFT, and replace the bundle's of the same name.

        `threads` also sets OpenCV's and numpy's, which hold for the whole process.
        """
        replaced = {target.name for target in unlearnt}
        learnt = [t for t in (bundle.targets if bundle else []) if t.name not in replaced]
        unlearnt = of_kind(unlearnt, "photo")
        self.targets = [*learnt, *unlearnt]
        if not self.targets:
            raise NoTargetError(
                "There is no target to look for. Add one with `planemark add`. "
                "A shape is found only once `planemark run` has learnt it."
            )
        if threads:
            cv2.setNumThreads(threads)
            threadpool_limits(threads, "blas")
        self.network = NetworkLocator.of(bundle, threads) if bundle and learnt else None
        self._features = FeatureLocator(unlearnt) if unlearnt else None
        self._learnt, self._has_shapes = learnt, bool(of_kind(learnt, "shape"))
        self.measurer = Measurer(
            self.targets,
            bundle.thresholds if bundle else Thresholds(),
            KeypointPass(bundle, threads) if bundle and self._has_shapes else None,
        )

    @classmethod
    def load(cls, folder: str | Path, threads: int | None = None) -> "Aligner":
        """Open a trained model."""
        return cls(read_bundle(Path(folder)), threads=threads)

    @classmethod
    def from_reference(
        cls, path: str | Path, box: Sequence[float] | None = None, threads: int | None = None
    ) -> "Aligner":
        """Look for one picture, or for its `box` (x0, y0, x1, y1), with no training."""
        is_drawing = Path(path).suffix.lower() == ".svg"
        source = Source(Path(path), Path(path).stem, None if is_drawing else "photo", box)
        return cls(unlearnt=[render_target(source)], threads=threads)

    def only(self, targets: Sequence[Target]) -> "Aligner":
        """The same model, looking for some of its targets."""
        narrowed, unlearnt = copy(self), [t for t in targets if t not in self._learnt]
        narrowed.targets, narrowed._has_shapes = list(targets), bool(of_kind(targets, "shape"))
        narrowed.network = self.network if len(unlearnt) < len(targets) else None
        narrowed._features = FeatureLocator(unlearnt) if unlearnt else None
        return narrowed

    def align(self, source: PictureSource) -> list[Alignment]:
        """Every target found, aligned ones first. The list is empty if none is there."""
        return self.search(Pyramid.open(source))

    def search(self, photo: Pyramid, attempts: int | None = None) -> list[Alignment]:
        """`attempts` limits the searches, of which each is wider and slower than the last."""
        locators: list[Locator] = [one for one in (self.network, self._features) if one]
        found = without_overlaps(
            one for locator in locators for one in self._search(locator, photo, attempts)
        )
        return [one for one in found if is_worth_reporting(one, self.measurer.thresholds)]

    def _search(self, locator: Locator, photo: Pyramid, attempts: int | None) -> list[Alignment]:
        """A wider search is made only while nothing has aligned."""
        found: list[Alignment] = []
        for attempt, guesses in enumerate(islice(locator.searches(photo), attempts)):
            if attempt == 0 and locator is self.network and self._has_shapes:
                self._follow_with_road(self.network, photo, guesses, found)
            else:
                self._follow(locator, photo, guesses, found)
            if _aligned(found):
                break
        return found

    def _follow_with_road(
        self, network: NetworkLocator, photo: Pyramid, guesses: list[Guess], found: list[Alignment]
    ) -> None:
        """Unless a strong guess shows that this is no dashcam's frame, search it as one."""
        large = network.large_shapes(photo)
        self._follow(network, photo, [g for g in large if g.support > STRONG_SUPPORT], found)
        photos = [g for g in guesses if g.target.kind == "photo" and g.support > STRONG_SUPPORT]
        self._follow(network, photo, photos, found)
        guesses = [
            g for g in large + guesses if g.support <= STRONG_SUPPORT or g not in large + photos
        ]
        if all(_lies_ahead(answer) for answer in found if is_settled(answer)):
            blobs, voted = network.road_search(photo)
            found += filter(None, (self.measurer.settle(photo, poses) for poses in blobs))
            guesses = guesses + voted
        self._follow(network, photo, sorted(guesses, key=lambda guess: -guess.support), found)

    def _follow(
        self, locator: Locator, photo: Pyramid, guesses: list[Guess], found: list[Alignment]
    ) -> None:
        """Every firm guess, and a few weak ones while nothing has aligned."""
        weak_left = dict(WEAK_GUESSES)
        for guess in guesses:
            kind = guess.target.kind
            if not self._is_open(guess, found):
                continue
            if not locator.is_firm(guess):
                weak_left[kind] -= 1
                if weak_left[kind] < 0 or _aligned(found):
                    continue
            found += filter(
                None, [self.measurer.settle(photo, self.measurer.starts(locator, photo, guess))]
            )

    def _is_open(self, guess: Guess, found: list[Alignment]) -> bool:
        """Whether the guess is of a wanted target, in a place not yet accounted for."""
        return guess.target in self.targets and not any(
            (leaves_nothing(answer) or answer.pose.target is guess.target)
            and is_same_object(answer.pose, guess)
            for answer in _aligned(found)
        )


def _aligned(found: list[Alignment]) -> list[Alignment]:
    return [answer for answer in found if answer.verdict == "aligned"]


def _lies_ahead(answer: Alignment) -> bool:
    shape, (width, height) = answer.pose.target, np.ptp(answer.corners, axis=0)
    is_upright = answer.corners[:2, 1].max() < answer.corners[2:, 1].min()
    return shape.kind == "shape" and is_upright and height / width < FLAT / shape.aspect
