"""Kills, edits and a full disk lose no model and cache nothing false."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import time

import pytest
from support import REPOSITORY, STAGES, stages_run, wait_for

from pipeline_core.files import fingerprint

pytestmark = pytest.mark.ops


def assert_cache_is_sound(workspace):
    files = [p for p in (workspace.root / ".dvc/cache/files/md5").glob("*/*") if p.suffix != ".tmp"]
    assert files
    for path in files:
        assert hashlib.md5(path.read_bytes()).hexdigest() == path.parent.name + path.stem


def statuses(workspace, stage):
    return [run.info.status for run in workspace.history.find(stage=stage)]


def wait_until_logging(workspace, stage):
    """MLflow's client is too slow to ask as often as the shortest stages need."""
    running = "SELECT 1 FROM runs WHERE status = 'RUNNING' AND name LIKE ?"
    with contextlib.closing(sqlite3.connect(workspace.project.database, timeout=30)) as database:
        wait_for(lambda: database.execute(running, [f"% {stage}"]).fetchall(), pause=0.03)


def test_kill_in_each_stage_then_the_same_model_as_an_unbroken_run(trained):
    """Also two runs with one seed: every stage is run again, and must give what it gave."""
    champion, metrics = fingerprint(trained.project.champion), trained.metrics
    version = trained.registry.get("1")
    trained.set("compute.checkpoint_seconds", 0.01)
    for stage in STAGES:
        rerun = ["repro", "--force", "--single-item", stage]
        process = trained.start("dvc", *rerun)
        if stage == "homonav":
            trained.wait_for_checkpoint(stage)
        else:
            wait_until_logging(trained, stage)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        wait_for(lambda: not trained.processes())
        assert fingerprint(trained.project.champion) == champion
        done = trained.dvc(*rerun)
        assert statuses(trained, stage)[:2] == ["FINISHED", "KILLED"]
        assert stage != "homonav" or "Resuming from step" in done.stderr
    assert fingerprint(trained.project.bundle) == champion
    assert trained.metrics == metrics
    again = trained.registry.get("1")
    assert (again.tags, again.description) == (version.tags, version.description)
    assert "RUNNING" not in [run.info.status for run in trained.history.find()]
    assert_cache_is_sound(trained)


def test_a_stage_killed_alone_leaves_no_worker_and_no_running_run(trained):
    client = trained.history.client
    trained.set("profiles.smoke.synthesize.backgrounds", 100_000)
    process = trained.start("dvc", "repro", "--single-item", "synthesize")
    wait_for(lambda: list(trained.root.glob("data/.shards.partial/*/*.parquet")))
    run = trained.history.find(stage="synthesize")[0].info.run_id
    trained.stage_process("synthesize").kill()
    assert process.wait() != 0
    wait_for(lambda: not trained.processes(), seconds=30)
    assert client.get_run(run).info.status == "KILLED"
    assert not list(trained.project.shards.glob("*/*"))


def test_killing_dvc_alone_ends_its_stage(trained):
    process = trained.start("dvc", "repro", "--force", "--single-item", "homonav")
    trained.wait_for_checkpoint("homonav")
    process.kill()
    process.wait()
    wait_for(lambda: not trained.processes(), seconds=20)
    assert statuses(trained, "homonav")[0] == "KILLED"
    assert not (trained.project.models / "homonav").exists()


def test_a_flow_killed_outright_leaves_no_server_and_no_running_run(trained):
    trained.set("profiles.smoke.homonav.steps", 100_000)
    client, process = trained.history.client, trained.start("planemark", "run")
    wait_until_logging(trained, "homonav")
    assert any("uvicorn" in one.cmdline() for one in trained.processes())
    run = trained.history.find(stage="homonav")[0]
    process.kill()
    process.wait()
    wait_for(lambda: not trained.processes(), seconds=60)
    for own in (run.info.run_id, run.data.tags["mlflow.parentRunId"]):
        assert client.get_run(own).info.status == "KILLED"


def test_a_flow_that_fails_at_its_push_has_failed_in_mlflow(trained, tmp_path):
    trained.share(tmp_path)
    (hook := tmp_path / "origin.git/hooks/pre-receive").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    trained.set("retraining.commit", True)
    trained.set("retraining.retries", 0)
    trained.set("evaluate.worst_cases", 2)
    assert "evaluate: ran" in trained.planemark("run", status=1).stderr
    stage = trained.history.find(stage="evaluate")[0]
    flow = trained.history.client.get_run(stage.data.tags["mlflow.parentRunId"])
    assert (stage.info.status, flow.info.status) == ("FINISHED", "FAILED")
    assert "`git push` failed" in flow.data.tags["error"]


def test_a_param_edited_during_training_is_not_given_the_old_result(trained):
    lock = (trained.root / "dvc.lock").read_text()
    trained.set("profiles.smoke.homonav.steps", 150)
    process = trained.start("dvc", "repro")
    trained.wait_for_checkpoint("homonav")
    trained.set("profiles.smoke.homonav.steps", 5)
    assert process.wait() != 0
    assert "profiles.smoke.homonav changed while homonav ran" in process.output()
    assert (trained.root / "dvc.lock").read_text() == lock
    assert statuses(trained, "homonav")[0] == "FAILED"
    done = trained.dvc("repro", "homonav")
    assert stages_run(done) == ["homonav"]
    assert "Resuming" not in done.stderr


def test_a_target_edited_during_rendering_is_not_given_the_old_result(trained):
    for number in range(30):
        shutil.copy(REPOSITORY / "targets/cat.jpg", trained.project.targets / f"cat-{number}.jpg")
    process = trained.start("dvc", "repro", "render")
    wait_until_logging(trained, "render")
    (trained.project.targets / "astronaut.yaml").write_text("box: [0, 0, 200, 200]")
    assert process.wait() != 0
    assert "targets changed while render ran" in process.output()
    assert "render" in json.loads(trained.dvc("status", "--json").stdout)


def test_a_second_run_waits_and_a_killed_stage_is_retried(trained):
    trained.set("profiles.smoke.homonav.steps", 81)
    first = trained.start("planemark", "run")
    trained.wait_for_checkpoint("homonav")
    trained.stage_process("homonav").suspend()
    second = trained.start("planemark", "run")
    wait_for(lambda: "Another run is working on this project" in second.output())
    assert "is busy" in trained.dvc("repro", "--single-item", "homonav", status=255).stderr
    trained.stage_process("homonav").kill()
    assert (first.wait(), second.wait()) == (0, 0), first.output() + second.output()
    assert "Resuming from step" in first.output()
    assert "homonav: up to date" in second.output()
    assert statuses(trained, "homonav")[:2] == ["FINISHED", "KILLED"]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "--types", "tmpfs", "--options", "size=100m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_loses_nothing_and_the_next_run_resumes(trained, small_disk):
    project = trained.copied_to(small_disk / "project")
    champion, ballast = fingerprint(project.project.champion), small_disk / "ballast"
    rerun = ["repro", "--force", "--single-item", "homonav"]
    process = project.start("dvc", *rerun, logs=trained.root.parent)
    project.wait_for_checkpoint("homonav")
    with ballast.open("wb", buffering=0) as stream:
        while process.poll() is None:
            with contextlib.suppress(OSError):
                stream.write(bytes(2**20))
            time.sleep(0.005)
    assert process.returncode != 0
    assert "Traceback" not in process.output()
    assert project.planemark("promote", "1", status=None).returncode != 0
    assert fingerprint(project.project.champion) == champion

    ballast.unlink()
    assert "Resuming from step" in project.dvc(*rerun).stderr
    assert "up to date" in project.dvc("status").stdout
    assert statuses(project, "homonav")[1] in ("FAILED", "KILLED")
    assert_cache_is_sound(project)
    assert project.serves()
