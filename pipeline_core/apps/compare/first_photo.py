"""The earlier photo as the target, where nothing else gives one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline_core.apps.compare.comparison import Comparison, Floor, Visit
from pipeline_core.apps.compare.visits import compare_photos
from pipeline_core.engine.finder import Finder
from pipeline_core.geometry.plane import homography_between
from pipeline_core.media.images import scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.render import LONGEST_SIDE, Source, marked_corners, render_target
from pipeline_core.targets.target import DETAILS, Target, corners_of, front_wh

LARGE_PIXELS = 4e6
# A strip is not shrunk below this, however long it is.
LEAST_WIDTH = 128


def compare_to_first(
    photos: Sequence[tuple[Visit, Pyramid]], source: Source, floor: Floor, threads: int | None
) -> Iterator[Comparison]:
    """`source` says where the target lies in the earlier photo."""
    finder = Finder([_target_in(photos[0][1], source)], threads=threads)
    return compare_photos(finder, photos, floor, is_first_the_reference=True)


def _target_in(photo: Pyramid, source: Source) -> Target:
    """A small copy of a large photo finds it, and the comparison fits the rest."""
    if photo.wh[0] * photo.wh[1] < LARGE_PIXELS:
        return render_target(replace(source, picture=photo.pixels))
    if (corners_xy := marked_corners(source, photo.wh)) is None:
        corners_xy = corners_of("photo", photo.wh)
    sides = front_wh(corners_xy, None)
    wh = scaled_wh(sides, min(1, max(LONGEST_SIDE / max(sides), LEAST_WIDTH / min(sides))))
    photo_from_copy = homography_between(corners_of("photo", wh), corners_xy)
    small = render_target(replace(source, box=None, picture=photo.view(photo_from_copy, wh)))
    return replace(
        small,
        reference_from_target=photo_from_copy @ small.reference_from_target,
        encoded=lambda part: b"" if part == DETAILS else small.encoded(part),
    )
