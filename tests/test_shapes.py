import csv
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pipeline_core.engine.judge import is_worth_reporting, judge
from pipeline_core.engine.measure import Measurer
from support import REPOSITORY, corner_error, painted

from pipeline_core.apps.batch.gallery import gallery
from pipeline_core.apps.listing import PhotoResult
from pipeline_core.engine.proposal import Guess
from pipeline_core.engine.shape.road import RoadBlobs
from pipeline_core.geometry.plane import box_corners, homography_between
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import Thresholds
from pipeline_core.targets.render import Source, render_target

FROM_ABOVE = np.array([[230.0, 110], [400, 150], [350, 430], [160, 390]])
AHEAD = np.array([[300.0, 330], [370, 330], [340, 372], [245, 372]])
NAMES = ["us-left-short", "us-right-short", "us-straight-short", "us-straight-left"]


@pytest.fixture(scope="module")
def shapes():
    return {name: render_target(Source(REPOSITORY / f"targets/{name}.svg", name)) for name in NAMES}


def settled(shapes, photo, *named_corners):
    starts = [Guess(s, homography_between(s.corners_xy, xy), 20) for s, xy in named_corners]
    return Measurer(list(shapes), Thresholds(), None).settle(Pyramid(photo), starts)


@given(st.integers(0, 999), st.booleans())
def test_worn_paint_is_measured_light_or_dark(arrow, seed, is_dark):
    photo, left = painted(arrow, FROM_ABOVE, seed, most_lost=0.3)
    rough_xy = FROM_ABOVE + np.random.default_rng(seed).uniform(-7, 7, (4, 2))
    found = settled([arrow], 255 - photo if is_dark else photo, (arrow, rough_xy))
    assert found.verdict == "aligned"
    assert corner_error(found.corners, FROM_ABOVE) < 1.5
    assert found.paint_left == pytest.approx(left, abs=0.06)


def test_the_missing_paint_is_drawn_where_it_is_missing(arrow):
    photo, _ = painted(arrow, box_corners(200, 100, 384, 407))
    photo[330:370, 340:390] = photo[:40, :50]
    red = (
        np.asarray(
            settled([arrow], photo, (arrow, box_corners(202, 98, 380, 410))).missing_paint()
        )[..., 0]
        == 235
    )
    y, x = np.argwhere(red).mean(axis=0) / arrow.wh[::-1]
    assert (x, y) == pytest.approx((0.9, 0.81), abs=0.04)


def test_a_straight_arrow_is_not_reported_inside_a_combined_one(shapes):
    straight, combined = shapes["us-straight-short"], shapes["us-straight-left"]
    photo, _ = painted(combined, box_corners(200, 80, 374, 392))
    part = straight, box_corners(290, 80, 374, 392)
    assert getattr(settled([straight], photo, part), "verdict", None) != "aligned"
    assert (
        settled(
            [straight, combined], photo, part, (combined, box_corners(203, 84, 370, 390))
        ).target
        == combined.name
    )


def test_a_lane_line_is_no_worn_arrow(shapes):
    photo, straight = np.full((480, 640, 3), 90, np.uint8), shapes["us-straight-short"]
    photo[100:400, 305:335] = 220
    assert settled([straight], photo, (straight, box_corners(267, 100, 372, 400))) is None


def test_another_design_is_found_with_a_wider_error_bar(shapes):
    other, straight = (
        render_target(Source(REPOSITORY / "targets/arrow-straight.svg", "a")),
        shapes["us-straight-short"],
    )
    same, alike = (
        settled([straight], painted(s, FROM_ABOVE)[0], (straight, FROM_ABOVE))
        for s in (straight, other)
    )
    assert (same.verdict, alike.verdict) == ("aligned", "aligned")
    assert alike.error_px > 2 * same.error_px


@pytest.mark.parametrize("name", NAMES)
def test_a_dashcams_flat_view_tells_mirror_twins_apart(shapes, name):
    photo = Pyramid(painted(shapes[name], AHEAD)[0])
    seeds_xy = np.mgrid[250:370:8, 330:372:4].reshape(2, -1).T
    (poses,) = RoadBlobs(list(shapes.values())).guesses(photo, 200, seeds_xy)
    found = Measurer(list(shapes.values()), Thresholds(), None).settle(photo, poses)
    assert (found.target, found.verdict) == (name, "aligned")
    assert corner_error(found.corners, AHEAD) < 3


def test_a_symmetric_shape_has_one_pose(tmp_path):
    path = '<path d="M0 0H6V8H9V12H3V4H0Z"/>'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 12">{path}</svg>'
    (tmp_path / "z.svg").write_text(svg)
    shape = render_target(Source(tmp_path / "z.svg", "z"))
    photo, _ = painted(shape, FROM_ABOVE)
    for turns in (0, 2):
        found = settled([shape], photo, (shape, np.roll(FROM_ABOVE, turns, axis=0) + 3))
        assert corner_error(found.corners, FROM_ABOVE) < 1


def test_the_survey_is_worst_first_with_positions_and_one_row_for_a_marking_in_a_video(
    tmp_path, arrow, clip
):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33, 30, 0), 3: "W", 4: (70, 15, 36)}
    exif[ExifTags.IFD.Exif] = {0x9003: "2026:05:04 10:20:30", 0x9011: "-04:00"}
    with gallery(tmp_path / "out") as pictures:
        for name, lost in (("=fresh.jpg", 0), ("worn.jpg", 0.4)):
            photo, _ = painted(arrow, FROM_ABOVE, 1, lost)
            Image.fromarray(photo).save(tmp_path / name, exif=exif if lost else b"")
            found = settled([arrow], photo, (arrow, FROM_ABOVE))
            pictures.add(PhotoResult(tmp_path / name, [found]), found.photo)
        for frame, corners_xy in enumerate([FROM_ABOVE * 0.8, FROM_ABOVE]):
            photo, _ = painted(arrow, corners_xy)
            found = settled([arrow], photo, (arrow, corners_xy))
            pictures.add(
                PhotoResult(clip, [found], frame=6 * frame, seconds=0.2 * frame), found.photo
            )
    rows = list(csv.DictReader((tmp_path / "out/survey.csv").open(encoding="utf-8-sig")))
    assert (Path(rows[0]["photo"]).name, rows[0]["time"]) == (
        "worn.jpg",
        "2026-05-04T10:20:30-04:00",
    )
    assert sorted((row["frame"], row["sightings"]) for row in rows) == [
        ("", "1"),
        ("", "1"),
        ("6", "2"),
    ]
    features = json.loads((tmp_path / "out/survey.geojson").read_text())["features"]
    assert [f["geometry"] and f["geometry"]["coordinates"] for f in features] == [
        [-70.26, -33.5],
        None,
        None,
    ]
    assert len(list((tmp_path / "out/missing").iterdir())) == 4
    assert cv2.imread(str(next((tmp_path / "out/missing").iterdir()))) is not None


def test_a_blob_with_an_arrows_bulk_but_not_its_outline_is_not_aligned(shapes):
    straight = shapes["us-straight-short"]
    found = settled([straight], painted(straight, FROM_ABOVE)[0], (straight, FROM_ABOVE))

    def verdict(support, **paint):
        fit = replace(
            found.measurement, paint=replace(found.measurement.paint, clarity=12, **paint)
        )
        fit = replace(fit, pose=replace(fit.pose, support=support))
        return getattr(judge(fit, found.photo, Thresholds()), "verdict", None)

    assert verdict(1, likeness=0.85, exact=0.8) == "aligned"
    assert verdict(1, likeness=0.85, exact=0.4) != "aligned"
    assert verdict(20, likeness=0.65, exact=0.6) == "aligned"
    assert verdict(20, likeness=0.65, exact=0.5) != "aligned"
    assert verdict(20, likeness=0.45, exact=0.6) != "aligned"


def test_a_stretched_edge_counts_as_much_as_any_other():
    long = render_target(Source(REPOSITORY / "targets/us-straight-long.svg", "long"))
    corners_xy = np.array([[300.0, 40], [330, 42], [322, 440], [290, 438]])
    photo = cv2.GaussianBlur(painted(long, corners_xy)[0], (0, 0), 0.8)
    found = settled([long], photo, (long, corners_xy + 1))
    assert found.verdict == "aligned"
    assert found.agreement > 0.9


@pytest.mark.parametrize(
    ("drawn", "guessed", "guessed_box"),
    [
        ("us-straight-long", "us-straight-short", (280, 40, 360, 250)),
        ("us-left-long", "arrow-left", (280, 40, 360, 440)),
    ],
)
def test_a_sibling_design_takes_the_place_of_a_fit_to_its_paint(drawn, guessed, guessed_box):
    true, other = (
        render_target(Source(REPOSITORY / f"targets/{name}.svg", name)) for name in (drawn, guessed)
    )
    corners_xy = box_corners(280, 40, 360, 440)
    photo, _ = painted(true, corners_xy)
    found = settled([true, other], photo, (other, box_corners(*guessed_box)))
    assert (found.target, found.verdict) == (drawn, "aligned")
    assert corner_error(found.corners, corners_xy) < 3


def test_a_small_likeness_among_other_things_is_neither_aligned_nor_reported(shapes):
    straight, corners_xy = shapes["us-straight-short"], box_corners(300, 200, 322, 256)
    on_a_road, _ = painted(straight, corners_xy)
    tints = np.where(np.arange(480)[:, None, None] < 228, (0.7, 1, 1.3), (1.3, 0.9, 0.7))
    among_things = (on_a_road * tints).clip(0, 255).astype(np.uint8)
    marking, thing = (
        settled([straight], photo, (straight, corners_xy)) for photo in (on_a_road, among_things)
    )
    assert marking.verdict == "aligned"
    assert "not one surface" in thing.reason
    assert not is_worth_reporting(thing, Thresholds())


def test_a_doubtful_shape_is_reported_only_if_it_may_be_a_worn_marking(shapes):
    straight = shapes["us-straight-short"]

    def is_reported(corners_xy):
        found = settled([straight], painted(straight, corners_xy)[0], (straight, corners_xy))
        fit = replace(
            found.measurement, paint=replace(found.measurement.paint, likeness=0.7, exact=0.4)
        )
        return is_worth_reporting(judge(fit, found.photo, Thresholds()), Thresholds())

    assert is_reported(FROM_ABOVE)
    assert not is_reported(box_corners(300, 200, 322, 256))
