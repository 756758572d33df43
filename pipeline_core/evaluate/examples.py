"""Photos with their truth, from frozen scenes or from a labelled set."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pipeline_core.geometry import Array, project
from pipeline_core.images import decode, read_rgb
from pipeline_core.shards import Row
from pipeline_core.targets.labelled import LabelledSet
from pipeline_core.targets.target import Target


@dataclass(frozen=True)
class Truth:
    target: str
    corners_xy: Array
    is_rough: bool = False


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
            corners_xy = project(row.image_from_target, by_name[row.target].corners_xy)
            truths.append(Truth(row.target, corners_xy))
        yield Example(f"scene {index}", partial(decode, row.encoded), truths)


def labelled_examples(labelled: LabelledSet, sought: Sequence[Target]) -> Iterator[Example]:
    """The set says nothing of `sought` targets that it does not list, so they may be found."""
    unlisted = {target.name for target in sought} - {target.name for target in labelled.targets}
    rough = {target.name for target in labelled.targets if target.rough}
    by_file = defaultdict(list)
    for photo in labelled.photos:
        by_file[photo.file].append(photo)
    for file, photos in by_file.items():
        truths = [
            Truth(p.target, np.array(p.corners), p.target in rough) for p in photos if p.target
        ]
        also = frozenset(name for photo in photos for name in photo.also) | unlisted
        yield Example(str(file), partial(read_rgb, labelled.folder / file), truths, also)
