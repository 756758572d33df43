"""Cameras and network streams. A reader that is slower than they are gets the newest frame."""

import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import count
from queue import Empty, Queue
from threading import Event, Thread

import cv2

from pipeline_core.console import say
from pipeline_core.errors import ImageError
from pipeline_core.geometry.plane import Array
from pipeline_core.media.video import CONTAINERS, Frame, as_shown, frames_of

ADDRESS = re.compile(r"(rtsps?|https?)://", re.IGNORECASE)
OPTIONS = {
    "format_whitelist": f"{CONTAINERS},rtsp,mpjpeg,mjpeg,hls",
    # No "file": a playlist could name one.
    "protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,udp,tls,crypto",
    "rtsp_flags": "prefer_tcp",
    "tls_verify": "1",
    # In microseconds. Otherwise the first five seconds would be spent on looking at the stream.
    "analyzeduration": "500000",
}
SILENCE_SECONDS, RETRY_SECONDS = 10, 1
# A driver takes the nearest size that it has.
LARGEST_SIDE = 16384

# Each picture is converted only if it is wanted.
type Pictures = Iterator[Callable[[], Array]]


def is_address(source: str) -> bool:
    return bool(ADDRESS.match(source))


def without_secrets(address: str) -> str:
    """Cameras take their passwords before the host, or in the query."""
    return re.sub(r"(?<=//).*@", "", address).partition("?")[0]


def camera_frames(number: int, patience_seconds: float) -> Iterator[Frame]:
    return _newest(partial(_from_camera, number), f"Camera {number}", patience_seconds)


def address_frames(address: str, patience_seconds: float) -> Iterator[Frame]:
    """A recording, which has an end, gives all its frames."""
    import av

    name, trusted = without_secrets(address), ssl.get_default_verify_paths().cafile
    options = OPTIONS | ({"ca_file": trusted} if trusted else {})
    connect = partial(av.open, address, "r", options=options, timeout=SILENCE_SECONDS)

    def pictures() -> Pictures:
        with suppress(av.FFmpegError), unread.pop() if unread else connect() as container:
            for stream in container.streams.video[:1]:
                for frame in container.decode(stream):
                    yield partial(as_shown, frame, stream.sample_aspect_ratio)

    try:
        unread = [first := connect()]
        if not first.duration or not first.streams.video:
            yield from _newest(pictures, name, patience_seconds)
            return
        with first:
            yield from frames_of(first)
    except av.FFmpegError as error:
        raise ImageError(f"{name} cannot be read: {error.strerror}. Check the address.") from None


def _from_camera(number: int) -> Pictures:
    camera = cv2.VideoCapture(number)
    try:
        # Uncompressed, a USB camera gives only a few frames a second at its full size.
        camera.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        camera.set(cv2.CAP_PROP_FRAME_WIDTH, LARGEST_SIDE)
        camera.set(cv2.CAP_PROP_FRAME_HEIGHT, LARGEST_SIDE)
        while (read := camera.read())[0]:
            yield partial(cv2.cvtColor, read[1], cv2.COLOR_BGR2RGB)
    finally:
        camera.release()


def _newest(connect: Callable[[], Pictures], name: str, patience_seconds: float) -> Iterator[Frame]:
    """Until the source has been gone for that long. Frames are numbered and timed as they come."""
    slot: Queue[tuple[int, float, Callable[[], Array]] | None] = Queue(2)
    is_unwanted, numbers, started = Event(), count(), time.monotonic()

    def receive() -> None:
        seen_at = None
        try:
            while not is_unwanted.is_set():
                before = seen_at
                with closing(connect()) as pictures:  # type: ignore[type-var]
                    for picture in pictures:
                        with suppress(Empty):
                            slot.get_nowait()
                        seen_at = time.monotonic()
                        slot.put((next(numbers), seen_at - started, picture))
                        if is_unwanted.is_set():
                            return
                if seen_at is None or time.monotonic() + RETRY_SECONDS > seen_at + patience_seconds:
                    return
                if seen_at != before:
                    say(f"{name} has stopped. Trying again for {patience_seconds:g} seconds.")
                is_unwanted.wait(RETRY_SECONDS)
        finally:
            slot.put(None)

    Thread(target=receive, daemon=True).start()
    try:
        if (newest := slot.get()) is None:
            raise ImageError(f"{name} gives no picture. Check that it is on, and free.")
        while newest:
            yield Frame(newest[0], newest[1], newest[2]())
            newest = slot.get()
    finally:
        is_unwanted.set()
