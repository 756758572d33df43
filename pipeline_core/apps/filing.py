"""Photos, filed in their targets' history."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pipeline_core.apps.compare.changes import resembles_reference
from pipeline_core.apps.compare.tiles import Sighting
from pipeline_core.apps.compare.visits import best_of_each, has_copies
from pipeline_core.apps.listing import printable
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.reasons import why_absent
from pipeline_core.errors import ImageError
from pipeline_core.files import RESULTS_MARK
from pipeline_core.geometry.plane import extent
from pipeline_core.media.images import find_pictures, taken
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.captures import ORIGINAL, Capture, capture_with, store_capture
from pipeline_core.store.project import Project

JPEG_START = b"\xff\xd8\xff"


def file_capture(
    history: Path, original: bytes, found: Alignment, /, time: datetime | None = None, **more: Any
) -> Capture:
    """`more` are further keys for its record."""
    scale = max(1.0, extent(found.corners) / extent(found.pose.target.corners_xy))
    described = {"wh": found.photo.wh} | found.to_json() | more
    rectified = found.rectified_pixels(scale)
    return store_capture(history, original, rectified, described, time or datetime.now(UTC))


def photos_to_import(paths: Sequence[Path], project: Project) -> list[Path]:
    """What Planemark has written is no visit."""
    made = project.history, project.previews, project.references, project.models, project.harvest
    ours = [folder.resolve() for folder in (*made, project.reports)]

    def is_ours(photo: Path) -> bool:
        folders = photo.resolve().parents
        return any(folder in ours for folder in folders) or any(
            (mark := folder.parent / RESULTS_MARK).exists()
            and folder.name in mark.read_text("utf-8").splitlines()
            for folder in folders
        )

    if photos := [photo for photo in dict.fromkeys(find_pictures(paths)) if not is_ours(photo)]:
        return photos
    raise ImageError(f"There is no photo in {', '.join(map(str, paths))}. Check the path.")


def import_photo(finder: Finder, history: Path, path: Path) -> Iterator[dict[str, Any]]:
    """A line for each target that it shows, or one that says why there is none."""
    line = {"photo": str(path), "target": None, "capture": None, "time": None, "note": None}
    try:
        photo = Pyramid.open(path)
    except ImageError as error:
        yield line | {"outcome": "error", "note": str(error)}
        return
    found, original, stamp = finder.search(photo), path.read_bytes(), taken(path).time
    time = datetime.fromisoformat(stamp) if stamp else datetime.fromtimestamp(path.stat().st_mtime)
    if not found:
        yield line | {"outcome": "not filed", "note": why_absent(photo)}
    for one in best_of_each(found):
        name = one.target
        # A surface that has changed much is uncertain, and is the one most worth keeping.
        if has_copies(found, one) or not (
            one.verdict == "aligned" or resembles_reference(Sighting.of(one))
        ):
            note = one.reason or "it shows several copies: crop it to one"
            yield line | {"outcome": "not filed", "target": name, "note": note}
            continue
        earlier = capture_with(history, name, original)
        stored = (
            ORIGINAL
            if original.startswith(JPEG_START)
            else f"original{path.suffix.lower() or '.bin'}"
        )
        capture = earlier or file_capture(
            history, original, one, time, original=stored, source=path.name
        )
        notes = [
            one.reason,
            None if stamp or earlier else "it has no EXIF time, so the file's is used",
        ]
        yield line | {
            "outcome": "already filed" if earlier else "filed",
            "target": name,
            "capture": str(capture.folder),
            "time": capture.time,
            "note": "; ".join(filter(None, notes)) or None,
        }


def in_words(line: dict[str, Any]) -> str:
    under = f" under {line['target']}" if line["target"] else ""
    when = (
        f", {datetime.fromisoformat(line['time']).astimezone():%Y-%m-%d %H:%M}"
        if line["time"]
        else ""
    )
    return printable(
        f"{line['photo']}: {line['outcome']}{under}{when}"
        + f" ({line['note']})" * bool(line["note"])
    )
