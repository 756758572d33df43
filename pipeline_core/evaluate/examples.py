"""Photos with their truth, from frozen scenes or from a labelled set."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.symmetry import most_upright, symmetries
from pipeline_core.geometry.plane import (
    Array,
    box_corners,
    from_affine,
    homography_between,
    project,
)
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import decode, read_rgb, size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.shards import Row
from pipeline_core.targets.labelled import LabelledSet
from pipeline_core.targets.target import Target


@dataclass(frozen=True)
class Truth:
    target: str
    corners_xy: Array
    is_rough: bool = False
    # For a target that looks the same when turned, its corners after each turn.
    turned_xy: Sequence[Array] = ()
    # As in a `Row`. Only a made-up scene knows them.
    blur_px: float | None = None
    lost: float | None = None

    @classmethod
    def of(cls, pose: Pose, is_rough: bool = False) -> "Truth":
        turns = symmetries(pose.target)[1:]
        turned_xy = [pose.moved(pose.photo_from_target @ turn).corners_xy for turn in turns]
        return cls(pose.target.name, pose.corners_xy, is_rough, turned_xy)

    def nearest_xy(self, corners_xy: Array) -> Array:
        """Of its equally true corners, those that an answer comes closest to."""
        return min(
            (self.corners_xy, *self.turned_xy), key=lambda xy: np.sum((xy - corners_xy) ** 2)
        )

    def moved(self, moved_from_photo: Array) -> "Truth":
        first, *turned = (
            project(moved_from_photo, xy) for xy in (self.corners_xy, *self.turned_xy)
        )
        return replace(self, corners_xy=first, turned_xy=turned)


@dataclass(frozen=True)
class Example:
    name: str
    read: Callable[[], Array]
    truths: list[Truth]
    # Targets partly in view: finding them is neither required nor wrong.
    also: frozenset[str] = frozenset()


def scene_examples(rows: Iterable[Row], targets: Sequence[Target]) -> Iterator[Example]:
    """Scenes of other targets than these count as scenes of none."""
    by_name = {target.name: target for target in targets}
    for index, row in enumerate(rows):
        truths = []
        if row.target in by_name and row.image_from_target is not None:
            pose = most_upright(Pose(by_name[row.target], Warp(row.image_from_target)))
            truths.append(replace(Truth.of(pose), blur_px=row.blur_px, lost=row.lost))
        yield Example(f"scene {index}", partial(decode, row.encoded), truths)


def labelled_examples(labelled: LabelledSet, sought: Sequence[Target]) -> Iterator[Example]:
    """The set says nothing of `sought` targets that it does not list, so they may be found.

    Labels of a target that is not sought, or of another part of it, count for no method.
    """
    by_name = {target.name: target for target in sought}
    unlisted = by_name.keys() - {target.name for target in labelled.targets}
    rough = {target.name for target in labelled.targets if target.rough}
    by_file = defaultdict(list)
    for photo in labelled.photos:
        by_file[photo.file].append(photo)
    for file, photos in by_file.items():
        truths, also = [], {name for photo in photos for name in photo.also} | unlisted
        for photo in photos:
            if target := by_name.get(photo.target or ""):
                if (corners_xy := labelled.corners_in(photo, target)) is None:
                    also.add(target.name)
                    continue
                pose = Pose(target, Warp.between(target.corners_xy, corners_xy))
                truths.append(Truth.of(pose, target.name in rough))
        yield Example(str(file), partial(read_rgb, labelled.path_of(file)), truths, frozenset(also))


def augmented_examples(examples: Iterable[Example], copies: int) -> Iterator[Example]:
    """HomoNav's real-augmented set: real photos under further homographies, the same each time."""
    rng = np.random.default_rng(0)
    for example in examples:
        wh = size_wh(example.read())
        frame_xy = box_corners(0, 0, *wh)
        for _ in range(copies):
            turned = cv2.getRotationMatrix2D(
                (wh[0] / 2, wh[1] / 2), rng.uniform(-30, 30), rng.uniform(0.6, 1)
            )
            jitter_xy = rng.uniform(-0.1, 0.1, (4, 2)) * wh
            moved = homography_between(frame_xy, project(from_affine(turned), frame_xy + jitter_xy))
            yield replace(
                example,
                read=partial(_warped, example.read, moved),
                truths=[truth.moved(moved) for truth in example.truths],
            )


def _warped(read: Callable[[], Array], moved_from_photo: Array) -> Array:
    photo = Pyramid(read())
    return photo.view(np.linalg.inv(moved_from_photo), photo.wh, cv2.BORDER_CONSTANT)
