"""A project's MLflow store, and runs that always end with a true status."""

import logging
import os
import re
import socket
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import mlflow
import psutil
from filelock import FileLock
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException

from pipeline_core.errors import PlanemarkError, TrainingError
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import encode
from pipeline_core.media.typed_files import flattened
from pipeline_core.store.project import Project
from tasks.database import database_uri, follow_move, migrate
from tasks.lifetime import FLOW_PID, dvc_process, identity, is_alive
from tasks.origin import DIFF, EXPERIMENT, Origin

FLOW_RUN = "PLANEMARK_FLOW_RUN"
SOURCE_NAME = "mlflow.source.name"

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
            # In no folder: MLflow's Compare lists only the files at the top.
            self.client.log_artifact(self.id, str(path))
        # Once more under a key, which lets MLflow's charts lay several runs' pictures side by side.
        self.client.log_image(self.id, pixels, key=name, step=0, synchronous=True)

    def attach(self, folder: Path, name: str | None = None) -> None:
        self.client.log_artifacts(self.id, str(folder), name)


class History:
    @_in_one_message()
    def __init__(self, project: Project, name: str) -> None:
        """`name` is that of the experiment and of the registered model."""
        self.project, self.name = project, name
        # A queued DVC experiment runs in a temporary copy, yet belongs to the project's history.
        self._home = Project(Path(os.environ.get("DVC_ROOT", project.root)).resolve())
        database = self._home.database
        self.server = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self.server or database_uri(database)
        self.artifacts = None if self.server else (self._home.root / "mlruns").as_uri()
        # Two processes that create the database at once both fail.
        with FileLock(self._home.scratch / "history.lock"):
            if not self.server:
                migrate(self._home)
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
                    follow_move(database, experiment.artifact_location, self.artifacts)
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

    def link(self, run_id: str) -> str:
        """The run's page, from any other of MLflow's."""
        return f"#/experiments/{self.experiment_id}/runs/{run_id}"

    @contextmanager
    def run(self, stage: str, tags: Mapping[str, str]) -> Iterator[Record]:
        """A run inside the one that stands for this `dvc repro` or flow run."""
        with _in_one_message():
            origin = Origin.of(self.project)
            group = self._group(origin)
            own = {"stage": stage, SOURCE_NAME: f"tasks/{stage}.py", **tags}
            own |= {"mlflow.parentRunId": group.info.run_id} | _where(origin, psutil.Process())
            # The number first, since charts and tables cut a name short.
            title = f"#{group.data.tags['number']} {stage} {origin.experiment}".strip()
            run = self.client.create_run(self.experiment_id, None, own, title).info.run_id
            error: BaseException | None = None
            try:
                self.client.log_artifact(run, str(self.project.params))
                if origin.changes:
                    self.client.log_text(run, origin.changes, DIFF)
                yield Record(self.client, run)
            except BaseException as raised:
                error = raised
                raise
            finally:
                # On a full disk the first error is the one to show. `close_dead_runs` ends the run.
                with suppress(MlflowException) if error else nullcontext():
                    self._end(run, error)
                    self._settle(group.info.run_id)

    def end_flow_run(self, error: BaseException | None) -> None:
        """A flow run that neither did anything nor failed leaves no run."""
        with _in_one_message():
            if error or self.find(pipeline_run=os.environ[FLOW_RUN]):
                self._end(self._group(Origin.of(self.project)).info.run_id, error)

    def _end(self, run: str, error: BaseException | None) -> None:
        if isinstance(error, Exception):
            with suppress(MlflowException):
                self.client.set_tag(run, "error", str(error)[:4000])
        status = "FAILED" if isinstance(error, Exception) else "KILLED" if error else "FINISHED"
        self.client.set_terminated(run, status)

    def _group(self, origin: Origin) -> Run:
        flow_pid = os.environ.get(FLOW_PID)
        starter = psutil.Process(int(flow_pid)) if flow_pid else dvc_process() or psutil.Process()
        flow_run = os.environ.get(FLOW_RUN)
        key = flow_run or f"{socket.gethostname()}/{starter.pid}/{starter.create_time():.0f}"
        with FileLock(self._home.scratch / "history.lock"):
            if known := self.find(pipeline_run=key):
                self.client.update_run(known[0].info.run_id, "RUNNING")
                return known[0]
            how = "flow" if flow_run else "dvc repro" if dvc_process() else "command"
            last = self.client.search_runs(
                [self.experiment_id], "tags.number != ''", ViewType.ALL, 1
            )
            number = int(last[0].data.tags["number"]) + 1 if last else 1
            tags = {"pipeline_run": key, "number": str(number)} | _where(origin, starter)
            tags[SOURCE_NAME] = "flows/retrain.py" if flow_run else "dvc.yaml"
            title = f"#{number} " + (f"dvc exp {tags[EXPERIMENT]}" if origin.experiment else how)
            return self.client.create_run(self.experiment_id, None, tags, title)

    def _settle(self, group: str) -> None:
        """No process outlives `dvc repro`, so each stage leaves the group's status as it stands."""
        if FLOW_RUN in os.environ:
            self.close_dead_runs()  # A flow ends its own run, unless it has been killed.
            return
        latest = {
            run.data.tags["stage"]: run.info.status
            for run in reversed(self.find(**{"mlflow.parentRunId": group}))
        }
        worst = next(s for s in ("RUNNING", "KILLED", "FAILED", "FINISHED") if s in latest.values())
        if worst != "RUNNING":
            self.client.set_terminated(group, worst)


@contextmanager
def as_one_run(project: Project, name: str, flow_run: str) -> Iterator[None]:
    """The stages that the block starts share a parent run, which ends as the block does."""
    with mock.patch.dict(os.environ, {FLOW_RUN: flow_run, FLOW_PID: str(os.getpid())}):
        try:
            yield
        except BaseException as error:
            with suppress(PlanemarkError):  # The history may be what failed.
                History(project, name).end_flow_run(error)
            raise
        History(project, name).end_flow_run(None)


def close_dead_runs(name: str) -> None:
    History(Project.here(), name)  # Opening it does that.


def _where(origin: Origin, process: psutil.Process) -> dict[str, str]:
    return origin.tags | {
        "mlflow.source.type": "LOCAL",
        "mlflow.user": process.username(),
        "host": socket.gethostname(),
        "process": identity(process),
    }
