"""The real graph, at the smoke profile, through DVC and MLflow."""

import json
import shutil
from pathlib import Path

import pytest
from support import STAGES, Workspace, stages_run

from pipeline_core.errors import FormatError
from pipeline_core.store.bundle import read_bundle


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    project = Workspace.create(tmp_path_factory.mktemp("smoke") / "project", "--examples")
    project.set("retraining.scenes_per_target", 1)
    project.set("evaluate.shape_scenes", 4)
    shutil.copytree(project.root / "backgrounds", project.root / "data/photos (2024)")
    project.set("backgrounds", "data/photos (2024)/")
    project.commit()
    project.shadow_our_modules()
    assert stages_run(project.dvc("repro")) == STAGES
    return project


def test_a_second_repro_runs_nothing(smoke):
    assert "Data and pipelines are up to date" in smoke.dvc("repro").stdout


def test_dvc_shows_the_metrics_and_plots(smoke):
    shown = json.loads(smoke.dvc("metrics", "show", "--json").stdout)
    metrics = shown[""]["data"]["reports/metrics.json"]["data"]
    assert {"inside_mask_rate", "are", "error_px", "sift", "orb", "ecc", "shapes"} <= metrics[
        "keypoints"
    ].keys()
    assert [row["targets"] for row in metrics["photos"].values()] == [3] * 5
    smoke.dvc("plots", "show")
    assert "Photo targets" in (smoke.root / "dvc_plots/index.html").read_text()
    assert "arrow-straight-left" in (smoke.root / "reports/report.html").read_text()


def test_every_stage_is_in_mlflow_under_one_pipeline_run(smoke):
    history, commit = smoke.history, smoke.call("git", "rev-parse", "HEAD").stdout.strip()
    runs = {stage: history.find(stage=stage)[-1] for stage in STAGES}
    (group,) = {run.data.tags["mlflow.parentRunId"] for run in runs.values()}
    assert history.client.get_run(group).info.status == "FINISHED"
    assert history.client.get_run(group).info.run_name.endswith("dvc repro")
    for run in runs.values():
        assert (run.info.status, run.data.tags["mlflow.source.git.commit"]) == ("FINISHED", commit)
        assert run.data.params["profile"] == "smoke"
        assert run.data.metrics
        assert run.data.tags["uncommitted_changes"] == "False"
    homonav = runs["homonav"]
    assert (homonav.info.run_name, homonav.data.tags["mlflow.source.name"]) == (
        "#1 homonav",
        "tasks/homonav.py",
    )
    # MLflow's Compare lists no file in a folder.
    at_top = {file.path for file in history.client.list_artifacts(homonav.info.run_id)}
    assert {"views.png", "network.json", "params.yaml"} <= at_top
    assert homonav.data.params["homonav.steps"] == "20"
    assert len(history.client.get_metric_history(homonav.info.run_id, "loss")) == 3
    shards = "data/shards/backgrounds"
    assert homonav.data.tags[f"in.{shards}"] == runs["synthesize"].data.tags[f"out.{shards}"]


def test_plain_repro_registers_and_does_not_promote(smoke):
    version = smoke.registry.get("1")
    assert {f"run.{stage}" for stage in STAGES} <= version.tags.keys()
    assert not version.aliases
    assert version.tags["decision"] == "not judged yet"
    assert version.description.endswith("Not judged yet: `planemark run` does that.")
    assert '<dd id="standing">Not judged yet.</dd>' in smoke.project.report.read_text()
    assert not smoke.project.champion.exists()


def test_a_damaged_or_newer_bundle_is_refused_by_name(smoke, tmp_path):
    folder = shutil.copytree(smoke.project.bundle, tmp_path / "copy")
    assert len(read_bundle(folder).targets) == 16
    (folder / "encoder.onnx").write_bytes(b"cut")
    with pytest.raises(FormatError, match=r"encoder\.onnx is missing or damaged"):
        read_bundle(folder)
    (folder / "manifest.json").write_text('{"format": 3}')
    with pytest.raises(FormatError, match="Upgrade Planemark"):
        read_bundle(folder)


def test_a_homonav_param_reruns_only_homonav_and_what_follows(smoke):
    smoke.set("homonav.views.stable_warp", 0.5)
    assert stages_run(smoke.dvc("repro")) == ["homonav", "bundle", "evaluate"]
    first, second = (smoke.registry.get(number).tags for number in "12")
    assert [s for s in STAGES if first[f"run.{s}"] != second[f"run.{s}"]] == [
        "homonav",
        *STAGES[-2:],
    ]
    assert (first["uncommitted_changes"], second["uncommitted_changes"]) == ("False", "True")
    assert "with uncommitted changes" in smoke.registry.get("2").description
    diff = smoke.history.client.download_artifacts(second["run.bundle"], "uncommitted.diff")
    assert "+    stable_warp: 0.5" in Path(diff).read_text()


def test_a_misspelt_param_stops_the_first_stage_with_one_message(empty):
    empty.add_examples("cat.jpg")
    empty.set("homonav.haed", 5)
    done = empty.dvc("repro", status=255)
    assert stages_run(done) == ["render"]
    assert "homonav.haed is not a known key. Did you mean head?" in done.stderr
    assert "Traceback" not in done.stderr
    assert not empty.project.references.exists()


def test_missing_backbone_weights_are_an_error_and_not_random_ones(empty, tmp_path):
    empty.add_examples("arrow-left.svg")
    empty.variables |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "no-cache")}
    done = empty.dvc("repro", status=255)
    assert "could not be loaded from huggingface.co" in done.stderr
    assert "Traceback" not in done.stderr

    del empty.variables["HF_HUB_OFFLINE"], empty.variables["HF_HUB_CACHE"]
    empty.dvc("repro")
    assert "photos" not in empty.metrics
    assert "WARNING" not in empty.dvc("plots", "show").stderr


def test_photos_alone_train_in_a_fresh_clone(empty, tmp_path):
    empty.add_examples("cat.jpg")
    empty.commit()
    empty.call("git", "clone", ".", tmp_path / "clone")
    clone = Workspace(tmp_path / "clone")
    clone.dvc("repro")
    assert "keypoints" not in clone.metrics
    assert not (clone.project.bundle / "keypoints.onnx").exists()
