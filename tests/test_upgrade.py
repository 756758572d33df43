"""A project as 0.1.0 left it."""

import shutil

import pytest
from support import (
    REPOSITORY,
    SAMPLES,
    STAGES,
    TILTED,
    Workspace,
    corner_error,
    save_visit,
    stages_run,
)

from pipeline_core.media.typed_files import edit_yaml, read_yaml
from pipeline_core.store.params import load_params
from tasks.upgrade import upgrade_project


@pytest.fixture
def old(tmp_path):
    project = Workspace.create(tmp_path / "project")
    shutil.copytree(SAMPLES / "format-1", project.root, dirs_exist_ok=True)
    return project


def test_it_aligns_with_its_champion_but_not_a_deleted_target(old, tmp_path):
    (found,) = old.align(save_visit(tmp_path / "visit.png"))
    assert corner_error(found["corners"], TILTED) < 1
    for file in old.project.targets.glob("astronaut.*"):
        file.unlink()
    assert old.align(tmp_path / "visit.png")[0]["verdict"] == "absent"


def test_upgrading_keeps_what_the_user_added_and_is_done_once(old):
    def add_own(graph):
        graph["stages"]["mine"] = {"cmd": "true", "deps": ["reports/report.html"]}
        graph["stages"]["render"]["deps"].append("notes.txt")

    edit_yaml(old.root / "dvc.yaml", add_own)
    before = load_params(old.project.params)
    assert upgrade_project(old.project) == ["params.yaml", "dvc.yaml"]
    assert upgrade_project(old.project) == []
    assert (load_params(old.project.params), before.homonav.head) == (before, "encoder")
    assert "# of the MLflow experiment" in old.project.params.read_text()
    stages = read_yaml(old.root / "dvc.yaml")["stages"]
    assert stages.pop("mine")["cmd"] == "true"
    assert stages["render"]["deps"].pop() == "notes.txt"
    assert stages == read_yaml(REPOSITORY / "dvc.yaml")["stages"]


@pytest.mark.ops
def test_dvc_names_the_upgrade_and_the_flow_makes_it_by_itself(old, params):
    shutil.rmtree(old.root / "data")
    # The sample's own backbone is a stand-in that no hub holds.
    old.set("backbone_folder", None)
    old.set("profiles.smoke.homonav.steps", 120)
    old.set("retraining.scenes_per_target", 4)
    for section in ("keypoints_stage1", "pairs"):
        old.set(f"profiles.smoke.{section}.backbone", params.pairs.backbone)
    assert "Run `planemark upgrade`" in old.dvc("repro", status=255).stderr
    printed = old.planemark("run").stderr
    assert "Brought params.yaml, dvc.yaml up to date" in printed
    assert all(f"{stage}: ran" in printed for stage in STAGES)
    assert stages_run(old.dvc("repro")) == []
    assert old.serves()
