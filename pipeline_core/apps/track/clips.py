"""Track a video, a stream or a camera: lines, an overlay video and a stabilised one."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from pipeline_core.apps.batch.gallery import OVERLAY_SIDE, with_alignments
from pipeline_core.apps.listing import Listing, PhotoResult
from pipeline_core.apps.track.tracker import Tracker
from pipeline_core.console import progress, say
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.reasons import why_absent
from pipeline_core.errors import ImageError
from pipeline_core.files import claimed_folder, whole_file
from pipeline_core.geometry.plane import Array
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.media.streams import address_frames, camera_frames, is_address, without_secrets
from pipeline_core.media.video import Frame, read_frames, video_writer

LINES, OVERLAY, RECTIFIED = "track.jsonl", "overlay.mp4", "rectified.mp4"


class _NothingFoundError(Exception):
    """Unwinds the writers, so that no file of theirs appears."""


def track_source(
    tracker: Tracker, typed: str, listing: Listing, out: Path | None, patience_seconds: float
) -> None:
    """`typed` is a file, an address or a camera's number."""
    source, is_live = without_secrets(typed) if is_address(typed) else typed, True
    if is_address(typed):
        frames = address_frames(typed, patience_seconds)
    elif typed.isdecimal() and len(typed) < 4 and not Path(typed).exists():
        frames = camera_frames(int(typed), patience_seconds)
    else:
        if out and Path(typed).resolve() in [(out / n).resolve() for n in (OVERLAY, RECTIFIED)]:
            raise ImageError(f"{source} lies where --out would write. Give another --out folder.")
        frames, is_live = _one_ahead(read_frames(Path(typed))), False
    aligned = total = 0
    try:
        with ExitStack() as stack:
            files = _Files(stack, out) if out else None
            try:
                for frame in progress(frames, "Tracking"):
                    result = _tracked(tracker, source, frame)
                    listing.add(result.title, result.lines)
                    total += 1
                    aligned += any(found.verdict == "aligned" for found in result.alignments)
                    if files:
                        files.add(result, frame)
            except KeyboardInterrupt:
                if not is_live:
                    raise
            if not aligned:
                raise _NothingFoundError
    except _NothingFoundError:
        say(f"No target is in any of the {total} frames of {source}. Nothing was written.")
    else:
        say(f"Aligned in {aligned} of {total} frames.")


def _tracked(tracker: Tracker, source: str, frame: Frame) -> PhotoResult:
    started = time.perf_counter()
    found = tracker.track(frame.pixels)
    reason = None if found else why_absent(Pyramid(frame.pixels))
    ms = 1e3 * (time.perf_counter() - started)
    return PhotoResult(source, found, ms, reason, frame=frame.index, seconds=frame.seconds)


def _one_ahead(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Decode the next frame while this one is tracked, and no further, so memory stays flat."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, frames, None)
        while (ready := coming.result()) is not None:
            coming = pool.submit(next, frames, None)
            yield ready


class _Files:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        stack.enter_context(claimed_folder(folder, [LINES, OVERLAY, RECTIFIED]))
        lines = stack.enter_context(whole_file(folder / LINES)).open("w", encoding="utf-8")
        self._lines = Listing(stack.enter_context(lines), "json")
        self._overlay = stack.enter_context(video_writer(folder / OVERLAY))
        self._rectified = stack.enter_context(video_writer(folder / RECTIFIED))
        self._first: Alignment | None = None

    def add(self, result: PhotoResult, frame: Frame) -> None:
        self._lines.add(result.title, result.lines)
        self._overlay.add(
            with_alignments(Pyramid(frame.pixels), result.alignments, OVERLAY_SIDE), frame.seconds
        )
        held = [found for found in result.alignments if found.verdict == "aligned"]
        self._first = self._first or next(iter(held), None)
        if self._first:
            self._rectified.add(self._front_view(held, self._first), frame.seconds)

    def _front_view(self, held: list[Alignment], first: Alignment) -> Array:
        """Of the first target that was found. Black while it is lost, never a stale picture."""
        found = next((one for one in held if one.target == first.target), None)
        return (
            found.rectified_pixels()
            if found
            else np.zeros((*first.pose.target.wh[::-1], 3), np.uint8)
        )
