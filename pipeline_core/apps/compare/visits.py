"""Compare two photos, for each target that both show."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from pipeline_core.apps.compare.changes import find_changes
from pipeline_core.apps.compare.comparison import Comparison, Floor, Visit
from pipeline_core.apps.compare.tiles import Sighting
from pipeline_core.engine.aligner import Aligner
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.reasons import why_absent
from pipeline_core.errors import ImageError, TargetError
from pipeline_core.geometry.plane import area, shared_area
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.exif import taken
from pipeline_core.media.images import PictureSource
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

# Two copies side by side share less than this of their areas.
LEAST_SHARED = 0.1


def compare_photos(
    aligner: Aligner,
    sources: tuple[PictureSource, PictureSource],
    floor: Floor,
    is_first_the_reference: bool = False,
) -> Iterator[Comparison]:
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(Pyramid.open, sources)
    before, after = map(_visit, sources, ("before", "after"))
    if is_first_the_reference:
        (target,) = aligner.targets
        earlier = {target.name: Sighting(target, first, Warp(target.reference_from_target))}
    else:
        earlier = _sightings(before, first, aligner.search(first))
    found = aligner.search(second)
    if not found and first.wh == second.wh:
        later = {
            name: in_place(aligner, second, one.target, one.warp) for name, one in earlier.items()
        }
    else:
        later = _sightings(after, second, found)
    shared = sorted(earlier.keys() & later.keys())
    if not shared:
        raise TargetError(
            f"{before.name} shows {', '.join(earlier)}, and {after.name} shows {', '.join(later)}. "
            "Give two photos of one target."
        )
    # What is uncertain in both may be no target at all, and counts only if there is no other.
    likely = [name for name in shared if not (earlier[name].doubt and later[name].doubt)]
    failures = []
    for name in likely or shared[:1]:
        try:
            yield compared((before, earlier[name]), (after, later[name]), floor)
        except ImageError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def compared(
    first: tuple[Visit, Sighting], second: tuple[Visit, Sighting], floor: Floor
) -> Comparison:
    (before, earlier), (after, later) = first, second
    if floor.mm and not earlier.target.size_mm:
        raise TargetError(
            f"{earlier.target.name} has no size, which --least-mm needs. "
            "Give it a size_mm, or use --least-px."
        )
    try:
        return Comparison(before, after, find_changes(earlier, later), floor)
    except ImageError as error:
        at_fault = before if earlier.doubt and not later.doubt else after
        raise ImageError(f"{at_fault.name} cannot be compared: {error}.") from error


def in_place(aligner: Aligner, photo: Pyramid, target: Target, warp: Warp) -> Sighting:
    """Measured from where it is expected. If too little matches, it is left there, in doubt."""
    found = next(aligner.answers(photo, [Proposal(target, warp)]), None)
    if found and found.pose.target is target:
        return Sighting.of(found)
    return Sighting(target, photo, warp, why_absent(photo))


def best_of_each(found: Sequence[Alignment]) -> list[Alignment]:
    return list({one.target: one for one in reversed(found)}.values())


def has_copies(found: Sequence[Alignment], best: Alignment) -> bool:
    """A pattern that repeats may also align a period further on, which is no copy."""
    return any(
        one.target == best.target
        and one.verdict == "aligned"
        and shared_area(one.corners, best.corners) < LEAST_SHARED * area(one.corners)
        for one in found
    )


def _sightings(visit: Visit, photo: Pyramid, found: Sequence[Alignment]) -> dict[str, Sighting]:
    if not found:
        raise ImageError(f"{visit.name} cannot be compared: {why_absent(photo)}.")
    if any(has_copies(found, one) for one in best_of_each(found)):
        raise ImageError(
            f"{visit.name} shows several copies of a target. Crop it to the one to compare."
        )
    return {one.target: Sighting.of(one) for one in best_of_each(found)}


def _visit(source: PictureSource, name: str) -> Visit:
    if not isinstance(source, str | Path):
        return Visit(name)
    time = taken(Path(source)).time
    return Visit(str(source), datetime.fromisoformat(time) if time else None)
