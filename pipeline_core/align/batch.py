"""Align many files. One bad file costs only its own line."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from pipeline_core.align.aligner import Aligner
from pipeline_core.align.gallery import PICTURE_FOLDERS, gallery
from pipeline_core.align.listing import Listing, PhotoResult
from pipeline_core.console import progress
from pipeline_core.errors import ImageError
from pipeline_core.geometry import Array
from pipeline_core.images import find_pictures, read_rgb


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
    aligner: Aligner, photos: Sequence[Path], listing: Listing, out: Path | None, read_ahead: bool
) -> bool:
    """Returns whether every file could be read."""
    all_read = True
    decoded = _read_ahead(photos) if read_ahead else map(_read, photos)
    with gallery(out) if out else nullcontext() as pictures:
        for pixels, path in zip(progress(decoded, "Aligning", len(photos)), photos, strict=True):
            if isinstance(pixels, ImageError):
                result, all_read = PhotoResult(path, [], error=str(pixels)), False
            else:
                started = time.perf_counter()
                found = aligner.align(pixels)
                result = PhotoResult(path, found, 1e3 * (time.perf_counter() - started))
            listing.add(result)
            if pictures:
                pictures.add(result, None if isinstance(pixels, ImageError) else pixels)
    return all_read


def _read(path: Path) -> Array | ImageError:
    try:
        return read_rgb(path)
    except ImageError as error:
        return error


def _read_ahead(photos: Sequence[Path]) -> Iterator[Array | ImageError]:
    """Decode the next photo while this one is aligned, and no further, so memory stays flat."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(_read, photos[0])
        for path in photos[1:]:
            ready = coming.result()
            coming = pool.submit(_read, path)
            yield ready
        yield coming.result()
