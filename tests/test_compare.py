import json

import cv2
import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, TILTED, filmed

from pipeline_core.apps.compare.changes import find_changes
from pipeline_core.apps.filing import file_capture
from pipeline_core.geometry.plane import box_corners
from pipeline_core.media.images import encode
from pipeline_core.store.captures import captures_of
from planemark import Aligner

ASTRONAUT = REPOSITORY / "targets/astronaut.jpg"
FRONTAL = box_corners(180, 70, 640, 530)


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
    aligner = Aligner.from_reference(ASTRONAUT)
    (before,) = aligner.align(filmed(astronaut.image, FRONTAL, np.random.default_rng(0)))
    return lambda photo: find_changes(before, aligner.align(photo)[0])


def test_light_and_bending_are_no_change(compared, astronaut):
    changes = compared(later_visit(astronaut.image))
    assert not changes.labels.any()
    assert changes.not_seen.mean() < 0.02


@pytest.mark.parametrize(
    ("radius", "colour"), [(20, (20, 160, 60)), (20, (0, 0, 0)), (90, (40, 60, 200))]
)
def test_a_mark_is_found_with_its_area(compared, astronaut, radius, colour):
    changes = compared(
        later_visit(cv2.circle(astronaut.image.copy(), (360, 130), radius, colour, -1))
    )
    assert changes.labels.max() == 1
    assert (changes.labels > 0).mean() == pytest.approx(np.pi * radius**2 / 512**2, rel=0.35)


def test_glare_and_what_is_out_of_frame_are_not_seen(compared, astronaut):
    glare = cv2.GaussianBlur(
        cv2.circle(np.zeros((600, 800), np.float32), (520, 330), 45, 400, -1), (0, 0), 18
    )
    photo = np.uint8(
        (later_visit(astronaut.image, FRONTAL + np.array([230, 0])) + glare[..., None]).clip(0, 255)
    )
    changes = compared(photo)
    assert not changes.labels.any()
    assert changes.not_seen[:, -50:].all()
    assert changes.not_seen[226, 95]
    assert not changes.not_seen[60, 200]


def test_the_command_names_the_region_and_compares_a_history(empty, astronaut):
    regions = ["--region", "<b>flag=0,0,100,400", "--region", "shuttle=330,0,480,280"]
    empty.planemark("add", ASTRONAUT, "--size-mm", "200x200", *regions)
    marked = cv2.circle(astronaut.image.copy(), (60, 130), 20, (20, 160, 60), -1)
    photos = filmed(astronaut.image, FRONTAL, np.random.default_rng(0)), later_visit(marked)
    for name, photo in zip(("before.png", "after.png"), photos, strict=True):
        Image.fromarray(photo).save(empty.root / name)
        file_capture(
            empty.project.history,
            encode(photo, "JPEG"),
            Aligner.from_reference(ASTRONAUT).align(photo)[0],
        )
    (change,) = json.loads(empty.planemark("compare", "before.png", "after.png", "--json").stdout)[
        "changed"
    ]
    assert change["regions"] == ["<b>flag"]
    assert change["area_mm2"] == pytest.approx(np.pi * (20 * 200 / 512) ** 2, rel=0.35)
    assert change["box"] == pytest.approx([40, 110, 80, 150], abs=5)

    assert len(captures_of(empty.project.history, "astronaut")) == 2
    assert "mm²) in <b>flag" in empty.planemark("compare", "astronaut").stdout
    assert "&lt;b&gt;flag" in (empty.root / "comparison/comparison.html").read_text()
    refused = empty.planemark("compare", "before.png", REPOSITORY / "targets/cat.jpg", status=2)
    assert "cat.jpg cannot be compared: no target was recognised" in refused.stderr
