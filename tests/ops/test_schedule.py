import json
import re
import signal
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

import pytest
from support import Workspace, answers, free_port, wait_for

from pipeline_core.files import fingerprint

pytestmark = pytest.mark.ops


class Prefect:
    """The server that a running `planemark schedule` has announced."""

    def __init__(self, schedule):
        wait_for(lambda: "Next run:" in schedule.output() or schedule.poll() is not None)
        assert schedule.poll() is None, schedule.output()
        self.api = re.search(r"Prefect: (http://127.0.0.1:\d+)", schedule.output())[1] + "/api"

    def post(self, path, body=None):
        content, kind = json.dumps(body or {}).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.api}/{path}", content, kind)

        def reply():
            try:
                return urllib.request.urlopen(request)
            except urllib.error.HTTPError as error:
                # Its SQLite file is busy. Prefect's own client asks again too.
                if error.code != HTTPStatus.SERVICE_UNAVAILABLE:
                    raise

        with wait_for(reply) as answer:
            return json.load(answer)

    def runs(self, *states):
        return self.post("flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": states}}}})

    def ending(self, run):
        ended = self.runs("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        return next((other["state_type"] for other in ended if other["id"] == run), None)

    def wait_for_ending(self, run):
        return wait_for(lambda: self.ending(run), seconds=600, pause=2)

    def task_states(self, run):
        tasks = self.post("task_runs/filter", {"flow_runs": {"id": {"any_": [run]}}})
        return {task["name"]: task["state_type"] for task in tasks}

    def start_now(self, days_late=0):
        (deployment,) = wait_for(lambda: self.post("deployments/filter"))
        due = {"scheduled_time": (datetime.now(UTC) - timedelta(days_late)).isoformat()}
        body = {"state": {"type": "SCHEDULED", "state_details": due}}
        return self.post(f"deployments/{deployment['id']}/create_flow_run", body)["id"]


def stop(workspace, schedule):
    schedule.send_signal(signal.SIGINT)
    assert schedule.wait(60) == 0, schedule.output()
    assert workspace.processes() == []


def test_a_cron_tick_trains_and_registers(trained):
    trained.set("profiles.smoke.keypoints_stage2.steps", 6)
    trained.shadow_our_modules()
    (trained.project.videos / "broken.mov").write_text("no video")
    options = ["--cron", "* * * * *", "--timezone", "Asia/Tokyo"]
    prefect = Prefect(schedule := trained.start("planemark", "schedule", *options))
    run = wait_for(
        lambda: [one["id"] for one in prefect.runs("RUNNING") if one["auto_scheduled"]], pause=1
    )[0]
    assert prefect.wait_for_ending(run) == "COMPLETED", schedule.output()
    assert int(trained.registry.get("champion").version) == 2
    assert {"render", "keypoints_stage2", "promote"} <= prefect.task_states(run).keys()
    own = {"flow_run_id": {"any_": [run]}}
    logs = "\n".join(log["message"] for log in prefect.post("logs/filter", {"logs": own}))
    for message in (
        "params.yaml has `profile: smoke`",
        "broken.mov cannot be read",
        "Made models/keypoints_stage2; validation.",
        "Registered project version 2",
        "Promoted: beside version 1",
    ):
        assert message in logs
    assert "git add" not in logs
    (summary,) = prefect.post("artifacts/filter", {"artifacts": own})
    assert "| keypoints_stage2 | ran |" in summary["data"]
    stop(trained, schedule)


def test_a_cancelled_flow_ends_its_stage_and_the_next_run_resumes(trained):
    champion = fingerprint(trained.project.champion)
    trained.set("profiles.smoke.homonav.steps", 100_000)
    schedule = trained.start("planemark", "schedule", "--cron", "0 0 29 2 *")
    prefect = Prefect(schedule)
    run = prefect.start_now()
    trained.wait_for_checkpoint("homonav")
    prefect.post(f"flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})
    assert prefect.wait_for_ending(run) == "CANCELLED"
    wait_for(lambda: not trained.stage_process("homonav"))
    assert trained.history.find(stage="homonav")[0].info.status == "KILLED"
    assert fingerprint(trained.project.champion) == champion
    wait_for(lambda: prefect.task_states(run).get("homonav") == "CANCELLED", 60, pause=1)
    assert "FAILED" not in prefect.task_states(run).values()

    prefect.start_now()
    wait_for(lambda: "Resuming from step" in schedule.output())
    stop(trained, schedule)


def test_a_worker_elsewhere_trains_and_its_champion_comes_back(trained, tmp_path):
    trained.share(tmp_path)
    trained.set("retraining.commit", True)
    trained.set("retraining.side_by_side", 2)
    trained.commit()
    trained.call("git", "push")
    trained.call("git", "clone", tmp_path / "origin.git", tmp_path / "worker")
    trained.set("profiles.smoke.keypoints_stage2.steps", 6)
    trained.commit()
    trained.call("git", "push")
    worker = Workspace(tmp_path / "worker")
    worker.shadow_our_modules()
    api = f"http://127.0.0.1:{(port := free_port())}/api"
    trained.variables |= {"PREFECT_API_URL": api}
    worker.variables |= {"PREFECT_API_URL": api, "PREFECT_HOME": str(tmp_path / "home")}
    try:
        worker.start(
            "prefect", "server", "start", "--host=127.0.0.1", f"--port={port}", logs=tmp_path
        )
        wait_for(lambda: answers(api))
        options = ["--cron", "0 0 29 2 *", "--work-pool", "gpu"]
        prefect = Prefect(schedule := trained.start("planemark", "schedule", *options))
        first, *later = (prefect.start_now(days_late) for days_late in (3, 2, 1))
        process = worker.start("prefect", "worker", "start", "--pool", "gpu")
        assert prefect.wait_for_ending(first) == "COMPLETED", process.output()
        assert [prefect.ending(run) for run in later] == ["CANCELLED"] * 2
        stop(trained, schedule)
        assert prefect.post("deployments/filter")[0]["paused"]
        assert not prefect.runs("SCHEDULED")
    finally:
        worker.end_processes()
    assert "homonav: cached" in process.output()
    assert "bundle: ran" in process.output()

    trained.call("git", "pull")
    trained.dvc("pull")
    assert fingerprint(trained.project.champion) == fingerprint(worker.project.bundle)
    assert trained.serves()
