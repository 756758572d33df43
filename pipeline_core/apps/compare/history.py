"""Compare a target's captures. One that cannot be used is named, and the rest go on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np

from pipeline_core.apps.compare.changes import resembles_reference
from pipeline_core.apps.compare.comparison import Comparison, Floor, Visit
from pipeline_core.apps.compare.tiles import Sighting
from pipeline_core.apps.compare.visits import compared, in_place
from pipeline_core.engine.finder import Finder
from pipeline_core.errors import ImageError, TargetError
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.captures import Capture, read_history
from pipeline_core.targets.target import Target, name_key

ONE_VISIT = timedelta(hours=12)


@dataclass(frozen=True)
class Skipped:
    """A capture that cannot be used, or a target with too few."""

    target: str
    message: str
    is_fault: bool = True


Outcome = Comparison | Skipped


def target_history(finder: Finder, history: Path, name: str, floor: Floor) -> Iterator[Outcome]:
    """Each capture with the next."""
    target = next((one for one in finder.targets if name_key(one.name) == name_key(name)), None)
    if target is None:
        names = ", ".join(one.name for one in islice(finder.targets, 20))
        raise TargetError(f"There is no target {name!r}. Give two photos, or one of: {names}.")
    captures, faults = read_history(history, target.name)
    yield from (Skipped(target.name, fault) for fault in faults)
    count = 0
    for outcome in _in_turn(finder, target, captures, floor, is_backwards=False):
        count += isinstance(outcome, Comparison)
        yield outcome
    if not count:
        raise TargetError(
            f"{target.name} has no two captures to compare in {history}. "
            "Make them with `planemark guide` or `planemark import`, or give two photos."
        )


def collection(finder: Finder, history: Path, floor: Floor) -> Iterator[Outcome]:
    """Each target's last visit, with the one before."""
    for target in finder.targets:
        captures, faults = read_history(history, target.name)
        yield from (Skipped(target.name, fault) for fault in faults)
        own_floor = floor if target.size_mm else Floor(px=floor.px)
        in_order = _last_and_its_baselines(captures)
        for outcome in _in_turn(finder, target, in_order, own_floor, is_backwards=True):
            yield outcome
            if isinstance(outcome, Comparison):
                break
        else:
            last = f"last visited on {_visit(captures[-1]).title}" if captures else "never visited"
            yield Skipped(target.name, f"{last}, with nothing to compare", is_fault=False)


def _last_and_its_baselines(captures: Sequence[Capture]) -> list[Capture]:
    """Against another photo of its own visit, the last would show none of that visit's damage."""
    times = [datetime.fromisoformat(capture.time) for capture in captures]
    earlier = sum(times[-1] - time > ONE_VISIT for time in times)
    return [*captures[-1:], *reversed(captures[:earlier]), *captures[earlier:-1]]


def _in_turn(
    finder: Finder, target: Target, captures: Sequence[Capture], floor: Floor, is_backwards: bool
) -> Iterator[Outcome]:
    last: tuple[Visit, Sighting] | None = None
    for capture in captures if len(captures) > 1 else []:
        try:
            this = _visit(capture), _sighting(finder, target, capture)
            if last:
                yield compared(*((this, last) if is_backwards else (last, this)), floor)
            last = this
        except ImageError as error:
            yield Skipped(target.name, str(error))


def _visit(capture: Capture) -> Visit:
    return Visit(str(capture.original), datetime.fromisoformat(capture.time), capture.forced)


def _sighting(finder: Finder, target: Target, capture: Capture) -> Sighting:
    photo = Pyramid.open(capture.original)
    sighting = in_place(
        finder, photo, target, Warp.between(target.corners_xy, np.array(capture.corners))
    )
    if sighting.doubt:  # The target's box may have been moved since.
        found = finder.only([target]).search(photo)
        sighting = Sighting.of(found[0]) if found else sighting
    if sighting.doubt and not resembles_reference(sighting):
        raise ImageError(
            f"{capture.original} cannot be compared: {sighting.doubt}. "
            f"It may show an earlier target named {target.name}."
        )
    return sighting
