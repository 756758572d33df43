"""Importing photos, and comparing what has been filed."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base
from support import REPOSITORY, Workspace, filmed, ground, pasted

from pipeline_core.geometry.plane import box_corners
from pipeline_core.store.captures import captures_of

LEFT, RIGHT = box_corners(30, 120, 430, 520), box_corners(470, 150, 980, 490)


def save(path, photo, time):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = time
    Image.fromarray(photo).save(path, quality=92, exif=exif)


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def filed(tmp_path_factory, astronaut, coffee):
    """Two targets on one wall. The coffee is marked in June, and photographed twice that day."""
    project = Workspace.create(tmp_path_factory.mktemp("history") / "project")
    project.variables["TZ"] = "JST-9"
    project.add_examples("astronaut.jpg", "coffee.jpg")
    (folder := project.root / "camera").mkdir()
    rng = np.random.default_rng(0)
    marked = cv2.circle(coffee.image.copy(), (120, 100), 15, (20, 60, 220), -1)
    for name, picture, time in (
        ("c.jpg", coffee.image, "2026:03:01 08:00:00"),
        ("b.jpg", marked, "2026:06:02 08:00:00"),
        ("a.jpg", marked, "2026:06:02 08:01:00"),
    ):
        wall = filmed(astronaut.image, LEFT + rng.uniform(-9, 9, 2), rng, (1024, 640))
        save(folder / name, pasted(picture, RIGHT + rng.uniform(-9, 9, 2), wall), time)
    save(folder / "wall.jpg", ground(), "2026:06:02 08:02:00")
    (folder / "broken.jpg").write_text("no picture")
    project.imported = lines(project.planemark("import", "camera", "--json", status=1))
    return project


@pytest.fixture
def project(filed, tmp_path):
    shutil.copytree(filed.root, tmp_path / "project", symlinks=True)
    copy = Workspace(tmp_path / "project")
    copy.variables["TZ"] = "JST-9"
    return copy


def test_photos_are_filed_under_each_target_by_their_time_and_only_once(filed, project):
    outcomes = sorted(line["outcome"] for line in filed.imported)
    assert outcomes == ["error"] + ["filed"] * 6 + ["not filed"]
    (project.root / "camera/broken.jpg").unlink()
    (project.root / "camera/a.jpg").rename(project.root / "camera/renamed.jpg")
    again = lines(project.planemark("import", "camera", "history", "--json"))
    assert sorted(line["outcome"] for line in again) == ["already filed"] * 6 + ["not filed"]
    for name in ("astronaut", "coffee"):
        captures = captures_of(project.project.history, name)
        assert [one.time[:16] for one in captures] == [
            "2026-02-28T23:00",
            "2026-06-01T23:00",
            "2026-06-01T23:01",
        ]
        assert captures[0].original.read_bytes() == (project.root / "camera/c.jpg").read_bytes()


def test_the_collection_has_the_worst_first_and_a_second_photo_hides_no_damage(project):
    project.planemark("compare")
    page = (project.root / "comparison/comparison.html").read_text()
    assert page.index("coffee</a>") < page.index("1 change") < page.index("astronaut</a>")
    assert "<td>2 June 2026, 08:01</td><td>1 March 2026, 08:00</td>" in page


@pytest.mark.parametrize("fault", ["missing", "empty", "other target"])
def test_one_bad_capture_is_named_and_stops_nothing(project, fault):
    bad = captures_of(project.project.history, "coffee")[1]
    if fault == "missing":
        bad.original.unlink()
    elif fault == "empty":
        (bad.folder / "capture.json").write_text("")
    else:
        shutil.copyfile(REPOSITORY / "targets/cat.jpg", bad.original)
    done = project.planemark("compare", "COFFEE", "--json")
    assert bad.folder.name in done.stderr
    assert [len(line["changed"]) for line in lines(done)] == [1]
