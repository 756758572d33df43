"""`planemark run` on real Prefect, and the model that it promotes."""

import re
import socket
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import mlflow
import pytest
from support import STAGES, TILTED, corner_error, save_visit

from flows.idle import idle_outcome
from flows.schedule import next_tick
from flows.server import free_port
from pipeline_core.errors import ProjectError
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


def test_a_run_with_nothing_to_do_says_so_without_prefect_or_mlflow(trained_original):
    trained_original.planemark("run")  # It may be a copy, whose first run mends its paths.
    command = [sys.executable, "-X", "importtime", "-m", "planemark", "run"]
    printed = trained_original.call(*command).stderr
    assert "Every stage is up to date.\nNot promoted: the champion is this bundle" in printed
    assert "params.yaml has `profile: smoke`" in printed
    assert not re.search(r"(?m)\| +(prefect|mlflow|torch)$", printed)


@pytest.mark.parametrize(
    "changed", ["videos/new.mp4", "targets/cat.jpg", "labelled/a.txt", "models/champion/a.txt"]
)
def test_a_new_file_ends_the_idleness(trained, changed):
    assert idle_outcome(trained.project)
    (trained.root / changed).write_text("new")
    assert idle_outcome(trained.project) is None


def test_a_run_that_only_harvests_trains_and_records_nothing(trained):
    runs = len(trained.history.find())
    (trained.project.videos / "broken.mov").write_text("no video")
    printed = trained.planemark("run").stderr
    assert "broken.mov cannot be read" in printed
    assert all(f"{stage}: up to date" in printed for stage in STAGES)
    assert "the champion is this bundle already" in printed
    assert len(trained.history.find()) == runs


def test_a_bad_target_ends_the_flow_in_one_message_and_no_retry(trained):
    (trained.project.targets / "broken.jpg").write_text("text")
    printed = trained.planemark("run", status=2).stderr
    assert printed.count("broken.jpg is not a picture") == 1
    assert "Traceback" not in printed
    assert trained.history.find(stage="render")[0].info.status == "FAILED"


@pytest.mark.parametrize("timezone", ["UTC", "Pacific/Auckland"])
def test_a_cron_line_with_both_kinds_of_day_runs_on_either(timezone):
    now = datetime.now(ZoneInfo(timezone))
    nights = (
        now.replace(hour=5, minute=0, second=0, microsecond=0) + timedelta(n) for n in range(4)
    )
    due = next(one for one in nights if one > now and (one.day % 2 or one.weekday() == 0))
    assert next_tick("0 5 */2 * 1", timezone) == due


@pytest.mark.parametrize("cron", ["0 2 * *", "0 2 30 2 *", "0 25 * * *", "0 2 * * 5L", "nightly"])
def test_a_cron_line_that_prefect_would_never_run_is_refused(cron):
    with pytest.raises(ProjectError, match="not a cron line"):
        next_tick(cron, "UTC")


def test_a_restarted_server_keeps_its_port_and_a_second_one_moves():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert free_port(port) != port
        with socket.create_connection(("127.0.0.1", port)):
            server.accept()[0].close()  # Closing first leaves this end in TIME-WAIT.
    assert free_port(port) == port
