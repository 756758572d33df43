"""Guidance, its server, and its page in real Chromium with a video file as the camera."""

import http.client
import json
import re
import shutil
import ssl

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from simulated_camera import FRAME_WH, Camera
from support import REPOSITORY, corner_error, filmed, ground, wait_for

from pipeline_core.apps.guide.guidance import Guidance, distance, reference_view
from pipeline_core.apps.guide.web import MOST_UPLOAD_BYTES
from pipeline_core.geometry.plane import box_corners
from pipeline_core.media.images import encode, read_rgb
from pipeline_core.store.captures import captures_of
from pipeline_core.targets.sources import read_sources
from planemark import Aligner

CAMERA_WH = (1280, 960)
OURS = {"X-Planemark": "1"}


@pytest.mark.parametrize("is_oblique", [False, True])
def test_a_camera_that_only_obeys_reaches_the_wanted_view(coffee, is_oblique):
    arrived = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        camera, guidance = Camera(rng, coffee.aspect), Guidance()
        wanted_xy = (
            Camera(rng, coffee.aspect).corners_xy
            if is_oblique
            else reference_view(coffee, FRAME_WH)
        )
        for _ in range(1500):
            if (move := guidance.move(camera.corners_xy, wanted_xy)) is None:
                break
            camera.obey(move)
        arrived += distance(camera.corners_xy, wanted_xy) < 0.02
    assert arrived == 30


def test_it_captures_only_a_still_sharp_view_without_glare(astronaut):
    wanted_xy, aligner = (
        reference_view(astronaut, (800, 600)),
        Aligner.from_reference(REPOSITORY / "targets/astronaut.jpg"),
    )
    sharp = filmed(astronaut.image, wanted_xy, np.random.default_rng(0))

    def instructions(photo):
        guidance, (found,) = Guidance(), aligner.align(photo)
        return [guidance.instruct(found, wanted_xy) for _ in range(8)]

    assert instructions(sharp) == ["hold"] * 6 + ["capture"] * 2
    assert set(instructions(cv2.GaussianBlur(sharp, (0, 0), 4))) == {"blurred"}
    assert set(instructions(cv2.circle(sharp.copy(), (300, 400), 90, (255,) * 3, -1))) == {"glare"}
    assert set(instructions(np.roll(sharp, 40, axis=1))) == {"right"}


@pytest.fixture
def serve(empty):
    def start(*options):
        server = empty.start("planemark", "guide", "--port", 0, *options)
        return server, wait_for(lambda: re.search(r"Open (\S+127.0.0.1\S+)", server.output()))[1]

    yield start
    empty.end_processes()


def request(link, method="GET", body=None, headers=OURS):
    scheme, port, path = re.fullmatch(r"(\w+)://127.0.0.1:(\d+)(.*)", link).groups()
    if scheme == "https":
        connection = http.client.HTTPSConnection(
            "127.0.0.1", int(port), context=ssl._create_unverified_context()
        )
    else:
        connection = http.client.HTTPConnection("127.0.0.1", int(port))
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_only_its_own_page_may_call_and_uploads_are_limited(empty, serve):
    _, link = serve()
    picture, adding = (
        encode(ground(), "JPEG"),
        f"{link}targets?corners=9,9,300,9,300,300,9,300&target=",
    )
    assert request(link)[0] == 200
    assert request(f"{link}targets", headers={"Host": "rebound.invalid"})[0] == 403
    assert request(f"{adding}a", "POST", picture, {})[0] == 403
    assert request(f"{adding}a", "OPTIONS", None, {"Origin": "http://other.invalid"})[0] == 403
    assert request(f"{adding}a", "POST", bytes(MOST_UPLOAD_BYTES + 1))[0] == 413
    for name, body in (("../up", picture), ("a", picture[:900]), ("a", b"text"), ("", picture)):
        assert request(adding + name, "POST", body)[0] == 400
    assert request(f"{link}frame?target=none", "POST", picture)[0] == 400
    assert not list(empty.project.targets.iterdir())


def test_on_the_lan_nothing_is_served_without_the_secret(serve):
    server, link = serve("--lan")
    origin = link.rsplit("/", 2)[0]
    assert link.startswith("https://")
    assert "█" in server.output()
    assert request(link)[0] == request(f"{link}guide.js")[0] == 200
    for path in ("/", "/guide.js", "/targets", "/wrong/targets", "/%C3%A9/"):
        assert request(origin + path) == (403, b"Forbidden")


def test_a_capture_outlives_a_killed_server_and_a_poor_one_is_not_stored(empty, serve, astronaut):
    empty.add_examples("astronaut.jpg")
    server, link = serve()
    wanted_xy, rng = reference_view(astronaut, (800, 600)), np.random.default_rng(0)
    good, aside = (encode(filmed(astronaut.image, wanted_xy + off, rng), "JPEG") for off in (0, 25))
    stored = [
        json.loads(request(f"{link}capture?target=astronaut", "POST", jpeg)[1])["stored"]
        for jpeg in (good, aside, good)
    ]
    server.kill()
    captures = captures_of(empty.project.history, "astronaut")
    assert [captures[0].folder.name, None, captures[1].folder.name] == stored
    assert [capture.original.read_bytes() for capture in captures] == [good, good]


@pytest.fixture(scope="module")
def browser(tmp_path_factory, astronaut):
    """Its camera first shows the target off to the right, and then in its place."""
    path, rng = tmp_path_factory.mktemp("camera") / "camera.mjpeg", np.random.default_rng(0)
    wanted_xy = reference_view(astronaut, CAMERA_WH)
    views = [
        encode(filmed(astronaut.image, wanted_xy + np.array([x, 0]), rng, CAMERA_WH), "JPEG")
        for x in (130, 0)
    ]
    path.write_bytes(views[0] * 60 + views[1] * 120)
    with sync_playwright() as playwright:
        options = [
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-video-capture={path}",
        ]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)


def phone(browser, link, permissions=("camera",)):
    page = browser.new_context(
        viewport={"width": 360, "height": 640}, permissions=permissions
    ).new_page()
    page.goto(link)
    return page


def says(page, text):
    expect(page.locator("#instruction")).to_contain_text(text, timeout=90_000)


def test_the_page_guides_captures_at_full_size_and_explains_a_lost_server(empty, serve, browser):
    empty.add_examples("astronaut.jpg")
    server, link = serve()
    page = phone(browser, link)
    says(page, "Captured")
    expect(page.locator("#view option")).to_have_count(2)
    (capture,) = captures_of(empty.project.history, "astronaut")
    assert read_rgb(capture.original).shape[1::-1] == CAMERA_WH
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#again").bounding_box()["y"] < 640 - 44
    server.kill()
    says(page, "connection to Planemark is lost")
    page.close()


def test_a_target_is_added_by_dragging_corners(empty, serve, browser):
    page = phone(browser, serve()[1])
    says(page, "no target yet")
    page.click("#new")
    handle = page.locator("#handles circle").first.bounding_box()
    x, y = handle["x"] + handle["width"] / 2, handle["y"] + handle["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 18, y - 9)
    page.mouse.up()
    page.fill("#name", "wall & door")
    page.click("text=Save")
    expect(page.locator("#target")).to_have_value("wall & door", timeout=60_000)
    (source,) = read_sources(empty.project.targets)
    expected_xy = box_corners(320, 240, 960, 720) + np.array([[64, -32], [0, 0], [0, 0], [0, 0]])
    assert corner_error(source.corners, expected_xy) < 2
    page.close()


def test_a_denied_camera_is_explained(serve, browser):
    says(page := phone(browser, serve()[1], permissions=[]), "camera was denied")
    page.close()
