"""`planemark run` on real Prefect, and the model that it promotes."""

import sys

import mlflow
import pytest
from support import STAGES, TILTED, corner_error, save_visit

from planemark import Aligner


def test_the_flow_runs_every_stage_and_promotes_the_first_model(trained_original):
    printed = trained_original.first_run.stderr
    assert all(f"{stage}: ran" in printed for stage in STAGES)
    assert "Promoted: beside the shipped model, none of 2 targets is worse" in printed
    assert int(trained_original.registry.get("champion").version) == 1
    assert (trained_original.project.models / "champion.dvc").exists()
    assert trained_original.call("git", "rev-list", "--count", "HEAD").stdout.strip() == "1"


def test_the_trained_model_aligns_from_the_command_line_and_from_python(trained, tmp_path):
    assert trained.serves()
    assert trained.serves("--model", "1")
    (found,) = Aligner.load(trained.project.champion).align(save_visit(tmp_path / "visit.jpg"))
    assert corner_error(found.corners, TILTED) < 0.3


@pytest.mark.filterwarnings("ignore")
def test_the_registered_model_loads_as_a_pyfunc(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", trained.history.uri)
    model = mlflow.pyfunc.load_model("models:/project@champion")
    [[found]] = model.predict([str(save_visit(tmp_path / "visit.jpg"))])
    assert corner_error(found["corners"], TILTED) < 0.3


def test_a_run_with_nothing_changed_trains_nothing(trained):
    runs = len(trained.history.find())
    printed = trained.planemark("run").stderr
    assert all(f"{stage}: up to date" in printed for stage in STAGES)
    assert "the champion is this bundle already" in printed
    assert len(trained.history.find()) == runs


def test_a_bad_target_ends_the_flow_in_one_message_and_no_retry(trained):
    (trained.project.targets / "broken.jpg").write_text("text")
    printed = trained.planemark("run", status=2).stderr
    assert printed.count("broken.jpg is not a picture") == 1
    assert "Traceback" not in printed
    assert trained.history.find(stage="render")[0].info.status == "FAILED"
