"""What a comparison finds in made-up damage, what it says of it, and its page."""

import json

import cv2
import harm
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support import REPOSITORY, TILTED, filmed, painted

import planemark
from pipeline_core.geometry.plane import box_corners
from pipeline_core.media.images import read_rgb

pytest_plugins = ["browsers"]

ASTRONAUT = REPOSITORY / "targets/astronaut.jpg"
FRONTAL = box_corners(180, 70, 640, 530)
WH = (1100, 850)
BOX = harm.box_of(WH)


def later_visit(picture, corners_xy=TILTED):
    """Bent, from elsewhere, and in another light."""
    y, x = np.mgrid[:512, :512].astype(np.float32)
    bent = cv2.remap(
        picture, x + 1.5 * np.sin(y / 90), y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    photo = (filmed(bent, corners_xy, np.random.default_rng(1)) / 255) ** 1.3
    return np.uint8(photo * np.linspace(150, 230, 800)[:, None] * (1, 0.9, 0.75) + 10)


@pytest.fixture(scope="module")
def compared(astronaut):
    before = filmed(astronaut.image, FRONTAL, np.random.default_rng(0))
    return lambda photo: planemark.compare(before, photo, reference=ASTRONAUT)


def repainted(paint, wh=WH, **options):
    """A painting, against itself after `paint` has drawn on it."""
    rng = np.random.default_rng(0)
    picture = harm.painting(rng, wh, "dogs")
    before = harm.photographed(rng, picture, 0)
    paint(picture)
    after = harm.photographed(rng, picture)
    return planemark.compare(before, after, box=harm.box_of(wh), **options)


@pytest.mark.parametrize(("seed", "surface"), [(2, harm.painting), (1, harm.poster)])
def test_each_kind_of_damage_is_found_and_nothing_else(seed, surface):
    before, after, truth = harm.visits(seed, surface)
    changed = planemark.compare(before, after, box=BOX).changed
    found = [kind for kind, box in truth if any(harm.is_on(one.box, box) for one in changed)]
    assert found == list(harm.KINDS)
    assert all(any(harm.is_on(one.box, box) for _, box in truth) for one in changed)


def test_nicks_are_found_among_ragged_edges():
    before, after, truth = harm.visits(206, harm.tracks)
    changed = planemark.compare(before, after, box=BOX).changed
    assert all(any(harm.is_on(one.box, box) for one in changed) for _, box in truth)
    assert len(changed) <= len(truth) + 2


@pytest.mark.parametrize("period", [90, 10**6], ids=["a grid", "stripes"])
def test_a_pattern_that_fits_in_many_places_is_compared_where_it_was(period):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:600, :600]
    is_ink = (np.sin(x / 9) + np.sin(x / 23) > 0.3) & (y % period > 30)
    picture = np.float32(np.dstack([230 - 200 * is_ink] * 3))
    before = harm.photographed(rng, picture, 0)
    box = harm.harm(rng, picture, "hole", (300, 330))
    result = planemark.compare(before, harm.photographed(rng, picture, 0), box=[0, 0, 599, 599])
    assert [harm.is_on(one.box, box) for one in result.changed] == [True]
    assert result.not_seen.share < 0.01


def test_light_and_bending_are_no_change(compared, astronaut):
    result = compared(later_visit(astronaut.image))
    assert result.result == "unchanged"
    assert result.not_seen.share < 0.005  # The picture's own highlights are blown out.
    assert result.shift.brightness < -0.2


def test_a_change_is_measured_in_millimetres_and_a_floor_drops_the_small():
    def paint(picture):
        cv2.circle(picture, (300, 300), 20, (20, 40, 220), -1)
        cv2.line(picture, (700, 600), (712, 609), (245, 245, 245), 2)

    size_mm = np.subtract(BOX[2:], BOX[:2]) / 2
    disc, scratch = repainted(paint, size_mm=size_mm.tolist()).changed
    assert disc.area_mm2 == pytest.approx(np.pi * 10**2, rel=0.15)
    assert (disc.length_mm, scratch.length_mm) == pytest.approx((20.5, 9), abs=1.5)
    assert disc.box == pytest.approx([280, 280, 320, 320], abs=3)
    assert scratch.contrast > 0.1
    floored = repainted(paint, size_mm=size_mm.tolist(), least_mm=15)
    assert (floored.changed, floored.smallest.size_mm) == ([disc], 15)


def test_spots_of_the_stated_smallest_size_are_found():
    smallest = repainted(lambda _: None).smallest
    places = harm.spots(np.random.default_rng(0), WH, 9).round().astype(int).tolist()
    side = int(np.ceil(smallest.size_px))

    def paint(picture):
        for x, y in places:
            spot = picture[y : y + side, x : x + side]
            spot += np.copysign(255 * smallest.contrast, 128 - spot.mean())

    listed = [one for one, _ in repainted(paint).listed]
    assert side < 8
    assert sum(any(harm.is_on(one.box, xy * 2) for one in listed) for xy in places) >= 7


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0)])
def test_a_hole_or_a_white_patch_is_a_change_and_not_glare(colour):
    result = repainted(lambda picture: cv2.circle(picture, (520, 400), 70, colour, -1))
    assert result.changed[0].area_px == pytest.approx(np.pi * 70**2, rel=0.15)


def crazed(picture):
    rng, mask = np.random.default_rng(0), np.zeros(picture.shape[:2], np.uint8)
    for _ in range(1000):
        turns = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.25, 25))
        path = rng.uniform(0, WH) + np.cumsum(4 * np.c_[np.cos(turns), np.sin(turns)], axis=0)
        cv2.polylines(mask, [np.int32(path)], False, 255, 1, cv2.LINE_AA)
    picture -= np.float32(45 / 255) * mask[..., None]


def test_craquelure_all_over_does_not_pass_for_noise():
    assert sum(one.share for one, _ in repainted(crazed).listed) > 0.5


def test_a_wide_damp_patch_does_not_pass_for_light():
    def damp(picture):
        mask = cv2.circle(np.zeros(picture.shape[:2], np.float32), (550, 420), 160, 0.2, -1)
        picture *= 1 - cv2.GaussianBlur(mask, (0, 0), 40)[..., None]

    assert repainted(lambda _: None).result == "unchanged"
    patch, _ = repainted(damp).listed[0]
    assert harm.is_on(patch.box, [550, 420] * 2)
    assert patch.contrast < 0


def test_glare_is_doubtful_and_what_is_out_of_frame_is_not_seen(compared, astronaut):
    spot = cv2.circle(np.zeros((600, 800), np.float32), (520, 330), 45, 400, -1)
    glare = cv2.GaussianBlur(spot, (0, 0), 18)[..., None]
    photo = later_visit(astronaut.image, FRONTAL + np.array([230, 0])) + glare
    result = compared(np.uint8(photo.clip(0, 255)))
    assert result.result == "doubtful"
    assert "no change" not in result.summary()
    out_of_frame, blown = 70 / 460, np.pi * 45**2 / 460**2
    assert result.not_seen.share == pytest.approx(out_of_frame + blown, abs=0.02)


def test_a_surface_that_is_mostly_painted_over_is_still_compared(compared, astronaut):
    picture = astronaut.image.copy()
    picture[:, 190:] = (60, 120, 70)
    result = compared(later_visit(picture))
    assert sum(one.share for one in result.changed) == pytest.approx(322 / 512, abs=0.1)


def test_fading_is_stated_and_is_not_called_no_change(compared, astronaut):
    faded = np.uint8(130 + 0.4 * (astronaut.image - 100.0))
    result = compared(filmed(faded, TILTED, np.random.default_rng(1)))
    assert result.shift.contrast < -0.5
    assert result.result == "doubtful"
    assert "light can cause" in result.summary()


@pytest.mark.parametrize("reference", [None, REPOSITORY / "targets/arrow-left.svg"])
def test_a_markings_lost_paint_is_measured(arrow, reference):
    corners_xy = box_corners(200, 80, 200 + 300 * arrow.aspect, 380)
    (before, _), (after, left) = painted(arrow, corners_xy), painted(arrow, corners_xy, 4, 0.3)
    result = planemark.compare(before, after, reference=reference)
    assert left < 0.85
    assert result.result == "changed"
    assert result.paint_lost == pytest.approx(1 - left, abs=0.05)


def test_the_command_names_the_region_and_refuses_another_picture(empty, astronaut):
    regions = ["--region", "<b>flag=0,0,100,400", "--region", "shuttle=330,0,480,280"]
    empty.planemark("add", ASTRONAUT, "--size-mm", "200x200", *regions)
    marked = cv2.circle(astronaut.image.copy(), (60, 130), 20, (20, 160, 60), -1)
    photos = filmed(astronaut.image, FRONTAL, np.random.default_rng(0)), later_visit(marked)
    for name, photo in zip(("before.png", "after.png"), photos, strict=True):
        Image.fromarray(photo).save(empty.root / name)
    done = empty.planemark("compare", "before.png", "after.png", "--json", "--out", "page")
    (change,) = json.loads(done.stdout)["changed"]
    assert change["regions"] == ["<b>flag"]
    assert change["area_mm2"] == pytest.approx(np.pi * (20 * 200 / 512) ** 2, rel=0.2)
    assert change["box"] == pytest.approx([40, 110, 80, 150], abs=5)
    assert "&lt;b&gt;flag" in (empty.root / "page/comparison.html").read_text()
    refused = empty.planemark("compare", "before.png", REPOSITORY / "targets/cat.jpg", status=2)
    assert "cat.jpg cannot be compared: no target was recognised" in refused.stderr


def test_another_picture_of_the_same_size_is_refused():
    other = cv2.resize(read_rgb(REPOSITORY / "targets/cat.jpg"), (512, 512))
    with pytest.raises(planemark.PlanemarkError, match="cannot be compared"):
        planemark.compare(ASTRONAUT, other, box=[0, 0, 511, 511])


def test_the_page_zooms_to_a_crack_across_tiles_hides_marks_and_survives_back(tmp_path, chromium):
    def crack(picture):
        cv2.line(picture, (500, 500), (1500, 620), (250, 250, 250), 1, cv2.LINE_AA)

    result = repainted(crack, (2100, 1200), out=tmp_path)
    assert [one.length_px for one in result.changed] == pytest.approx([1007], rel=0.05)
    page = chromium().new_page(viewport={"width": 900, "height": 700})
    page.goto((tmp_path / "comparison.html").as_uri())
    expect(page.locator("h2")).to_contain_text("1 change")
    assert page.locator(".close-up").first.locator("img").count() == 2
    page.click(".full")
    assert page.locator(".stack").bounding_box()["width"] == pytest.approx(1764, rel=0.03)
    page.wait_for_function("[...document.querySelectorAll('.tile')].some(t => t.naturalWidth)")
    page.uncheck(".shown")
    expect(page.locator(".marks")).to_be_hidden()

    page.click(".fit")
    page.locator(".cut").fill("20")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator(".cut")).to_have_value("20")
    cut = "parseFloat(document.querySelector('.stack').style.getPropertyValue('--cut'))"
    page.wait_for_function(f"{cut} < 0.25 * document.querySelector('.window').clientWidth")
    page.emulate_media(media="print")
    expect(page.locator(".controls")).to_be_hidden()
    expect(page.locator(".close-up").first).to_be_visible()
