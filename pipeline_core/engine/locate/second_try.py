"""Slower looks, for a photo in which nothing has aligned. They cost time for each target."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from pipeline_core.engine.locate.features import Features, features_in, fit_pose
from pipeline_core.engine.locate.outlines import same_view
from pipeline_core.engine.locate.search import EncoderLocator
from pipeline_core.engine.proposal import Proposal
from pipeline_core.geometry.plane import Array, project
from pipeline_core.media.images import grey, resize, scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target, of_kind

# Among more targets than this, only strips get them: those are too thin for the encoder's cells.
FEW_TARGETS, STRIP_ASPECT = 6, 12
PHOTO_SIDE, STRIP_PHOTO_SIDE, REFERENCE_PIXELS = 900, 1600, 1e6
LEAST_INLIERS = 8


class SecondTry:
    def __init__(self, locator: EncoderLocator, wanted: Sequence[Target]) -> None:
        self._locator, photos = locator, of_kind(wanted, "photo")
        self._are_few = 0 < len(photos) <= FEW_TARGETS
        strips = [one for one in photos if max(one.aspect, 1 / one.aspect) > STRIP_ASPECT]
        self._targets = photos if self._are_few else strips[:FEW_TARGETS]
        self._side = STRIP_PHOTO_SIDE if strips else PHOTO_SIDE

    def propose(self, photo: Pyramid) -> Iterator[list[Proposal]]:
        if self._are_few:
            yield [one for target in self._targets for one in same_view(photo, target)]
            yield self._locator.steep(photo)

    def by_keypoints(self, photo: Pyramid) -> Iterator[Proposal]:
        """SIFT sees what the anchors are too coarse for: a close-up, a strip, a ruled sheet."""
        if not self._targets:
            return
        seen, photo_from_image = features_in(photo, self._side, "sift")
        for target in self._targets:
            own, target_from_image = _keypoints(target)
            image_xy, own_xy = seen.match(own)
            target_xy = project(target_from_image, own_xy)
            if pose := fit_pose(target, target_xy, image_xy, photo_from_image, LEAST_INLIERS):
                yield Proposal(target, pose.warp, is_exact=True)


@lru_cache(maxsize=2 * FEW_TARGETS)
def _keypoints(target: Target) -> tuple[Features, Array]:
    """With `target_from_image`."""
    width, height = target.details_wh
    wh = scaled_wh((width, height), min(1, (REFERENCE_PIXELS / (width * height)) ** 0.5))
    return Features.of(resize(grey(target.details), wh), "sift"), target.from_size(wh)
