"""A project's MLflow store, and runs that always end with a true status."""

import logging
import os
import re
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow
import psutil
from filelock import FileLock
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from pipeline_core.errors import TrainingError
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import encode
from pipeline_core.media.typed_files import flattened
from pipeline_core.store.project import Project
from tasks.lifetime import FLOW_PID, dvc_process, identity, is_alive

# Every column in which MLflow keeps an absolute path.
PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}
FLOW_RUN = "PLANEMARK_FLOW_RUN"

# MLflow logs a traceback for each error that it also raises.
logging.getLogger("mlflow").setLevel(logging.CRITICAL)


@contextmanager
def _in_one_message() -> Iterator[None]:
    """A full disk or a server that is down is no fault of the code, and may pass."""
    try:
        yield
    except (MlflowException, sqlite3.Error) as error:
        cause = str(error).splitlines()[0]
        raise TrainingError(
            f"MLflow failed: {cause:.300}. Check the disk's space, and MLFLOW_TRACKING_URI if set."
        ) from error


@dataclass(frozen=True)
class Record:
    """One run, open for logging."""

    client: mlflow.MlflowClient
    id: str

    def log(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        now = int(time.time() * 1000)
        # A key may hold a target's name, and MLflow refuses most punctuation.
        batch = [
            Metric(re.sub(r"[^\w.-]", "_", key), value, now, step)
            for key, value in flattened(metrics).items()
        ]
        self.client.log_batch(self.id, metrics=batch)

    def set_params(self, params: Mapping[str, Any]) -> None:
        batch = [Param(key, str(value)) for key, value in flattened(params).items()]
        self.client.log_batch(self.id, params=batch)

    def tag(self, tags: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(*item) for item in tags.items()])

    def picture(self, name: str, pixels: Array) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, f"{name}.png")).write_bytes(encode(pixels))
            self.client.log_artifact(self.id, str(path), "pictures")
        # Once more under a key, which lets MLflow's charts lay several runs' pictures side by side.
        self.client.log_image(self.id, pixels, key=name, step=0, synchronous=True)

    def attach(self, folder: Path, name: str) -> None:
        self.client.log_artifacts(self.id, str(folder), name)


class History:
    @_in_one_message()
    def __init__(self, project: Project, name: str) -> None:
        """`name` is that of the experiment and of the registered model."""
        self.project, self.name = project, name
        # A queued DVC experiment runs in a temporary copy, yet belongs to the project's history.
        self._home = Project(Path(os.environ.get("DVC_ROOT", project.root)).resolve())
        database = self._home.root / "mlflow.db"
        self.server = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self.server or f"sqlite:///{database}"
        self.artifacts = None if self.server else (self._home.root / "mlruns").as_uri()
        # Two processes that create the database at once both fail.
        with FileLock(self._home.scratch / "history.lock"):
            self.client = mlflow.MlflowClient(self.uri, self.uri)
            experiment = self.client.get_experiment_by_name(name)
            if experiment is None:
                kind = {"mlflow.experimentKind": "custom_model_development"}
                self.experiment_id = self.client.create_experiment(name, self.artifacts, kind)
            else:
                self.experiment_id = experiment.experiment_id
                if experiment.lifecycle_stage == "deleted":
                    self.client.restore_experiment(self.experiment_id)
                if self.artifacts and experiment.artifact_location != self.artifacts:
                    _follow_move(database, experiment.artifact_location, self.artifacts)
        self.close_dead_runs()

    def find(self, **tags: str) -> list[Run]:
        """Newest first. The tags' values are ours, never a user's text."""
        conditions = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
        return list(self.client.search_runs([self.experiment_id], conditions))

    def close_dead_runs(self) -> None:
        """A process that was killed outright could not say so itself."""
        for run in self.client.search_runs([self.experiment_id], "attributes.status = 'RUNNING'"):
            tags = run.data.tags
            if tags.get("host") == socket.gethostname() and not is_alive(tags["process"]):
                self.client.set_terminated(run.info.run_id, "KILLED")

    @contextmanager
    def run(self, title: str, tags: Mapping[str, str]) -> Iterator[Record]:
        """A run inside the one that stands for this `dvc repro` or flow run."""
        with _in_one_message():
            yield from self._run(title, {**tags, **self._origin()})

    def _run(self, title: str, tags: dict[str, str]) -> Iterator[Record]:
        group = self._group(tags)
        title = f"{title} {time.strftime('%m-%d %H:%M')}"  # Or a chart's curves would share a name.
        run = self.client.create_run(
            self.experiment_id, tags=tags | {"mlflow.parentRunId": group}, run_name=title
        )
        status = "KILLED"
        try:
            yield Record(self.client, run.info.run_id)
            status = "FINISHED"
        except Exception as error:
            status = "FAILED"
            with suppress(MlflowException):
                self.client.set_tag(run.info.run_id, "error", str(error)[:4000])
            raise
        finally:
            # On a full disk the first error is the one to show. `close_dead_runs` ends the run.
            with suppress(MlflowException) if status != "FINISHED" else nullcontext():
                self.client.set_terminated(run.info.run_id, status)
                self._settle(group)

    def _group(self, tags: Mapping[str, str]) -> str:
        flow_pid = os.environ.get(FLOW_PID)
        starter = psutil.Process(int(flow_pid)) if flow_pid else dvc_process() or psutil.Process()
        flow_run = os.environ.get(FLOW_RUN)
        key = flow_run or f"{tags['host']}/{starter.pid}/{starter.create_time():.0f}"
        with FileLock(self._home.scratch / "history.lock"):
            if known := self.find(pipeline_run=key):
                self.client.update_run(known[0].info.run_id, "RUNNING")
                return str(known[0].info.run_id)
            how = "flow" if flow_run else "dvc repro" if dvc_process() else "command"
            if experiment := os.environ.get("DVC_EXP_NAME"):
                how = f"dvc exp {experiment}"
            own = self._origin() | {"pipeline_run": key, "process": identity(starter)}
            title = f"{time.strftime('%Y-%m-%d %H:%M')} {how}"
            return str(self.client.create_run(self.experiment_id, None, own, title).info.run_id)

    def _settle(self, group: str) -> None:
        """No process outlives `dvc repro`, so each stage leaves the group's status as it stands."""
        latest = {
            run.data.tags["stage"]: run.info.status
            for run in reversed(self.find(**{"mlflow.parentRunId": group}))
        }
        worst = next(s for s in ("RUNNING", "KILLED", "FAILED", "FINISHED") if s in latest.values())
        if worst != "RUNNING":
            self.client.set_terminated(group, worst)

    def _origin(self) -> dict[str, str]:
        def git(*arguments: str) -> str:
            command = ["git", "--no-optional-locks", *arguments]
            return subprocess.run(
                command, cwd=self._home.root, capture_output=True, text=True
            ).stdout

        commit = git("rev-parse", "--verify", "--quiet", "HEAD").strip()
        return {
            "mlflow.source.git.commit": commit or "none",
            "uncommitted_changes": str(bool(git("status", "--porcelain", "--", ".", ":!dvc.lock"))),
            "host": socket.gethostname(),
            "process": identity(psutil.Process()),
        }


def _follow_move(database: Path, old: str, new: str) -> None:
    """MLflow has no call for this, so the paths are rewritten in its tables."""
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        for table, columns in PATH_COLUMNS.items():
            for column in columns:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )
