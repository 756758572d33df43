"""Real pictures to learn from: harvests, labelled/train, and the labels that `align` writes."""

import json
import shutil

import numpy as np
import pytest
import torch
from support import REPOSITORY, TILTED, corner_error, painted, pasted, save_visit

from pipeline_core.geometry.plane import box_corners, homography_between, project
from pipeline_core.learn.views.painting import NOTHING
from pipeline_core.learn.views.real_views import RealViews
from pipeline_core.media.images import encode
from pipeline_core.store.harvests import STORED_SIDE, Harvested, write_harvest
from pipeline_core.store.lessons import read_lessons
from pipeline_core.store.rendered import current_targets
from pipeline_core.store.shards import Row
from pipeline_core.targets.labelled import labelled_sets_in
from pipeline_core.targets.sources import read_sources
from tasks.harvest import harvest_dropped


@pytest.fixture
def frame(astronaut):
    label = homography_between(astronaut.corners_xy, TILTED)
    row = Row(encode(pasted(astronaut.image, TILTED)), "astronaut", label)
    return Harvested(row, astronaut.identity, 0, 0)


@pytest.fixture
def hall(empty):
    shutil.copy(REPOSITORY / "targets/astronaut.jpg", empty.project.targets)
    return empty


def learnt_corners(workspace):
    targets = {target.name: target for target in current_targets(workspace.project)}
    frames = read_lessons(workspace.project, list(targets.values())).frames
    return [frame.corners_of(targets[frame.row.target]) for frame in frames]


def test_harvested_labels_follow_an_edited_box_and_size(hall, frame, astronaut, capsys):
    (folder := hall.project.harvest / "video-a").mkdir()
    write_harvest(folder, [frame], [astronaut], read_sources(hall.project.targets))
    hall.set("render.longest_side", 256)
    assert corner_error(*learnt_corners(hall), TILTED) < 0.01

    notes = hall.project.targets / "astronaut.yaml"
    notes.write_text("box: [100, 50, 400, 450]\nsize_mm: [30, 40]")
    true_xy = project(frame.row.image_from_target, box_corners(100, 50, 400, 450))
    assert corner_error(*learnt_corners(hall), true_xy) < 0.01

    shutil.copy(REPOSITORY / "backgrounds/palace.jpg", hall.project.targets / "astronaut.jpg")
    notes.unlink()
    assert learnt_corners(hall) == []
    assert "Left out 1 frames of video-a" in capsys.readouterr().err


@pytest.mark.ops
def test_a_video_is_harvested_again_for_a_new_picture_of_its_target(hall, clip, astronaut):
    shutil.copy(clip, hall.project.videos)
    harvest_dropped(hall.project)
    before = learnt_corners(hall)
    (hall.project.targets / "astronaut.jpg").write_bytes(encode(astronaut.image, "JPEG"))
    assert learnt_corners(hall) == []
    harvest_dropped(hall.project)
    assert corner_error(learnt_corners(hall)[0], before[0]) < 1
    assert len(list(hall.project.harvest.glob("*.dvc"))) == 1


def test_what_lies_beside_a_real_target_is_not_taught_as_background(frame, astronaut):
    views = RealViews([frame], [astronaut], 1, (160, 160), torch.device("cpu"))
    owner = views.draw(np.random.default_rng(0), 4, 0, first_row=0)[0].owner
    assert (owner >= 0).any()
    assert (owner < 0).any()
    assert not (owner == NOTHING).any()


def test_aligns_labels_train_under_train_and_judge_anywhere_else(hall, tmp_path, arrow):
    shutil.copy(REPOSITORY / "targets/arrow-left.svg", hall.project.targets)
    (photos := tmp_path / "photos").mkdir()
    save_visit(photos / "a.png")
    arrow_xy = (arrow.corners_xy * 200 / max(arrow.wh)) + 150
    (photos / "b.png").write_bytes(encode(painted(arrow, arrow_xy)[0]))
    hall.planemark("align", photos, "--out", out := tmp_path / "out")
    written = json.loads((out / "truth.json").read_text())["photos"]
    assert [(one["target"], one["labels"]) for one in written] == [
        ("astronaut", "model-labelled"),
        ("arrow-left", "model-labelled"),
    ]

    shutil.copy(out / "truth.json", photos)
    moved = photos.rename(hall.project.labelled / "train/june")
    on_photo, on_road = learnt_corners(hall)
    assert corner_error(on_photo, TILTED * STORED_SIDE / 800) < 1
    assert corner_error(on_road, arrow_xy) < 1.5
    assert labelled_sets_in(hall.project.labelled) == []

    moved.rename(hall.project.labelled / "june")
    assert learnt_corners(hall) == []
    (judging,) = labelled_sets_in(hall.project.labelled)
    assert judging.left_out(current_targets(hall.project)) == set()
    (hall.project.targets / "astronaut.yaml").write_text("box: [0, 0, 400, 400]")
    assert judging.left_out(current_targets(hall.project)) == {"astronaut"}


def test_align_keeps_labels_that_a_user_has_corrected(hall, tmp_path):
    options = [save_visit(tmp_path / "a.png"), "--out", tmp_path / "out"]
    hall.planemark("align", *options)
    truth = tmp_path / "out/truth.json"
    truth.write_text(corrected := truth.read_text().replace("model-labelled", "checked"))
    assert "which has been edited" in hall.planemark("align", *options).stderr
    assert truth.read_text() == corrected
