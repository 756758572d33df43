"""Full size, bends and millimetres."""

import csv
import json

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base
from printed import aligner_of, form
from support import REPOSITORY, TILTED, Workspace, corner_error, ground, pasted

from pipeline_core.engine.finder import Finder
from pipeline_core.geometry.plane import box_corners, homography_between, project
from pipeline_core.media.camera_files import read_camera
from pipeline_core.media.images import grey
from planemark import Aligner, PlanemarkError

ASTRONAUT = REPOSITORY / "targets/astronaut.jpg"
CAMERA = np.array([[900.0, 0, 399.5], [0, 900, 299.5], [0, 0, 1]])
INNER_XY = np.mgrid[40:480:40, 40:480:40].reshape(2, -1).T


def lens(photo_xy, strength=0.05):
    """Where a pixel would lie without barrel distortion."""
    centred = photo_xy - (399.5, 299.5)
    return photo_xy + strength * centred * (centred**2).sum(axis=-1, keepdims=True) / 500**2


def curl(photo_xy, strength=9):
    return photo_xy + strength * np.sin(photo_xy[..., ::-1] / 110)


def bent(photo, undo):
    flat_xy = undo(np.dstack(np.meshgrid(np.arange(800.0), np.arange(600.0))))
    return cv2.remap(photo, np.float32(flat_xy), None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)


def moved(flat_xy, undo):
    photo_xy = flat_xy
    for _ in range(30):
        photo_xy = photo_xy + flat_xy - undo(photo_xy)
    return photo_xy


def test_a_large_scan_is_measured_and_rectified_at_its_full_size(tmp_path):
    page, true_xy = form(scale=4), np.array([[60.3, 40], [2450, 71.5], [2409, 3262], [20, 3230.2]])
    aligner = aligner_of(tmp_path, page, size_mm=(210, 280))
    found = aligner.align(pasted(page, true_xy, np.full((3300, 2500, 3), 200, np.uint8)))[0]
    assert corner_error(found.corners, true_xy) < 0.2
    assert found.rectified().size == (576, 768)
    assert found.rectified(dpi=254).size == (2100, 2800)
    assert cv2.absdiff(np.array(found.rectified(full_size=True)), page).mean() < 4
    for options in ({"scale": 0}, {"dpi": 1e5}, {"scale": np.nan, "full_size": True}):
        with pytest.raises(PlanemarkError, match="above 0"):
            found.rectified(**options)


@pytest.mark.parametrize("undo", [lambda xy: lens(xy, 0.12), curl])
def test_points_and_pictures_follow_a_bend(astronaut, undo):
    (found,) = Finder([astronaut]).align(bent(pasted(astronaut.image, TILTED), undo))
    true_xy = moved(project(homography_between(astronaut.corners_xy, TILTED), INNER_XY), undo)
    assert found.reason is None
    assert corner_error(found.to_photo(INNER_XY), true_xy) < 0.35
    assert corner_error(project(found.homography, INNER_XY), true_xy) > 0.45
    assert found.to_reference(found.to_photo(INNER_XY)) == pytest.approx(INNER_XY, abs=0.01)
    assert cv2.absdiff(np.array(found.rectified()), astronaut.image).mean() < 7
    bend = found.to_json()["bend"]
    assert found.to_photo(bend["reference"]) == pytest.approx(np.array(bend["photo"]), abs=0.02)


def test_a_flat_view_has_no_bend(astronaut):
    (found,) = Finder([astronaut]).align(pasted(astronaut.image, TILTED))
    assert "bend" not in found.to_json()


@pytest.mark.parametrize("undo", [lambda xy: xy, lens, curl])
def test_the_error_bar_holds_and_is_not_idle(astronaut, undo):
    aligner, rng, ratios = Finder([astronaut]), np.random.default_rng(0), []
    for _ in range(14):
        flat_xy = (TILTED - 300) * rng.uniform(0.5, 1.2) + 300 + rng.uniform(-25, 25, (4, 2))
        photo = bent(pasted(astronaut.image, flat_xy), undo)
        photo = cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.5, 2))
        found = aligner.align(np.uint8((photo + rng.normal(0, 5, (600, 800, 1))).clip(0, 255)))[0]
        ratios.append(corner_error(found.corners, moved(flat_xy, undo)) / found.error_px)
    assert sum(ratio < 1 for ratio in ratios) >= 10  # Nine in ten, less what chance takes of 14.
    assert np.median(ratios) > 0.25


@pytest.fixture
def taken(tmp_path, astronaut):
    """A photo of the astronaut, 400 mm wide, from 1000 mm away and 25 degrees to the side."""
    corners_mm = np.pad(box_corners(-200, -200, 200, 200), [(0, 0), (0, 1)])
    pose = np.radians([0, 25.0, 0]), np.array([0, 0, 1000.0])
    corners_xy = cv2.projectPoints(corners_mm, *pose, CAMERA, None)[0][:, 0]
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = 39
    photo = Image.fromarray(pasted(astronaut.image, corners_xy))
    photo.save(tmp_path / "a.jpg", exif=exif, quality=95)
    storage = cv2.FileStorage(str(tmp_path / "camera.yml"), cv2.FILE_STORAGE_WRITE)
    for key, value in {"camera_matrix": CAMERA, "image_width": 800, "image_height": 600}.items():
        storage.write(key, value)
    storage.release()
    return photo, corners_xy


def test_millimetres_and_the_cameras_pose(tmp_path, taken):
    photo, corners_xy = taken
    aligner = Aligner.from_reference(ASTRONAUT, size_mm=(400, 400))
    (found,), (bare,) = aligner.align(tmp_path / "a.jpg"), aligner.align(photo)
    assert found.to_mm(corners_xy) == pytest.approx(box_corners(0, 0, 400, 400), abs=0.4)
    assert bare.camera_pose() is None
    for pose in (found.camera_pose(), bare.camera_pose(tmp_path / "camera.yml")):
        assert pose.distance_mm == pytest.approx(1000, abs=5)
        assert pose.tilt_degrees == pytest.approx(25, abs=0.3)
    with pytest.raises(PlanemarkError, match="no size_mm"):
        Aligner.from_reference(ASTRONAUT).align(photo)[0].to_mm(corners_xy)


@pytest.mark.parametrize("text", ["", "camera_matrix: [1, 2]", "{not", "a: 1"])
def test_a_file_that_is_no_calibration_is_named(tmp_path, text):
    (tmp_path / "camera.yml").write_text(text)
    with pytest.raises(PlanemarkError, match=r"camera\.yml"):
        read_camera(tmp_path / "camera.yml")


@pytest.mark.usefixtures("taken")
def test_the_command_takes_a_camera_and_keeps_sixteen_bits(tmp_path, astronaut):
    deep = np.uint16(30_000 + 3.0 * grey(pasted(astronaut.image, TILTED)))
    Image.fromarray(deep).save(tmp_path / "deep.png")
    Image.fromarray(ground((600, 600))).save(tmp_path / "square.png")
    folder, options = Workspace(tmp_path), ["--reference", ASTRONAUT, "--out", "out"]
    sized = ["--size-mm", "400x400", "--camera", "camera.yml", "--dpi", 127]
    first, _, square = folder.align("a.jpg", "deep.png", "square.png", *options, *sized, status=1)
    assert first["camera"]["distance_mm"] == pytest.approx(1000, abs=5)
    assert "calibrated at 800x600" in square["reason"]
    row = next(csv.DictReader((tmp_path / "out/results.csv").open(encoding="utf-8-sig")))
    assert json.loads(row["distance_mm"]) == first["camera"]["distance_mm"]
    front = np.array(Image.open(tmp_path / "out/rectified/deep.astronaut.png"))
    assert (front.shape, front.dtype) == ((2000, 2000), np.uint16)
    assert np.median(front) == pytest.approx(30_000 + 3 * np.median(grey(astronaut.image)), abs=15)
    assert "no size_mm" in folder.planemark("align", "a.jpg", *options, "--dpi", 9, status=2).stderr


def test_a_calibration_opens_as_windows_saves_it_and_an_empty_size_is_named(tmp_path):
    text = "camera_matrix: [900, 0, 400, 0, 900, 300, 0, 0, 1]\nimage_height: 600\nimage_width: "
    (path := tmp_path / "camera.yml").write_text(text + "800\n", encoding="utf-16")
    assert read_camera(path).wh == (800, 600)
    path.write_text(text + '""\n')
    with pytest.raises(PlanemarkError, match="image_width"):
        read_camera(path)
