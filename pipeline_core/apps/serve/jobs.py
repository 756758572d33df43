"""What a worker process of the service does for a request."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from pipeline_core.apps.aligner import Aligner
from pipeline_core.apps.batch.gallery import RectifiedSize
from pipeline_core.apps.compare.comparison import Floor
from pipeline_core.apps.compare.first_photo import compare_to_first
from pipeline_core.apps.compare.visits import compare_photos, opened
from pipeline_core.apps.listing import Line, PhotoResult, searched
from pipeline_core.errors import TargetError
from pipeline_core.media.images import Encoded, encode
from pipeline_core.media.limits import lift_pillows_limit
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.memory import share_one_heap
from pipeline_core.targets.render import Source
from pipeline_core.targets.target import name_key

type Job = Callable[[Aligner], Any]


def do(where_and_what: tuple[Path, Job]) -> Any:
    folder, job = where_and_what
    return job(_aligner(folder))


@lru_cache(maxsize=1)
def _aligner(folder: Path) -> Aligner:
    lift_pillows_limit()
    share_one_heap()
    return Aligner.load(folder, threads=1)


def warm_up(aligner: Aligner) -> None:
    if aligner.targets:
        aligner.using(lambda finder: None)


def align(file: Encoded, most: int | None, aligner: Aligner) -> list[Line]:
    photo, blank = Pyramid.open(file), PhotoResult(Path(file.name), [])
    return aligner.using(lambda finder: searched(finder, photo, blank, most).lines)


def rectify(file: Encoded, target: str | None, size: RectifiedSize, aligner: Aligner) -> bytes:
    for found in aligner.align(file):
        if not found.reason and name_key(target or found.target) == name_key(found.target):
            return encode(found.front_view(size.of(found)))
    raise TargetError(f"{target or 'No target'} is {'not ' * bool(target)}aligned in {file.name}.")


def compare(
    before: Encoded, after: Encoded, floor: Floor, first: Source | None, aligner: Aligner
) -> list[dict[str, Any]]:
    """With `first`, the earlier photo is itself the reference."""
    photos = opened(before, after)
    if first:
        return [one.to_json() for one in compare_to_first(photos, first, floor, threads=1)]
    return aligner.using(
        lambda finder: [one.to_json() for one in compare_photos(finder, photos, floor)]
    )
