"""Guidance, and the guide's server."""

import http.client
import json
from dataclasses import replace
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from simulated_camera import FRAME_WH, Camera
from support import REPOSITORY, filmed, ground

from pipeline_core.apps.guide.guidance import TOLERANCE, Guidance
from pipeline_core.apps.guide.outlines import distance, reference_view
from pipeline_core.apps.web import MOST_UPLOAD_MB
from pipeline_core.geometry.plane import homography_between
from pipeline_core.media.images import encode
from pipeline_core.store.captures import captures_of
from planemark import Aligner

pytest_plugins = ["browsers"]

OURS = {"X-Planemark": "1"}


@pytest.mark.parametrize(
    "degrees", [(0, 0, 0), (35, 0, 0), (60, 0, 0), (0, -60, 0), (-40, 40, 10), (8, 0, 0)], ids=str
)
@pytest.mark.parametrize("zoom", [1, 1.4], ids=["same lens", "longer lens"])
def test_a_camera_that_only_obeys_reaches_a_reference_from_any_angle(coffee, degrees, zoom):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        middle_xy, first = np.divide(FRAME_WH, 2), Camera(rng, coffee.aspect, degrees)
        taken_xy = middle_xy + zoom * (first.corners_xy - middle_xy)
        taken = homography_between(coffee.corners_xy, taken_xy)
        wanted_xy = reference_view(replace(coffee, reference_from_target=taken), FRAME_WH, FRAME_WH)
        camera, guidance = Camera(rng, coffee.aspect), Guidance(wanted_xy, FRAME_WH)
        for _ in range(1500):
            if (move := guidance.move(camera.corners_xy)) is None:
                break
            camera.obey(move)
        assert distance(camera.corners_xy, guidance.wanted_xy) < TOLERANCE
        if zoom == 1:
            assert distance(camera.corners_xy, wanted_xy) < 2 * TOLERANCE
        # Another lens cannot give the very outline, only a view from the same side.
        sides = [one.position / np.linalg.norm(one.position) for one in (first, camera)]
        assert np.degrees(np.arccos(np.dot(*sides))) < (20 if zoom == 1 else 35)


def test_it_captures_only_a_still_sharp_view_without_glare(astronaut):
    aligner = Aligner.from_reference(REPOSITORY / "targets/astronaut.jpg")
    wanted_xy = reference_view(astronaut, (800, 600))
    sharp = filmed(astronaut.image, wanted_xy, np.random.default_rng(0))
    lamp = cv2.circle(np.zeros((600, 800), np.float32), (300, 400), 90, 400, -1)
    glaring = np.uint8((sharp + cv2.GaussianBlur(lamp, (0, 0), 30)[..., None]).clip(0, 255))

    def instructions(photo):
        guidance, (found,) = Guidance(wanted_xy, (800, 600)), aligner.align(photo)
        return [guidance.instruct(found) for _ in range(8)]

    assert instructions(sharp) == ["hold"] * 6 + ["capture"] * 2
    assert set(instructions(cv2.GaussianBlur(sharp, (0, 0), 4))) == {"blurred"}
    assert set(instructions(glaring)) == {"glare"}
    assert set(instructions(np.roll(sharp, 40, axis=1))) == {"right"}


def request(link, method="GET", body=None, headers=OURS):
    address = urlsplit(link)
    connection = http.client.HTTPConnection(address.netloc)
    connection.request(method, f"{address.path}?{address.query}", body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_only_its_own_page_may_call_and_uploads_are_limited(empty, guide):
    (link,) = guide(empty).links
    picture = encode(ground(), "JPEG")
    adding = f"{link}targets?corners=9,9,300,9,300,300,9,300&target="
    assert request(link)[0] == 200
    assert request(f"{link}targets", headers={"Host": "rebound.invalid"})[0] == 403
    assert request(f"{adding}a", "POST", picture, {})[0] == 403
    assert request(f"{adding}a", "OPTIONS", None, {"Origin": "http://other.invalid"})[0] == 403
    assert request(f"{adding}a", "POST", bytes((MOST_UPLOAD_MB << 20) + 1))[0] == 413
    for name, body in (("../up", picture), ("a", picture[:900]), ("a", b"text"), ("", picture)):
        assert request(adding + name, "POST", body)[0] == 400
    assert request(f"{link}frame?target=none", "POST", picture)[0] == 400
    assert not list(empty.project.targets.iterdir())


def test_a_capture_outlives_a_killed_server_and_a_poor_one_is_not_stored(empty, guide, astronaut):
    empty.add_examples("astronaut.jpg")
    server = guide(empty)
    wanted_xy, rng = reference_view(astronaut, (800, 600)), np.random.default_rng(0)
    good, aside, again = (
        encode(filmed(astronaut.image, wanted_xy + off, rng), "JPEG") for off in (0, 25, 0)
    )
    stored = [
        json.loads(request(f"{server.links[0]}capture?target=astronaut", "POST", jpeg)[1])["stored"]
        for jpeg in (good, aside, again)
    ]
    server.kill()
    captures = captures_of(empty.project.history, "astronaut")
    assert [captures[0].folder.name, None, captures[1].folder.name] == stored
    assert [capture.original.read_bytes() for capture in captures] == [good, again]
