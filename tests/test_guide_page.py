"""The guide's page, in real Chromium with a simulated camera."""

import io
import shlex
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import segno
from phone import PATIENCE_MS, Phone
from playwright.sync_api import expect
from simulated_camera import FRAME_WH, Camera
from support import REPOSITORY, Workspace, corner_error, filmed, ground

from pipeline_core.apps.guide.outlines import reference_view
from pipeline_core.media.images import encode, read_rgb, resize
from pipeline_core.store.captures import captures_of
from pipeline_core.targets.sources import read_sources

pytest_plugins = ["browsers"]

WALL = ground(FRAME_WH)


@pytest.fixture(scope="module")
def browser(chromium):
    return chromium()


@pytest.fixture(scope="module")
def two_targets(tmp_path_factory):
    project = Workspace.create(tmp_path_factory.mktemp("guide") / "project")
    project.add_examples("astronaut.jpg", "coffee.jpg")
    return project


@pytest.fixture
def project(two_targets, tmp_path):
    return Workspace(shutil.copytree(two_targets.root, tmp_path / "project", symlinks=True))


@pytest.fixture
def phone(project, guide, browser):
    phone = Phone(browser, guide(project).links[0], WALL)
    phone.says("Point the camera")
    yield phone
    phone.page.close()


@pytest.fixture(scope="module")
def in_place(astronaut):
    def view(picture=astronaut.image, wh=FRAME_WH, seed=0):
        return filmed(picture, reference_view(astronaut, wh), np.random.default_rng(seed), wh)

    return view


def captures(project, name="astronaut"):
    return captures_of(project.project.history, name)


def test_a_target_made_from_below_is_reached_by_obeying(project, phone):
    cat, rng = read_rgb(REPOSITORY / "targets/cat.jpg"), np.random.default_rng(0)
    below, camera = (
        Camera(rng, cat.shape[1] / len(cat), turn) for turn in [(35, 0, 0), (15, 9, 5)]
    )
    phone.point_at(filmed(cat, below.corners_xy, rng, FRAME_WH))
    phone.page.wait_for_event("response", lambda response: "/frame" in response.url)
    phone.page.wait_for_event("response", lambda response: "/frame" in response.url)
    phone.page.click("#new")
    phone.drag_corners(below.corners_xy)
    phone.point_at(filmed(cat, camera.corners_xy, rng, FRAME_WH))
    phone.page.fill("#name", "wall & door")
    phone.page.click("#save")
    phone.says("wall & door", "#target-name")
    assert corner_error(read_sources(project.project.targets)[-1].corners, below.corners_xy) < 2
    for _ in range(400):
        if (told := phone.answer_to(filmed(cat, camera.corners_xy, rng, FRAME_WH))) == "capture":
            break
        camera.obey(told)
    assert told == "capture"
    phone.says("Captured")
    assert corner_error(captures(project, "wall & door")[0].corners, below.corners_xy) < 10


@pytest.mark.parametrize(
    ("part", "colour"),
    [(np.s_[300:420, 40:193], 255), (np.s_[:, :256], (60, 120, 70)), (np.s_[:390], (150, 90, 70))],
    ids=["a white label", "half painted over", "three quarters painted over"],
)
def test_a_changed_target_is_told_so_and_can_be_captured_anyway(
    project, phone, in_place, astronaut, part, colour
):
    picture = astronaut.image.copy()
    picture[part] = colour
    phone.point_at(in_place(picture))
    phone.says("covered, or has changed")
    assert not captures(project)
    phone.page.click("#anyway")
    phone.says("Captured anyway")
    phone.says("(captured anyway)", "#view")
    assert "has changed" in captures(project)[0].forced


def test_a_blur_that_only_the_stored_picture_shows_is_refused(project, phone, in_place):
    sharp = in_place(wh=(1280, 960))
    phone.point_at(cv2.GaussianBlur(sharp, (0, 0), 3))
    phone.says("blurred")
    assert not captures(project)
    phone.point_at(sharp)
    phone.says("Captured")


def test_the_cameras_own_still_is_stored_and_shown_and_can_be_retaken(project, phone, in_place):
    first, second = (in_place(wh=(1600, 1200), seed=seed) for seed in (0, 1))
    phone.point_at(resize(first, FRAME_WH), first)
    phone.says("Captured")
    expect(phone.page.locator("#thumbnail")).to_have_js_property("naturalWidth", 1600)
    phone.point_at(resize(second, FRAME_WH), second)
    with phone.page.expect_response("**/capture?*"):
        phone.page.click("#retake")
    assert [one.original.read_bytes() for one in captures(project)] == [encode(second, "JPEG")]


def test_the_picture_fills_any_screen_with_the_controls_over_it(phone, in_place):
    phone.point_at(in_place())
    phone.says("Captured")
    for wh in ((844, 340), (667, 280), (360, 640)):
        phone.page.set_viewport_size({"width": wh[0], "height": wh[1]})
        assert phone.box("#camera").tolist() == [0, 0, *wh]
        for control in ("#target", "#view", "#instruction", "#retake", "#again", "#new"):
            corners_xy = phone.box(control).reshape(2, 2)
            assert ((corners_xy >= 0) & (corners_xy <= wh)).all(), control


def test_choosing_another_target_during_an_upload_mixes_nothing_up(project, phone, in_place):
    def choose_another(upload):
        phone.page.select_option("#target", "coffee")
        upload.continue_()

    phone.page.route("**/capture?*", choose_another)
    phone.point_at(in_place())
    phone.says("The picture of astronaut was stored", "#note")
    phone.says("Point the camera")
    assert (len(captures(project)), len(captures(project, "coffee"))) == (1, 0)


def test_a_lost_reply_stores_one_capture_and_its_message_goes(project, phone, in_place):
    def lose_the_reply(upload):
        upload.fetch(post_data=encode(still, "JPEG"))
        upload.abort()

    still = in_place(wh=(1280, 960))
    phone.page.route("**/capture?*", lose_the_reply)
    phone.point_at(in_place(), still)
    phone.says("connection to Planemark is lost")
    phone.page.unroute_all(behavior="wait")
    phone.says("Captured")
    assert len(captures(project)) == 1


def test_crossed_corners_are_explained_and_a_double_tap_saves_once(project, phone):
    phone.page.click("#new")
    phone.drag_corners([[560, 60], [80, 60]])
    phone.page.fill("#name", "wall")
    phone.page.click("#save")
    phone.says("The corners cross", "#note")
    phone.drag_corners([[80, 200], [560, 60]])
    expect(phone.page.locator("#note")).to_be_empty()
    phone.page.dblclick("#save")
    phone.says("wall", "#target-name")
    expect(phone.page.locator("#note")).not_to_contain_text("already")
    expect(phone.page.locator("#adding")).to_be_hidden()
    assert len(read_sources(project.project.targets)) == 3


def test_a_failed_write_is_explained_until_it_is_mended(project, phone, in_place):
    project.project.history.mkdir(exist_ok=True)
    (obstacle := project.project.history / "astronaut").write_text("")
    phone.point_at(in_place())
    phone.says("could not save this: it cannot write to the project", "#note")
    obstacle.unlink()
    phone.says("Captured")
    expect(phone.page.locator("#note")).to_be_empty()


def test_a_new_target_appears_with_all_its_name_and_a_reload_keeps_it(project, phone):
    name = "East staircase, second landing, the panel left of the window, number 2"
    project.planemark("add", REPOSITORY / "targets/cat.jpg", "--name", name)
    phone.page.select_option("#target", name)
    phone.reload(WALL)
    phone.says(name, "#target-name")
    assert phone.page.locator("#target-name").evaluate("e => e.scrollWidth <= e.clientWidth")
    assert phone.box("#target-name")[2] <= 360


def test_an_empty_record_is_named_and_the_other_captures_are_listed(project, phone, in_place):
    (bad := project.project.history / "astronaut/20260101-bad").mkdir(parents=True)
    (bad / "capture.json").write_text("")
    phone.point_at(in_place())
    phone.says("20260101-bad", "#faults")
    expect(phone.page.locator("#view option")).to_have_count(2, timeout=PATIENCE_MS)
    expect(phone.page.locator("#target option")).to_have_count(2)


def test_the_browsers_own_camera_is_captured_at_full_size_or_explained_if_denied(
    project, guide, chromium, in_place, tmp_path
):
    (film := tmp_path / "camera.mjpeg").write_bytes(encode(in_place(wh=(1280, 960)), "JPEG") * 9)
    options = "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"
    server, browser = guide(project), chromium(*options)
    for permissions, words in (([], "camera was denied"), (["camera"], "Captured")):
        page = browser.new_page(permissions=permissions)
        page.goto(server.links[0])
        expect(page.locator("#instruction")).to_contain_text(words, timeout=PATIENCE_MS)
    assert read_rgb(captures(project)[0].original).shape[:2] == (960, 1280)
    server.kill()
    expect(page.locator("#instruction")).to_contain_text("is lost", timeout=PATIENCE_MS)
    browser.close()


@pytest.fixture
def own_network():
    """Runs a command in a new network, with Wi-Fi and a virtual bridge that lead nowhere."""
    steps = ["ip link set lo up"]
    for name, address in (("virbr0", "192.168.122.1"), ("wlan0", "10.1.2.3")):
        steps += [f"ip link add {name} type bridge", f"ip link set {name} up"]
        steps += [f"ip address add {address}/24 dev {name}"]
    script = " && ".join([*steps, 'exec "$@"'])
    launcher = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"]
    has_tools = shutil.which("unshare") and shutil.which("nsenter")
    if not has_tools or subprocess.run([*launcher, "true"], check=False).returncode:
        pytest.skip("no network namespace can be made here")
    return launcher


def test_on_the_lan_wifi_comes_first_and_only_the_secret_link_is_served(
    own_network, project, guide, chromium, in_place, tmp_path
):
    server = guide(project, "--lan", launcher=own_network)
    link, code = server.links[0], io.StringIO()
    assert link.startswith("https://10.1.2.3:")
    segno.make(link).terminal(code, compact=True)
    assert code.getvalue() in server.output()

    enter = f"nsenter --target {server.pid} --user --net --preserve-credentials"
    program = shlex.quote(shutil.which("chromium"))
    (inside := tmp_path / "chromium").write_text(f'#!/bin/sh\nexec {enter} {program} "$@"\n')
    inside.chmod(0o755)
    browser = chromium("--no-proxy-server", path=inside)
    phone = Phone(browser, link, in_place())
    phone.says("Captured")
    assert phone.page.evaluate("isSecureContext")
    for path in ("/", "/guide.js", "/targets", "/wrong/targets", "/%C3%A9/"):
        assert phone.page.evaluate("async path => (await fetch(path)).status", path) == 403
    browser.close()
