"""The one path from a photo to its alignments: propose, measure, judge."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

from pipeline_core.engine.alignment import Alignment, without_overlaps
from pipeline_core.engine.blas import one_blas_thread
from pipeline_core.engine.keypoints import Keypoints
from pipeline_core.engine.locate.catalogue import Catalogue
from pipeline_core.engine.locate.encoder import Encoder
from pipeline_core.engine.locate.homonav import HomoNavLocator
from pipeline_core.engine.locate.search import EncoderLocator
from pipeline_core.engine.locate.second_try import SecondTry
from pipeline_core.engine.mix_ups import mixed_up
from pipeline_core.engine.proposal import Locator, Pose, Proposal, by_place
from pipeline_core.engine.reasons import MIRRORED
from pipeline_core.engine.shape.judge import judge as judge_shape
from pipeline_core.engine.shape.locator import SpotLocator
from pipeline_core.engine.shape.measurer import ShapeMeasurer
from pipeline_core.engine.symmetry import mirrorings
from pipeline_core.engine.texture.judge import judge as judge_texture
from pipeline_core.engine.texture.measurer import TextureMeasurer
from pipeline_core.errors import NoTargetError, PlanemarkError
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.exposure import brightened
from pipeline_core.media.images import PictureSource
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import read_bundle
from pipeline_core.store.cache import Cache
from pipeline_core.store.model import Model, shipped_model
from pipeline_core.targets.target import Target, of_kind

# A share of the patches. It only bounds the work.
PLAINLY_SEEN = 0.7


class Finder:
    """A model with a set of targets. Neither ever changes, so threads can share it."""

    def __init__(
        self,
        targets: Sequence[Target],
        model: Model | None = None,
        threads: int | None = None,
        cache: Cache | None = None,
    ) -> None:
        """`threads` also sets OpenCV's and numpy's, which hold for the whole process."""
        if not targets:
            raise NoTargetError("There is no target to look for. Add one with `planemark add`.")
        if threads:
            cv2.setNumThreads(threads)
            threadpool_limits(threads, "blas")
        self.targets, self.model = list(targets), (model := model or shipped_model())
        self._wanted, self._threads = set(targets), threads
        encoder = Encoder(model, threads)
        self.catalogue = Catalogue(self.targets, encoder, cache or Cache())
        self.locator = EncoderLocator(encoder, self.catalogue, targets)
        self._second_try = SecondTry(self.locator, targets)
        shapes = of_kind(targets, "shape")
        self.spotter = SpotLocator(model, shapes, threads) if shapes else None
        self.homonav = HomoNavLocator.of(model, targets, threads) if model.homonav else None
        self._keypoints = Keypoints(model, threads) if model.keypoints else None
        self._measurers = {
            "photo": (TextureMeasurer(self.catalogue.look_alikes).measure, judge_texture),
            "shape": (ShapeMeasurer(model, shapes, threads).measure, judge_shape),
        }

    @classmethod
    def load(cls, folder: str | Path, threads: int | None = None) -> "Finder":
        """Open a bundle: a project's model, with the targets that it was trained for."""
        bundle = read_bundle(Path(folder))
        return cls(bundle.targets, bundle.model, threads, bundle.cache)

    def __reduce__(self) -> tuple[Any, ...]:
        """Whole, so that another machine gives the same answers without describing anything."""
        anchors = self.catalogue.copied_to(Cache(memory={}))
        return type(self), (self.targets, self.model, self._threads, anchors)

    def __copy__(self) -> "Finder":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def only(self, targets: Sequence[Target]) -> "Finder":
        """Report only some of its targets. The others are still not taken for them."""
        narrowed = copy(self)
        narrowed.targets, narrowed._wanted = list(targets), set(targets)
        narrowed.locator = EncoderLocator(self.locator.encoder, self.catalogue, targets)
        narrowed._second_try = SecondTry(narrowed.locator, targets)
        narrowed.spotter = self.spotter if of_kind(targets, "shape") else None
        return narrowed

    def align(self, source: PictureSource, most: int | None = None) -> list[Alignment]:
        """Every target found, aligned ones first. The search stops once `most` have aligned."""
        return self.search(Pyramid.open(source), most)

    @one_blas_thread()
    def search(self, photo: Pyramid, most: int | None = None) -> list[Alignment]:
        if most is None:
            found = without_overlaps(self._everything(photo))
        elif most < 1:
            raise PlanemarkError(f"most is {most}. Give 1 or more, or None to find everything.")
        else:
            found = self._first(photo, most)
        return found if _count_aligned(found) else self.try_harder(photo, found)

    def try_harder(self, photo: Pyramid, found: list[Alignment]) -> list[Alignment]:
        """For a photo in which a search has aligned nothing."""
        for look in self._further_looks(photo):
            found = without_overlaps([*found, *look])
            # What is uncertain though most of it agrees has been seen for what it is.
            if any(not one.reason or one.agreement > PLAINLY_SEEN for one in found):
                break
        return found

    def _further_looks(self, photo: Pyramid) -> Iterator[Iterable[Alignment]]:
        yield self.answers(photo, self._second_try.by_keypoints(photo))
        if not of_kind(self.targets, "photo"):
            return
        if bright := brightened(photo):
            yield (replace(one, photo=photo) for one in self._everything(bright))
        # Before outlines are compared, which a negative shares.
        if mix_ups := list(mixed_up(photo, self._glance)):
            # What aligns in a mirror may be symmetric, and have been overlooked.
            flipped = [
                Proposal(pose.target, Warp(pose.photo_from_target @ flip), is_exact=True)
                for pose in (one.pose for one in mix_ups if one.reason is MIRRORED)
                for flip in mirrorings(pose.target)
            ]
            yield [*self.answers(photo, flipped), *mix_ups]
        else:
            yield from (self.answers(photo, look) for look in self._second_try.propose(photo))

    def _everything(self, photo: Pyramid) -> Iterator[Alignment]:
        return self.answers(photo, chain(*self.looks(photo)))

    def _first(self, photo: Pyramid, most: int) -> list[Alignment]:
        found: list[Alignment] = []
        for answer in chain.from_iterable(self.answers(photo, look) for look in self.looks(photo)):
            found = without_overlaps([*found, answer])
            if _count_aligned(found) >= most:
                return found[:most]
        return found

    def _glance(self, photo: Pyramid) -> Iterator[Alignment]:
        proposals = self.locator.glance(photo)
        return self.answers(photo, (one for one in proposals if one.target.kind == "photo"))

    def looks(self, photo: Pyramid, known: Sequence[Pose] = ()) -> Iterator[list[Proposal]]:
        """The proposals of each look at the photo. A look is taken only when it is asked for.

        What is `known` to be there need not be proposed again.
        """
        others: list[Locator] = [one for one in (self.spotter, self.homonav) if one]
        yield from self.locator.propose(photo, known)
        for locator in others:
            yield from locator.propose(photo)

    def answers(self, photo: Pyramid, proposals: Iterable[Proposal]) -> Iterator[Alignment]:
        kinds = {target.kind for target in self._wanted}
        for rivals in by_place(one for one in proposals if one.target.kind in kinds):
            measure, judge = self._measurers[rivals[0].target.kind]
            measured = measure(photo, rivals)
            answer = measured and judge(measured, photo, self.model)
            if answer and answer.pose.target in self._wanted:
                yield self._with_keypoints(answer)

    def _with_keypoints(self, answer: Alignment) -> Alignment:
        on_target = self._keypoints.on_target(answer.pose.target) if self._keypoints else None
        return replace(answer, keypoints_on_target=on_target)


def _count_aligned(found: Sequence[Alignment]) -> int:
    return sum(one.verdict == "aligned" for one in found)
