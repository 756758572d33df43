"""The earlier photo as the target, where nothing else gives one."""

import tempfile
from dataclasses import replace
from pathlib import Path

from pipeline_core.errors import TargetError
from pipeline_core.geometry.plane import homography_between
from pipeline_core.media.images import encode, scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.render import LONGEST_SIDE, Source, marked_corners, render_target
from pipeline_core.targets.target import DETAILS, Target, corners_of, front_wh

LARGE_PIXELS = 4e6
# A strip is not shrunk below this, however long it is.
LEAST_WIDTH = 128


def target_in(photo: Pyramid, source: Source, is_a_file: bool) -> Target:
    """A large photo is not read again: a small copy finds it, and the comparison fits the rest."""
    if is_a_file and photo.wh[0] * photo.wh[1] < LARGE_PIXELS:
        return render_target(source)
    if (corners_xy := marked_corners(source, photo.wh)) is None:
        corners_xy = corners_of("photo", photo.wh)
    sides = front_wh(corners_xy, None)
    wh = scaled_wh(sides, min(1, max(LONGEST_SIDE / max(sides), LEAST_WIDTH / min(sides))))
    photo_from_copy = homography_between(corners_of("photo", wh), corners_xy)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "copy.png")).write_bytes(encode(photo.view(photo_from_copy, wh)))
        try:
            small = render_target(replace(source, path=path, box=None))
        except TargetError as error:
            raise TargetError(str(error).replace(str(path), str(source.path))) from error
    return replace(
        small,
        reference_from_target=photo_from_copy @ small.reference_from_target,
        encoded=lambda part: b"" if part == DETAILS else small.encoded(part),
    )
