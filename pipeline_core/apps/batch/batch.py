"""Align many files. One bad file costs only its own line."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from pipeline_core.apps.batch.gallery import PICTURE_FOLDERS, RectifiedSize, gallery
from pipeline_core.apps.labelling import Labels
from pipeline_core.apps.listing import Listing, PhotoResult
from pipeline_core.apps.survey.places import Trip
from pipeline_core.console import progress
from pipeline_core.engine.aligner import Aligner
from pipeline_core.engine.reasons import why_absent
from pipeline_core.errors import ImageError
from pipeline_core.geometry.camera import Camera
from pipeline_core.media.geotiff import is_geotiff, read_windows
from pipeline_core.media.images import find_pictures
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.media.video import is_video, read_frames

# At town speeds, a marking is then seen in two or three frames.
VIDEO_STEP_SECONDS = 0.2


def photos_in(paths: Sequence[Path], out: Path | None) -> list[Path]:
    """Earlier results under `out` are not photos, and no input may lie where results go."""
    written = [(out / name).resolve() for name in PICTURE_FOLDERS] if out else []

    def is_result(path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder) for folder in written)

    for path in filter(is_result, paths):
        raise ImageError(f"{path} lies where --out would write. Give another --out folder.")
    photos = [photo for photo in dict.fromkeys(find_pictures(paths)) if not is_result(photo)]
    if not photos:
        raise ImageError(f"There is no photo in {', '.join(map(str, paths))}. Check the path.")
    return photos


def align_files(
    aligner: Aligner,
    files: Sequence[Path],
    listing: Listing,
    out: Path | None,
    read_ahead: bool,
    trip: Trip,
    most: int | None = None,
    size: RectifiedSize | None = None,
    camera: Camera | None = None,
) -> bool:
    """Returns whether every file could be read."""
    all_read, pictures, labels = True, _read(files, camera), Labels(aligner.targets)
    total = (
        None
        if any(is_video(file) or ".tif" in file.suffix.lower() for file in files)
        else len(files)
    )
    with gallery(out, trip, size or RectifiedSize()) if out else nullcontext() as written:
        for result, photo in progress(
            one_ahead(pictures) if read_ahead else pictures, "Aligning", total
        ):
            if photo:
                started = time.perf_counter()
                found = aligner.search(photo, most)
                if window := result.window:
                    found = [one for one in found if window.holds(one.corners.mean(axis=0))]
                reason = None if found else why_absent(photo)
                ms = 1e3 * (time.perf_counter() - started - photo.late_seconds)
                result = replace(result, alignments=found, ms=ms, reason=reason)
            all_read &= not result.is_error
            listing.add(result)
            if written:
                written.add(result, photo)
                labels.add(result)
    if out:
        labels.write(out)
    return all_read


def _read(
    files: Sequence[Path], camera: Camera | None
) -> Iterator[tuple[PhotoResult, Pyramid | None]]:
    def taken(photo: Pyramid) -> Pyramid:
        photo.camera = camera.for_size(photo.wh) if camera else photo.camera
        return photo

    for path in files:
        try:
            if is_video(path):
                for frame in read_frames(path, VIDEO_STEP_SECONDS):
                    yield (
                        PhotoResult(path, [], frame=frame.index, seconds=frame.seconds),
                        taken(Pyramid(frame.pixels)),
                    )
            elif is_geotiff(path):
                for window, pixels in read_windows(path):
                    yield PhotoResult(path, [], window=window), Pyramid(pixels)
            else:
                yield PhotoResult(path, []), taken(Pyramid.open(path))
        except ImageError as error:
            yield PhotoResult(path, [], reason=str(error), is_error=True), None


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Decode the next picture while this one is aligned, and no further, so memory stays flat."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (ready := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield ready
