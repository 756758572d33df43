"""Harvesting video through the flow, and a paper's table through DVC's experiments."""

import shutil

import pyarrow.parquet as pq
import pytest
from support import TILTED, corner_error, save_visit

from pipeline_core.geometry.plane import project
from pipeline_core.store.bundle import read_bundle
from pipeline_core.store.harvests import read_harvest
from tasks.harvest import harvest_dropped

pytestmark = pytest.mark.ops


def test_a_dropped_video_is_harvested_once_and_trained_on(trained, clip, tmp_path, capsys):
    shutil.copy(clip, trained.project.videos / "a visit.mp4")
    (trained.project.videos / "broken.mov").write_text("no video")
    trained.planemark("align", save_visit(tmp_path / "visit.png"), "--out", tmp_path / "out")
    shutil.move(tmp_path / "out/truth.json", trained.project.labelled / "train")
    first = trained.planemark("run").stderr
    assert "broken.mov cannot be read" in first
    assert "homonav: ran" in first
    assert "real" not in trained.metrics
    assert "keypoints_stage1: up to date" in first
    assert "Promoted: beside version 1, none of 2 targets is worse" in first

    (pointer,) = trained.project.harvest.glob("*.dvc")
    assert set(pq.read_table(pointer.with_suffix("") / "00000.parquet")["labels"].to_pylist()) == {
        "model-labelled"
    }
    assert (pointer.with_suffix("") / "frames.jpg").is_file()
    shape, astronaut = read_bundle(trained.project.bundle).targets
    frames = list(read_harvest(trained.project.harvest, [astronaut]))
    assert 1 < len(frames) < 24
    for frame in frames:
        found_xy = project(frame.row.image_from_target, astronaut.corners_xy)
        assert corner_error(found_xy, (TILTED - 3 * frame.frame) * 768 / 800) < 1
    assert not list(read_harvest(trained.project.harvest, [shape]))
    logged = trained.history.find(stage="homonav")[0].data.metrics
    assert logged["real_views"] == len(frames) + 1

    before = sorted(trained.project.harvest.rglob("*"))
    trained.planemark("harvest", trained.project.videos / "broken.mov", status=1)
    harvest_dropped(trained.project)
    assert not capsys.readouterr().err
    assert "Every stage is up to date" in trained.planemark("run").stderr
    assert sorted(trained.project.harvest.rglob("*")) == before


def test_a_table_runs_its_variants_as_experiments_and_leaves_the_project_alone(empty):
    empty.add_examples("cat.jpg")
    options = ["homonav", "--profile", "smoke", "--only", "fine-tuned", "-S", "homonav.width=16"]
    assert "git add" in empty.planemark("table", *options, status=2).stderr
    empty.commit()
    assert (
        "Did you mean steps?"
        in empty.planemark("table", *options, "-S", "homonav.step=9", status=2).stderr
    )
    table = (empty.root / "experiments.yaml").read_text()
    (empty.root / "experiments.yaml").write_text(table.replace("steps: 500", "steps: 2"))
    printed = empty.planemark("table", *options).stdout
    assert [line.split("|")[1].strip() for line in printed.splitlines()[2:4]] == [
        "fine-tuned",
        "SIFT",
    ]
    assert (empty.root / "tables/homonav-smoke.md").read_text() == printed
    (run,) = empty.history.find(stage="homonav")
    assert (run.data.params["homonav.head"], run.data.params["homonav.width"]) == ("grid", "16")
    assert "specialist0.loss" in run.data.metrics
    assert empty.params.homonav.head == "encoder"
    assert not empty.project.bundle.exists()
