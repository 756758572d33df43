"""Other folders, clones, servers and processes."""

import sys
import urllib.request
from pathlib import Path

import pytest
from support import (
    STAGES,
    TILTED,
    Workspace,
    answers,
    corner_error,
    free_port,
    save_visit,
    stages_run,
    wait_for,
)

from pipeline_core.evaluate.methods import FirstTry
from pipeline_core.files import fingerprint

pytestmark = pytest.mark.ops


def test_a_second_clone_aligns_after_a_pull_and_trains_nothing(trained, tmp_path):
    trained.share(tmp_path)
    trained.call("git", "clone", tmp_path / "origin.git", tmp_path / "clone")
    clone = Workspace(tmp_path / "clone")
    clone.dvc("pull")
    assert fingerprint(clone.project.champion) == fingerprint(trained.project.champion)
    assert clone.serves()
    assert stages_run(clone.dvc("repro")) == []
    assert not (clone.root / "mlflow.db").exists()


def test_a_moved_project_keeps_its_history_and_champion(trained, tmp_path):
    trained.history.close_dead_runs()
    moved = Workspace(trained.root.rename(tmp_path / "new name"))
    assert moved.serves()
    assert moved.serves("--model", "1")
    history = moved.history
    run = history.find(stage="homonav")[0]
    assert run.info.artifact_uri.startswith(moved.root.as_uri())
    assert "views.png" in [file.path for file in history.client.list_artifacts(run.info.run_id)]
    assert "up to date" in moved.dvc("status").stdout


def test_an_experiment_in_a_temporary_copy_joins_the_history_with_its_lineage(trained):
    trained.commit()
    trained.dvc("exp", "run", "--temp", "--name", "wider", "-S", "homonav.encoder.made_up=50")
    history, (first, second) = trained.history, (trained.registry.get(n).tags for n in "12")
    assert [s for s in STAGES if first[f"run.{s}"] != second[f"run.{s}"]] == [
        "homonav",
        *STAGES[-2:],
    ]
    group = history.client.get_run(second["run.bundle"]).data.tags["mlflow.parentRunId"]
    assert history.client.get_run(group).info.run_name.endswith("dvc exp wider")
    assert "with uncommitted changes, as the experiment wider" in (
        trained.registry.get("2").description
    )
    for name in ("params.yaml", "uncommitted.diff"):
        kept = history.client.download_artifacts(second["run.bundle"], name)
        assert "made_up: 50" in Path(kept).read_text()


def test_a_teams_server_gets_the_runs_and_the_model(trained, tmp_path):
    port, runs_before = free_port(), len(trained.history.find())
    store = [
        f"--backend-store-uri=sqlite:///{tmp_path}/team.db",
        f"--artifacts-destination={tmp_path}/team",
    ]
    trained.variables["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    trained.start(sys.executable, "-m", "mlflow", "server", *store, f"--port={port}", "--workers=1")
    wait_for(lambda: answers(f"http://127.0.0.1:{port}"))
    trained.variables["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
    assert (
        "Registered project version 1"
        in trained.dvc("repro", "--force", "--single-item", "bundle").stderr
    )
    trained.planemark("promote", "1")
    assert trained.serves("--model", "@champion")
    assert len(trained.history.find()) == runs_before


def test_ui_serves_the_projects_history(trained):
    port = free_port()
    trained.start("planemark", "ui", "--port", port)
    wait_for(lambda: answers(f"http://127.0.0.1:{port}"))
    with urllib.request.urlopen(
        f"http://127.0.0.1:{port}/api/2.0/mlflow/registered-models/search"
    ) as reply:
        assert b"champion" in reply.read()


def test_two_processes_train_a_model_that_aligns(trained, tmp_path):
    trained.set("processes", 2)
    assert stages_run(trained.dvc("repro", "bundle")) == [*STAGES[2:5], "bundle"]
    (found,) = FirstTry.load(trained.project.bundle).align(save_visit(tmp_path / "visit.png"))
    assert corner_error(found.corners, TILTED) < 1
    assert fingerprint(trained.project.bundle) != fingerprint(trained.project.champion)
    assert len(trained.history.find(stage="homonav")) == 2


def test_rays_shards_equal_the_local_ones(trained):
    local = fingerprint(trained.project.shards)
    trained.set("compute.ray_address", "local")
    done = trained.dvc("repro", "--force", "--single-item", "synthesize")
    assert "Started a local Ray instance" in done.stderr
    assert fingerprint(trained.project.shards) == local
    wait_for(lambda: not trained.processes(), seconds=30)


SCALED_TO_ZERO = """
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
from pipeline_core.workers import _private_ray, map_on_workers

with _private_ray(True):
    import ray.cluster_utils

    head = {"num_cpus": 0, "include_dashboard": False}
    cluster = ray.cluster_utils.Cluster(True, head_node_args=head)

    def jobs():
        yield from (-1, -2)
        cluster.add_node(wait=False, num_cpus=1)
        yield -3

    compute = load_params(Project.here().params).compute
    there = compute.model_copy(update={"ray_address": cluster.address})
    print(list(map_on_workers(abs, jobs(), there)))
"""


def test_a_ray_cluster_with_no_worker_yet_is_waited_for(empty):
    try:
        assert "[1, 2, 3]" in empty.call(sys.executable, "-c", SCALED_TO_ZERO).stdout
    finally:
        empty.end_processes()
