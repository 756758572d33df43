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
from pipeline_core.media.hdr import HLG, PQ, in_standard_range
from pipeline_core.media.images import resize, size_wh

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".ogv", ".ogg", ".wmv", ".flv"),
    *(".mts", ".m2ts", ".ts", ".mpg", ".mpeg"),
}
# Plain ones only: a playlist under a video's name could make us read other files or URLs.
CONTAINERS = "mov,avi,matroska,ogg,asf,flv,mpegts,mpeg,yuv4mpegpipe"
# Where recordings can be joined end to end, a longer step in time is such a joint.
JOINABLE, JOINT_SECONDS = ("mpegts", "mpeg", "ogg"), 10
# FFmpeg's codes.
BT709, LIMITED_RANGE, SRGB = 1, 1, 13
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
        options = {"format_whitelist": CONTAINERS}
        with (
            path.open("rb") as stream,
            av.open(stream, "r", options=options) as container,
        ):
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
        frame, listed = None, container.streams.video[0].index_entries
        end = max((entry.pos + entry.size for entry in listed), default=0)
        for frame in frames_of(container, every_seconds):
            yield frame
        if frame is None or end > path.stat().st_size:
            raise _broken(path, f"it ends after {frame.seconds if frame else 0:.1f} seconds")


def frames_of(container: Any, every_seconds: float = 0.0) -> Iterator[Frame]:
    """Times count from the first frame, and go on where the file's own begin again."""
    stream, seconds, due, before = container.streams.video[0], 0.0, 0.0, None
    usual_step = 1 / float(stream.guessed_rate or 30)
    longest_step = JOINT_SECONDS if container.format.name in JOINABLE else np.inf
    for index, frame in enumerate(container.decode(stream)):
        step = usual_step if None in (frame.time, before) else frame.time - before
        seconds += (step if 0 < step < longest_step else usual_step) * bool(index)
        before = frame.time
        if seconds >= due - 1e-4:
            due = seconds + every_seconds
            yield Frame(index, seconds, as_shown(frame, stream.sample_aspect_ratio))


def as_shown(frame: Any, pixel_aspect: Any) -> Array:
    """A decoded frame in sRGB, with square pixels, turned and mirrored as its file says."""
    if frame.color_trc in (PQ, HLG):
        pixels = in_standard_range(frame.to_ndarray(format="rgb48le"), frame.color_trc)
    else:
        pixels = frame.to_ndarray(format="rgb24")
    if pixel_aspect and pixel_aspect != 1:
        pixels = resize(pixels, (round(frame.width * pixel_aspect), frame.height))
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # x and y are shown at a x + c y and b x + d y.
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)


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
            codec.colorspace = codec.color_primaries = BT709
            codec.color_range, codec.color_trc = LIMITED_RANGE, SRGB
        frame = av.VideoFrame.from_ndarray(even, format="rgb24").reformat(
            format="yuv420p", dst_colorspace=BT709, dst_color_range=LIMITED_RANGE
        )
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
