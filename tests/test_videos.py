"""Video files and streams, as cameras and editors really write them."""

import io
import json
import re
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from support import REPOSITORY

from pipeline_core.errors import ImageError
from pipeline_core.media import streams
from pipeline_core.media.images import encode
from pipeline_core.media.video import read_frames, video_writer

PICTURE = np.zeros((48, 64, 3), np.uint8)
PICTURE[:16, :16] = (200, 40, 60)


def film(target, format, codec="libx264", pictures=(PICTURE,) * 12, first=0, **settings):
    with av.open(target, "w", format=format) as container:
        container.metadata["title"] = "caf#"
        stream = container.add_stream(codec, 10, width=64, height=48)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for index, pixels in enumerate(pictures, first):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return target


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_video_is_turned_and_mirrored_as_its_file_says(tmp_path, turns, mirrored):
    content = film(tmp_path / "a.mp4", "mp4").read_bytes()
    # The track header's matrix, which takes a row (x, y) to where it is shown.
    matrix = np.linalg.matrix_power([[0, 1], [-1, 0]], turns) * (-1 if mirrored else 1, 1)
    plain, own = (
        np.insert(m << 16, 2, 0).astype(">i4").tobytes() for m in (np.eye(2, dtype=int), matrix)
    )
    at = content.index(plain, content.index(b"tkhd"))
    (tmp_path / "a.mp4").write_bytes(content[:at] + own + content[at + len(plain) :])
    shown = np.rot90(PICTURE, -turns)[:, :: -1 if mirrored else 1]
    assert difference(next(read_frames(tmp_path / "a.mp4")).pixels, shown) < 2


def test_our_videos_keep_their_times_and_say_what_their_colours_are(tmp_path):
    with video_writer(tmp_path / "a.mp4") as writer:
        for seconds in (times := [0, 0.03, 0.1, 0.11]):
            writer.add(PICTURE, seconds)
    frames = list(read_frames(tmp_path / "a.mp4"))
    assert [frame.seconds for frame in frames] == pytest.approx(times, abs=1e-3)
    assert frames[0].pixels[6, 6] == pytest.approx(PICTURE[6, 6], abs=4)
    with av.open(tmp_path / "a.mp4") as container:
        frame = next(container.decode())
        assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (1, 1, 13)


def test_a_video_that_was_trimmed_without_loss_is_whole(tmp_path):
    content = bytearray(
        film(tmp_path / "a.mp4", "mp4", pictures=[PICTURE] * 60, gop_size=5).read_bytes()
    )
    at = content.index(b"elst") + 12  # The edit's length, in milliseconds.
    content[at : at + 4] = (1000).to_bytes(4)
    (tmp_path / "a.mp4").write_bytes(content)
    assert len(list(read_frames(tmp_path / "a.mp4"))) == 10


@pytest.mark.parametrize(
    ("name", "format", "codec"), [("a.ogv", "ogg", "libvpx"), ("a.avi", "avi", "mpeg4")]
)
def test_ogg_and_metadata_in_any_encoding_are_read(tmp_path, name, format, codec):
    path = film(tmp_path / name, format, codec)
    if format == "avi":  # An Ogg page has a checksum.
        path.write_bytes(path.read_bytes().replace(b"caf#", "café".encode("latin-1")))
    assert len(list(read_frames(path))) == 12


def test_pixels_that_are_not_square_are_made_so(tmp_path):
    path = film(tmp_path / "a.mp4", "mp4", sample_aspect_ratio=Fraction(3, 2))
    assert next(read_frames(path)).pixels.shape == (48, 96, 3)


def test_time_goes_on_where_recordings_were_joined(tmp_path):
    parts = [film(io.BytesIO(), "mpegts", first=first).getvalue() for first in (0, 0, 9000)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    seconds = [frame.seconds for frame in read_frames(tmp_path / "a.ts", 0.2)]
    assert seconds == pytest.approx(np.arange(18) * 0.2, abs=1e-3)


# ITU-R BT.2408 puts an 18% grey card at 38% in both, and paper white at 58% and 75%.
@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)])
def test_high_dynamic_range_looks_as_it_would_on_any_screen(tmp_path, transfer, white):
    picture = np.full_like(PICTURE, round(255 * 0.38))
    picture[24:] = round(255 * white)
    path = film(tmp_path / "a.mp4", "mp4", pictures=[picture] * 2, color_trc=transfer)
    assert next(read_frames(path)).pixels[[4, 44], 30, 1] == pytest.approx([101, 240], abs=5)


def test_a_cut_video_and_a_playlist_are_errors(tmp_path, clip):
    with (
        av.open(clip) as source,
        av.open(tmp_path / "web.mp4", "w", options={"movflags": "faststart"}) as copy,
    ):
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            copy.mux(packet)
    whole = (tmp_path / "web.mp4").read_bytes()
    playlist = f"ffconcat version 1.0\nfile {clip.name}\n".encode()
    for content in (whole[: len(whole) // 2], clip.read_bytes()[:9000], b"", playlist):
        (path := clip.with_name("bad.mp4")).write_bytes(content)
        with pytest.raises(ImageError, match=r"bad\.mp4 cannot be read"):
            list(read_frames(path))


@contextmanager
def camera_on_loopback(talk, connections):
    """It hangs up when `talk` is done, and takes so many connections."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                talk(self.requests(), self.wfile)

        def requests(self):
            while head := b"".join(iter(lambda: self.rfile.readline().lstrip(b"\r\n"), b"")):
                yield head.decode()

    def answer():
        with server:
            for _ in range(connections):
                server.handle_request()

    server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=answer, daemon=True).start()
    yield f"127.0.0.1:{server.server_address[1]}"


def as_mjpeg(pictures):
    def talk(requests, wire):
        next(requests)
        wire.write(
            b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=b\r\n\r\n"
        )
        for jpeg in (encode(pixels, "JPEG") for pixels in pictures):
            head = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            wire.write(head + jpeg + b"\r\n")
            time.sleep(0.02)

    return talk


def as_rtsp(requests, wire):
    """H.264 in RTP, within the same connection."""
    described = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:one\r\n"
    for request in requests:
        body = described * request.startswith("DESCRIBE")
        head = f"{re.search(r'CSeq: [0-9]+', request)[0]}\r\nContent-Length: {len(body)}\r\n"
        head += "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
        wire.write(f"RTSP/1.0 200 OK\r\n{head}\r\n{body}".encode())
        if request.startswith("PLAY"):
            break
    content = film(io.BytesIO(), "h264", pictures=[PICTURE] * 30, max_b_frames=0).getvalue()
    for number, unit in enumerate(re.split(b"\0?\0\0\1", content)[1:]):
        packet = b"\x80\x60" + number.to_bytes(2) + (9000 * number).to_bytes(4) + bytes(4) + unit
        wire.write(b"$\0" + len(packet).to_bytes(2) + packet)
        time.sleep(0.01)


def test_an_rtsp_camera_is_read_and_called_again_when_it_hangs_up():
    with camera_on_loopback(as_rtsp, 2) as address:
        frames = list(streams.address_frames(f"rtsp://{address}/live", 1.5))
    assert frames[-1].index > 40
    assert difference(frames[-1].pixels, PICTURE) < 2


def test_a_slow_reader_gets_the_newest_frame():
    pictures = [np.full_like(PICTURE, 4 * number) for number in range(60)]
    with camera_on_loopback(as_mjpeg(pictures), 1) as address:
        frames = streams.address_frames(f"http://{address}/", 0)
        next(frames)
        for thread in threading.enumerate():
            if thread.name.endswith("(receive)"):
                thread.join()
        assert [(frame.index, frame.pixels.mean()) for frame in frames] == [(59, 236)]


def test_track_follows_a_stream_and_tells_no_password(empty, clip):
    pictures = [frame.pixels for frame in read_frames(clip)]
    options = "--reference", REPOSITORY / "targets/astronaut.jpg", "--json", "--reconnect", "0"
    with camera_on_loopback(as_mjpeg(pictures * 3), 1) as address:
        secret = f"http://me:hunter2@{address}/cam?key=hunter2"
        done = empty.planemark("track", secret, *options, "--out", "out")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert {line["photo"] for line in lines} == {f"http://{address}/cam"}
    assert lines[0]["verdict"] == "aligned"
    gone = empty.planemark("track", secret, *options, status=1)
    assert "refused" in gone.stderr
    assert "hunter2" not in done.stderr + gone.stderr


def test_a_camera_is_asked_for_its_full_size(monkeypatch):
    class Webcam(dict):
        set, release = dict.__setitem__, dict.clear

        def read(self):
            time.sleep(0.01)
            width = min(self.get(cv2.CAP_PROP_FRAME_WIDTH, 640), 1920)
            return True, np.zeros(
                (min(self.get(cv2.CAP_PROP_FRAME_HEIGHT, 480), 1080), width, 3), np.uint8
            )

    monkeypatch.setattr(cv2, "VideoCapture", lambda number: Webcam())
    assert {f.pixels.shape for f in islice(streams.camera_frames(0, 0), 2)} == {(1080, 1920, 3)}
