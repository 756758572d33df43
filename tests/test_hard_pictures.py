"""Kinds of picture that aligners are known to miss."""

import cv2
import numpy as np
import pytest
from PIL import Image
from printed import aligner_of, answer, form, sign, words, write
from support import REPOSITORY, TILTED, corner_error, ground, pasted

from pipeline_core.engine.finder import Finder
from pipeline_core.geometry.plane import box_corners, homography_between, project
from pipeline_core.media.exposure import brightened
from pipeline_core.media.images import grey, read_rgb, resize
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.render import Source, render_target
from planemark import Aligner


@pytest.mark.parametrize("share", [0.2, 0.04])
@pytest.mark.parametrize("draw", [lambda: form(scale=2), lambda: ground((1200, 900))])
def test_a_close_up_is_aligned(tmp_path, draw, share):
    picture, frame_xy = draw(), box_corners(0, 0, 799, 599)
    side = np.sqrt(share * picture.size / 3 / 12)
    seen_xy = np.array([[0, 0], [4, 0.3], [3.9, 3.2], [-0.2, 3]]) * side + (200, 250)
    photo = cv2.warpPerspective(picture, homography_between(seen_xy, frame_xy), (800, 600))
    found = aligner_of(tmp_path, picture).align(photo)[0]
    assert found.reason is None
    assert corner_error(found.to_photo(seen_xy), frame_xy) < 1.5


def test_a_densely_filled_sheet_is_aligned_with_its_blank(tmp_path):
    blank, rng = np.full((1100, 800, 3), 250, np.uint8), np.random.default_rng(0)
    write(blank, "RESPONSE SHEET", (200, 60), 1.5, 3)
    filled = blank.copy()
    for x in range(60, 760, 22):
        for y in range(110, 1060, 19):
            for sheet in (blank, filled):
                cv2.circle(sheet, (x, y), 7, (200, 90, 90), 1, cv2.LINE_AA)
            if rng.random() < 0.22:
                cv2.circle(filled, (x, y), 7, (30, 30, 40), -1, cv2.LINE_AA)
    true_xy = np.array([[40.0, 30], [835, 52], [820, 1150], [22, 1128]])
    found = aligner_of(tmp_path, blank).align(pasted(filled, true_xy, ground((860, 1180))))[0]
    assert found.reason is None
    assert corner_error(found.corners, true_xy) < 1


@pytest.mark.parametrize(
    ("ink", "behind"),
    [(255, (30, 30, 30)), (255, (190, 40, 40)), (20, (235, 235, 235)), (20, (240, 200, 40))],
)
def test_a_transparent_logo_is_found_on_any_ground(tmp_path, ink, behind):
    alpha = write(np.zeros((200, 620), np.uint8), "Brisko", (200, 110), 3.6, 10, (255,))
    write(alpha, "tools and hardware", (200, 175), 1.3, 3, (255,))
    cv2.fillPoly(alpha, [np.array([[90, 0], [180, 70], [145, 199], [35, 199], [0, 70]])], (255,))
    aligner = aligner_of(tmp_path, np.dstack([np.full((200, 620, 3), ink, np.uint8), alpha]))
    printed = np.uint8(behind + alpha[..., None] / 255 * (ink - np.array(behind)))
    true_xy = np.array([[180.0, 220], [640, 250], [630, 400], [175, 375]])
    (found,) = aligner.align(pasted(printed, true_xy, np.full((600, 800, 3), behind, np.uint8)))
    assert found.reason is None
    own_xy = box_corners(0, 0, 619, 199)
    assert corner_error(found.to_photo(own_xy), true_xy) < 1


def test_line_art_is_aligned(tmp_path):
    drawing = np.full((500, 500, 3), 255, np.uint8)
    cv2.circle(drawing, (190, 210), 130, (0, 0, 0), 3, cv2.LINE_AA)
    cv2.polylines(drawing, [np.array([[60, 440], [450, 400], [380, 50]])], True, (0, 0, 0), 3)
    found = answer(aligner_of(tmp_path, drawing), drawing)
    assert (found.reason, corner_error(found.corners, TILTED) < 1) == (None, True)


def test_a_strip_of_fifty_to_one_is_aligned(tmp_path):
    strip = np.full((30, 1500, 3), (240, 225, 170), np.uint8)
    write(strip, words(np.random.default_rng(0), 30), (4, 22), 0.75)
    true_xy = np.array([[100.0, 300], [1480, 600], [1474, 627], [94, 327]])
    found = aligner_of(tmp_path, strip).align(pasted(strip, true_xy, ground((1600, 1000))))[0]
    assert (found.reason, corner_error(found.corners, true_xy) < 0.6) == (None, True)


def with_holes(levels):
    deep = np.float32(levels / 10 - 40)
    deep[200:230, 300:340] = deep[:20] = np.nan
    return deep


@pytest.mark.parametrize("deepened", [lambda levels: np.uint16(29_000 + levels * 1.5), with_holes])
def test_a_deep_picture_with_a_narrow_range_is_aligned(tmp_path, astronaut, deepened):
    for name, rgb in (("a", astronaut.image), ("b", pasted(astronaut.image, TILTED))):
        Image.fromarray(deepened(grey(rgb))).save(tmp_path / f"{name}.tif")
    found = Aligner.from_reference(tmp_path / "a.tif").align(tmp_path / "b.tif")[0]
    assert (found.reason, corner_error(found.corners, TILTED) < 0.5) == (None, True)


def test_a_very_oblique_view_is_aligned(astronaut):
    true_xy = np.array([[350.0, 60], [440, 90], [445, 520], [345, 540]])
    photo = pasted(resize(astronaut.image, (100, 460)), true_xy)
    found = Finder([astronaut]).align(photo)[0]
    assert (found.reason, corner_error(found.corners, true_xy) < 1.5) == (None, True)


def test_a_view_in_other_light_is_aligned():
    """Its tones are folded, so that half of the edges change sides."""
    path = REPOSITORY / "backgrounds/palace.jpg"
    levels = grey(read_rgb(path))
    folded = np.uint8(2 * np.minimum(levels, 2 * 120 - levels.clip(max=200).astype(int)))
    turn = np.vstack([cv2.getRotationMatrix2D((300, 200), 4, 0.95), [0, 0, 1]])
    found = Aligner.from_reference(path).align(
        cv2.warpPerspective(folded, turn, levels.shape[::-1])
    )[0]
    assert found.reason is None
    own_xy = box_corners(0, 0, *levels.shape[::-1])
    assert corner_error(project(found.homography, own_xy), project(turn, own_xy)) < 2


def test_an_underexposed_sign_is_named_and_keeps_its_own_pixels(tmp_path):
    for number in ("25", "35"):
        Image.fromarray(sign(number)).save(tmp_path / f"{number}.png")
    targets = [render_target(Source(path, path.stem, "photo")) for path in tmp_path.glob("*.png")]
    photo = pasted(sign("35"), TILTED) // 14
    photo[:40] = 255
    found = Finder(targets).align(photo)[0]
    assert (found.target, found.reason) == ("35", None)
    assert corner_error(found.corners, TILTED) < 1
    assert np.median(found.rectified()) < 20
    assert np.median(brightened(Pyramid(photo)).pixels) == pytest.approx(115, abs=15)
    assert brightened(Pyramid(ground())) is None
