"""Videos as a player shows them: upright, and with each frame's own time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from pipeline_core.errors import ImageError
from pipeline_core.files import whole_file
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import size_wh

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".ts", ".3gp", ".mpg"}
# Plain containers only: a playlist under a video's name could make us read other files or URLs.
OPTIONS = {"format_whitelist": "mov,avi,matroska,mpegts,mpeg,yuv4mpegpipe"}
TIME_BASE = Fraction(1, 90000)


@dataclass(frozen=True)
class Frame:
    index: int
    seconds: float
    pixels: Array


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import av

    try:
        with path.open("rb") as stream, av.open(stream, "r", options=OPTIONS) as container:
            if not container.streams.video:
                raise ImageError(f"{path} has no picture in it. Give a video.")
            yield container
    except (av.FFmpegError, OSError) as error:
        raise _broken(path, str(error.strerror)) from error


def _broken(path: Path, cause: str) -> ImageError:
    return ImageError(f"{path} cannot be read: {cause}. Give a whole video file, such as an MP4.")


def read_frames(path: Path, every_seconds: float = 0.0) -> Iterator[Frame]:
    """A video that is cut short raises, after its last whole frame."""
    with _opened(path) as container:
        stream, index, start, due, packets = container.streams.video[0], -1, None, 0.0, 0
        for packet in container.demux(stream):
            packets += packet.size > 0
            for frame in packet.decode():
                index += 1
                time = (
                    index / float(stream.guessed_rate or 30) if frame.time is None else frame.time
                )
                start = time if start is None else start
                if time - start >= due - 1e-4 or not every_seconds:
                    due = time - start + every_seconds
                    upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Frame(index, time - start, np.ascontiguousarray(upright))
        # AVI counts dropped frames too, so its count proves nothing.
        if index < 0 or (packets < stream.frames - 1 and "mov" in container.format.name):
            raise _broken(path, f"it ends after {index + 1} frames")


def recorded_at(path: Path) -> datetime | None:
    with _opened(path) as container:
        try:
            return datetime.fromisoformat(container.metadata.get("creation_time", ""))
        except ValueError:
            return None


class VideoWriter:
    def __init__(self, container: Any) -> None:
        self._container, self._last_tick = container, -1
        self._stream: Any = None

    def add(self, pixels: Array, seconds: float) -> None:
        import av

        even = np.pad(pixels, [(0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)], "edge")
        if self._stream is None:
            options = {"preset": "superfast", "crf": "20"}
            self._stream = self._container.add_stream("libx264", 30, options, time_base=TIME_BASE)
            codec = self._stream.codec_context
            (codec.width, codec.height), codec.time_base = size_wh(even), TIME_BASE
        frame = av.VideoFrame.from_ndarray(even, format="rgb24")
        self._last_tick = max(self._last_tick + 1, round(seconds / TIME_BASE))
        frame.pts, frame.time_base = self._last_tick, TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def flush(self) -> None:
        if self._stream:
            self._container.mux(self._stream.encode())


@contextmanager
def video_writer(path: Path) -> Iterator[VideoWriter]:
    """An MP4 that appears whole or not at all."""
    import av

    with (
        whole_file(path) as partial,
        partial.open("wb") as stream,
        av.open(stream, "w", format="mp4") as container,
    ):
        yield (writer := VideoWriter(container))
        writer.flush()
