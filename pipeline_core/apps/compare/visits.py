"""Compare two photos, for each target that both show."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import cv2
import numpy as np

from pipeline_core.apps.compare.changes import find_changes, resembles_reference
from pipeline_core.apps.compare.comparison import Comparison, Floor, Visit
from pipeline_core.apps.compare.focus import correlation
from pipeline_core.apps.compare.tiles import Sighting
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.reasons import why_absent
from pipeline_core.errors import ImageError, TargetError
from pipeline_core.geometry.plane import area, extent, resizing, shared_area
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import (
    Encoded,
    PictureSource,
    grey,
    in_memory,
    read_rgb,
    scaled_wh,
    taken,
)
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

# Two copies side by side share less than this of their areas.
LEAST_SHARED = 0.1
# The old place overrules each kind of answer if the detail there correlates so well, at this size.
OVER_ALIGNED, OVER_UNCERTAIN, GLANCE_PX = 0.8, 0.5, 192
# As a share of the target's extent.
SAME_PLACE = 0.02


def opened(
    before: PictureSource, after: PictureSource, bgr: bool = False
) -> list[tuple[Visit, Pyramid]]:
    """At their full size at once, since all of it will be needed."""
    before, after = in_memory(before, bgr), in_memory(after, bgr)
    with ThreadPoolExecutor(2) as pool:
        photos = list(map(Pyramid, pool.map(read_rgb, (before, after))))
    return list(zip((_visit(before, "before"), _visit(after, "after")), photos, strict=True))


def compare_photos(
    finder: Finder,
    photos: Sequence[tuple[Visit, Pyramid]],
    floor: Floor,
    is_first_the_reference: bool = False,
) -> Iterator[Comparison]:
    (before, first), (after, second) = photos
    if is_first_the_reference:
        (target,) = finder.targets
        earlier = {target.name: Sighting(target, first, Warp(target.reference_from_target))}
    else:
        earlier = _sightings(before, first, finder.search(first))
    later = _found_again(finder, earlier, after, second)
    shared = sorted(earlier.keys() & later.keys())
    if not shared:
        raise TargetError(
            f"{before.name} shows {', '.join(earlier)}, and {after.name} shows {', '.join(later)}. "
            "Give two photos of one target."
        )
    # What is uncertain in both may be no target at all. It counts only if there is no other.
    likely = [name for name in shared if not (earlier[name].doubt and later[name].doubt)]
    likely = likely or [name for name in shared if resembles_reference(earlier[name])][:1]
    if not likely:
        raise ImageError(f"{before.name} cannot be compared: {earlier[shared[0]].doubt}.")
    failures = []
    for name in likely:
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


def in_place(finder: Finder, photo: Pyramid, target: Target, warp: Warp) -> Sighting:
    """Measured from where it is expected. If too little matches, it is left there, in doubt."""
    found = next(finder.answers(photo, [Proposal(target, warp)]), None)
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


def _found_again(
    finder: Finder, earlier: dict[str, Sighting], visit: Visit, photo: Pyramid
) -> dict[str, Sighting]:
    """Stripes and grids fit in many places. Under a fixed camera, the old place is right."""
    found = finder.search(photo)
    aligned = {one.target for one in found if one.verdict == "aligned"}
    unmoved = {
        name: replace(one, photo=photo)
        for name, one in earlier.items()
        if _likeness_in_place(one, photo) > (OVER_ALIGNED if name in aligned else OVER_UNCERTAIN)
    }
    found = [one for one in found if one.target not in unmoved or _is_at(one, unmoved[one.target])]
    if found:
        return unmoved | _sightings(visit, photo, found)
    if all(one.photo.wh != photo.wh for one in earlier.values()):
        raise _not_found(visit, photo)
    return {
        name: unmoved.get(name) or in_place(finder, photo, one.target, one.warp)
        for name, one in earlier.items()
    }


def _likeness_in_place(sighting: Sighting, later: Pyramid) -> float:
    target = sighting.target
    if target.kind == "shape" or sighting.photo.wh != later.wh:
        return 0.0
    wh = scaled_wh(target.wh, GLANCE_PX / extent(target.corners_xy))
    views = (
        np.float32(grey(photo.view_through(sighting.warp, resizing(wh, target.wh), wh)))
        for photo in (sighting.photo, later)
    )
    return correlation(*(one - cv2.blur(one, (9, 9)) for one in views))


def _is_at(found: Alignment, sighting: Sighting) -> bool:
    corners_xy = sighting.warp.to_photo(sighting.target.corners_xy)
    return bool(np.abs(found.corners - corners_xy).max() < SAME_PLACE * extent(corners_xy))


def _not_found(visit: Visit, photo: Pyramid) -> ImageError:
    return ImageError(f"{visit.name} cannot be compared: {why_absent(photo)}.")


def _sightings(visit: Visit, photo: Pyramid, found: Sequence[Alignment]) -> dict[str, Sighting]:
    if not found:
        raise _not_found(visit, photo)
    if any(has_copies(found, one) for one in best_of_each(found)):
        raise ImageError(
            f"{visit.name} shows several copies of a target. Crop it to the one to compare."
        )
    return {one.target: Sighting.of(one) for one in best_of_each(found)}


def _visit(source: PictureSource, name: str) -> Visit:
    if not isinstance(source, Encoded):
        return Visit(name)
    time, is_named = taken(source).time, source.name != Encoded(b"").name
    return Visit(source.name if is_named else name, datetime.fromisoformat(time) if time else None)
