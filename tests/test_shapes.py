"""The shipped model on shapes that it has never seen, in pictures that are drawn here."""

import cv2
import numpy as np
import pytest
from roads import LANE_M, dashcam_frame, drawing, lying
from support import REPOSITORY, corner_error, painted, proposal_at

from pipeline_core.engine.finder import Finder
from pipeline_core.engine.shape import spots
from pipeline_core.geometry.plane import box_corners, edge_lengths
from pipeline_core.media.images import read_rgb
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.render import Source, render_target

FROM_ABOVE = np.array([[230.0, 110], [400, 150], [350, 430], [160, 390]])
ARROWS = ["us-left-short", "us-right-short", "us-straight-short", "us-straight-left"]
OTHERS = ["word-stop", "word-slow", "word-only", "bicycle", "crossing"]


@pytest.fixture(scope="module")
def arrows():
    return Finder([drawing(name) for name in ARROWS], threads=1)


@pytest.fixture(scope="module")
def everything():
    return Finder([drawing(name) for name in ARROWS + OTHERS], threads=1)


def aligned(aligner, photo):
    return [found for found in aligner.align(photo) if found.verdict == "aligned"]


def from_above(shape, rng):
    """Corners at any roll, a little out of square."""
    wh = np.array(shape.wh) * rng.uniform(180, 300) / max(shape.wh)
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2]
    return (
        box_corners(*-wh / 2, *wh / 2) @ turn + (320, 240) + rng.normal(0, 0.02, (4, 2)) * wh.min()
    )


def svg(folder, width, height, path):
    body = f'viewBox="0 0 {width} {height}"><path fill-rule="evenodd" d="{path}"/>'
    (folder / "drawn.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg" {body}</svg>')
    return render_target(Source(folder / "drawn.svg", "drawn"))


@pytest.mark.parametrize("is_dark", [False, True])
def test_worn_markings_from_above_are_found_to_a_pixel_with_their_wear(everything, is_dark):
    rng, errors_px, wear_errors = np.random.default_rng(int(is_dark)), [], []
    for seed, name in enumerate(2 * (ARROWS + OTHERS[:-1])):
        corners_xy = from_above(drawing(name), rng)
        photo, left = painted(drawing(name), corners_xy, seed, most_lost=0.4)
        for found in aligned(everything, 255 - photo if is_dark else photo):
            assert found.target == name
            errors_px.append(corner_error(found.corners, corners_xy))
            wear_errors.append(abs(found.paint_left - left))
    assert len(errors_px) >= 12
    assert np.median(errors_px) < 1
    assert np.mean(wear_errors) < 0.06


def test_arrows_words_and_symbols_are_told_apart_from_a_dashcam(everything):
    rng, right, wrong = np.random.default_rng(0), 0, 0
    for names in rng.choice(ARROWS + OTHERS, (12, 2)):
        lanes = LANE_M * np.array([0, rng.choice([-1, 1])])
        corners = [
            lying(drawing(name), across, rng.uniform(8, 10))
            for name, across in zip(names, lanes, strict=True)
        ]
        markings = [(drawing(name).mask, xy) for name, xy in zip(names, corners, strict=True)]
        for found in aligned(everything, dashcam_frame(markings, rng)):
            errors_px = [corner_error(found.corners, xy) for xy in corners]
            is_right = found.target == names[np.argmin(errors_px)] and min(errors_px) < 6
            right, wrong = right + is_right, wrong + (not is_right)
    assert right >= 20
    assert wrong == 0


def test_digits_words_lines_and_everyday_photos_are_no_arrows(arrows):
    rng, masks = np.random.default_rng(0), [np.full((200, 20), 255, np.uint8)]
    for text in ("7", "17", "J", "1", "ONLY"):
        sheet = cv2.putText(np.zeros((200, 600), np.uint8), text, (20, 160), 0, 5, 255, 12)
        x, y, width, height = cv2.boundingRect(sheet)
        masks.append(sheet[y : y + height, x : x + width])
    corners_xy = lying(drawing("us-straight-short"), 0, 7)
    photos = [dashcam_frame([(mask, corners_xy)], rng) for mask in masks]
    photos += map(read_rgb, sorted((REPOSITORY / "backgrounds").glob("*.jpg"))[::3])
    assert [found for photo in photos for found in aligned(arrows, photo)] == []


def test_a_straight_arrow_is_not_reported_inside_a_combined_one():
    straight = drawing("us-straight-short")
    photo = Pyramid(painted(drawing("us-straight-left"), box_corners(200, 80, 374, 392))[0])
    part = proposal_at(straight, box_corners(290, 80, 374, 392))
    answers = Finder([straight], threads=1).answers(photo, [part])
    assert all(found.verdict != "aligned" for found in answers)


def test_a_wrong_name_is_mended_from_the_paint():
    long, short = drawing("us-straight-long"), drawing("us-straight-short")
    photo = Pyramid(painted(long, corners_xy := box_corners(280, 40, 330, 440))[0])
    start = proposal_at(short, box_corners(275, 40, 335, 400))
    (found,) = Finder([long, short], threads=1).answers(photo, [start])
    assert (found.target, found.verdict) == (long.name, "aligned")
    assert corner_error(found.corners, corners_xy) < 2


def test_most_markings_with_a_third_of_their_paint_are_listed_whole(arrows):
    rng, listed = np.random.default_rng(0), 0
    for name in 2 * ARROWS:
        corners_xy = from_above(drawing(name), rng) + np.array([80, 70])
        photo = dashcam_frame([(drawing(name).mask, corners_xy)], rng, 0.35)[180:]
        listed += any(
            abs(found.paint_left - 0.35) < 0.1
            and corner_error(found.corners, corners_xy - (0, 180))
            < edge_lengths(corners_xy).max() / 4
            for found in arrows.align(photo)
        )
    assert listed >= 5


def test_another_design_is_no_wear_and_has_a_wider_error_bar(arrows):
    slimmer = cv2.erode(drawing("us-straight-short").mask, np.ones((1, 27)))
    corners_xy = box_corners(350, 200, 430, 430)
    (same,), (alike,) = (
        aligned(arrows, dashcam_frame([(mask, corners_xy)], np.random.default_rng(0)))
        for mask in (drawing("us-straight-short").mask, slimmer)
    )
    assert slimmer.sum() < 0.8 * drawing("us-straight-short").mask.sum()
    assert min(same.paint_left, alike.paint_left) > 0.93
    assert alike.error_px > 1.3 * same.error_px


def test_faded_paint_is_whole_with_less_contrast(arrows):
    photo, _ = painted(drawing(ARROWS[0]), FROM_ABOVE)
    (fresh,), (faded,) = (aligned(arrows, np.uint8(80 + k * (photo - 80.0))) for k in (1, 0.2))
    assert min(fresh.paint_left, faded.paint_left) > 0.93
    assert faded.contrast / fresh.contrast == pytest.approx(0.2, abs=0.03)


def test_the_missing_paint_is_drawn_where_it_is_missing(arrow):
    photo, _ = painted(arrow, box_corners(200, 100, 384, 407))
    photo[330:370, 340:390] = photo[:40, :50]
    (found,) = Finder([arrow], threads=1).align(photo)
    y, x = (
        np.argwhere(np.asarray(found.missing_paint())[..., 0] == 235).mean(axis=0) / arrow.wh[::-1]
    )
    assert (x, y) == pytest.approx((0.9, 0.81), abs=0.04)


def test_a_symmetric_shape_has_one_pose(tmp_path):
    shape = svg(tmp_path, 9, 12, "M0 0H6V8H9V12H3V4H0Z")
    photo, aligner = Pyramid(painted(shape, FROM_ABOVE)[0]), Finder([shape], threads=1)
    for turns in (0, 2):
        start = proposal_at(shape, np.roll(FROM_ABOVE, turns, axis=0) + 3)
        assert corner_error(next(aligner.answers(photo, [start])).corners, FROM_ABOVE) < 1


def test_a_crossing_of_many_stripes_is_a_shape_and_a_field_of_squares_is_not(tmp_path):
    squares = "".join(f"M{2 * (i % 4)} {2 * (i // 4)}h1v1h-1Z" for i in range(16))
    assert svg(tmp_path, 7, 7, squares).kind == "photo"
    crossing = svg(tmp_path, 27, 8, "".join(f"M{2 * i} 0h1v8h-1Z" for i in range(14)))
    corners_xy = np.array([[110.0, 170], [520, 150], [540, 280], [100, 300]])
    (found,) = aligned(Finder([crossing], threads=1), painted(crossing, corners_xy)[0])
    assert corner_error(found.corners, corners_xy) < 1.5


def test_a_marking_on_the_seam_of_two_tiles_is_found_once(arrows, monkeypatch):
    monkeypatch.setattr(spots, "TILE_PX", 320)
    monkeypatch.setattr(spots, "COARSEST_SIDE", 640)
    corners_xy = box_corners(300, 290, 345, 350)
    photo = Pyramid(painted(drawing(ARROWS[0]), corners_xy)[0])
    (found,) = arrows.answers(photo, next(arrows.spotter.propose(photo)))
    assert corner_error(found.corners, corners_xy) < 1.5
