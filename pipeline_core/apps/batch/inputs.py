"""Which files a batch takes, and their pictures one by one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline_core.apps.batch.gallery import PICTURE_FOLDERS
from pipeline_core.apps.listing import PhotoResult
from pipeline_core.errors import ImageError
from pipeline_core.files import read_text
from pipeline_core.geometry.plane import Array
from pipeline_core.media.geotiff import is_geotiff, read_windows
from pipeline_core.media.images import Encoded, find_pictures, is_picture, read_file, taken
from pipeline_core.media.video import is_video, read_frames

# At town speeds, a marking is then seen in two or three frames.
VIDEO_STEP_SECONDS = 0.2


class Shot(NamedTuple):
    """A photo, a frame or a window. It holds its picture, so any machine can align it."""

    # Which of its file's it is.
    number: int
    # With nothing found yet.
    result: PhotoResult
    # None if it cannot be read.
    picture: Encoded | Array | None


def listed_in(path: Path) -> list[Path]:
    """One on each line. Windows copies paths with quotes round them."""
    lines = (line.strip().strip('"') for line in read_text(path).splitlines())
    return [Path(line) for line in lines if line]


def files_in(paths: Sequence[Path], out: Path | None) -> list[Path]:
    """Earlier results under `out` are not photos, and no input may lie where results go."""
    written = [(out / name).resolve() for name in PICTURE_FOLDERS] if out else []

    def is_result(path: Path) -> bool:
        return bool(written) and any(map(path.resolve().is_relative_to, written))

    for path in filter(is_result, paths):
        raise ImageError(f"{path} lies where --out would write. Give another --out folder.")
    found = find_pictures(paths, lambda path: is_picture(path) or is_video(path))
    if files := [file for file in dict.fromkeys(found) if not is_result(file)]:
        return files
    named = ", ".join(map(str, paths)) or "the list"
    raise ImageError(f"There is no photo or video in {named}. Check the path.")


def has_one_picture(path: Path) -> bool:
    return not is_video(path) and ".tif" not in path.suffix.lower()


def is_readable(path: Path) -> bool:
    """At a glance."""
    with suppress(ImageError):
        return path.is_file() and (not has_one_picture(path) or taken(path) is not None)
    return False


def shots_of(path: Path) -> Iterator[Shot]:
    number = -1
    try:
        for number, (result, picture) in enumerate(_pictures(path)):
            yield Shot(number, result, picture)
    except ImageError as error:
        yield Shot(number + 1, PhotoResult(path, []).failed(str(error)), None)
    except MemoryError:
        yield Shot(number + 1, without_memory(PhotoResult(path, [])), None)


def without_memory(result: PhotoResult) -> PhotoResult:
    way_out = "Scale it down, or give fewer --threads."
    return result.failed(f"{result.path} needs more memory than there is. {way_out}")


def _pictures(path: Path) -> Iterator[tuple[PhotoResult, Encoded | Array]]:
    if is_video(path):
        for frame in read_frames(path, VIDEO_STEP_SECONDS):
            yield PhotoResult(path, [], frame=frame.index, seconds=frame.seconds), frame.pixels
    elif is_geotiff(path):
        for window, pixels in read_windows(path):
            yield PhotoResult(path, [], window=window), pixels
    else:
        yield PhotoResult(path, []), read_file(path)
