"""Bundles as versions in MLflow's registry, each tied by content to the runs that made it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version as installed_version
from pathlib import Path

import mlflow
from filelock import FileLock
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from pipeline_core.console import say
from pipeline_core.errors import ProjectError
from pipeline_core.files import fingerprint
from tasks.code_links import SOURCE
from tasks.history import History, Record

CHAMPION = "champion"
BUNDLE_PATH = "models/bundle"
SERVING_NEEDS = ("faiss-cpu", "numpy", "onnxruntime", "opencv-python-headless", "pillow")


class Registry:
    def __init__(self, history: History) -> None:
        self.history, self.client, self.name = history, history.client, history.name

    def version_of(self, bundle: Path) -> ModelVersion | None:
        query = f"name = '{self.name}' and tags.bundle = '{fingerprint(bundle)}'"
        return next(iter(self.client.search_model_versions(query)), None)

    def register(self, bundle: Path, record: Record) -> ModelVersion:
        """The bundle's version, made in `record` if it has none, with its lineage up to date."""
        with FileLock(self.history.project.scratch / "registry.lock"):
            version = self.version_of(bundle) or self._create(bundle, record)
        runs = self._lineage(version.tags["bundle"])
        for stage, run in runs.items():
            self.tag(version, f"run.{stage}", run.info.run_id)
        self.client.update_model_version(self.name, version.version, self._description(runs))
        return version

    def tag(self, version: ModelVersion, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, version.version, key, value[:4000])

    def get(self, version: str) -> ModelVersion:
        """By number, or by an alias such as "champion"."""
        try:
            if version.isdecimal():
                return self.client.get_model_version(self.name, version)
            return self.client.get_model_version_by_alias(self.name, version.removeprefix("@"))
        except MlflowException as error:
            known = self.client.search_model_versions(f"name = '{self.name}'")
            numbers = ", ".join(map(str, sorted(int(v.version) for v in known))) or "none yet"
            raise ProjectError(
                f"The model {self.name} has no version {version}. Its versions: {numbers}."
            ) from error

    @contextmanager
    def downloaded(self, version: ModelVersion) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            yield next(
                Path(
                    self.client.download_artifacts(str(version.run_id), "model/data", folder)
                ).iterdir()
            )

    def _create(self, bundle: Path, record: Record) -> ModelVersion:
        with tempfile.TemporaryDirectory() as folder:
            mlflow.pyfunc.save_model(
                f"{folder}/model",
                loader_module="tasks.served",
                data_path=str(bundle),
                # The code goes with the model, since no package index holds it.
                code_paths=[str(SOURCE / "pipeline_core"), str(SOURCE / "tasks")],
                pip_requirements=[f"{name}=={installed_version(name)}" for name in SERVING_NEEDS],
            )
            record.attach(Path(folder, "model"), "model")
        if not self.client.search_registered_models(f"name = '{self.name}'"):
            self.client.create_registered_model(self.name)
        source = f"{self.client.get_run(record.id).info.artifact_uri}/model"
        tags = {"bundle": fingerprint(bundle)}
        version = self.client.create_model_version(self.name, source, record.id, tags)
        say(f"Registered {self.name} version {version.version}.")
        return version

    def _lineage(self, bundle: str) -> dict[str, Run]:
        """By fingerprints, not by time, since a stage that came from DVC's cache logs nothing."""
        runs: dict[str, Run] = {}
        wanted = [(f"in.{BUNDLE_PATH}", bundle), (f"out.{BUNDLE_PATH}", bundle)]
        for key, content in wanted:  # The list grows as each run names its inputs.
            found = self.history.find(**{key: content})
            run = next((r for r in found if r.info.status in ("FINISHED", "RUNNING")), None)
            if run and run.data.tags["stage"] not in runs:
                runs[run.data.tags["stage"]] = run
                inputs = {k: v for k, v in run.data.tags.items() if k.startswith("in.")}
                wanted += [(f"out.{k.removeprefix('in.')}", v) for k, v in inputs.items()]
        return runs

    def _description(self, runs: dict[str, Run]) -> str:
        lines = []
        for stage, run in sorted(runs.items(), key=lambda item: item[1].info.start_time):
            tags = run.data.tags
            link = f"#/experiments/{self.history.experiment_id}/runs/{run.info.run_id}"
            commit = tags["mlflow.source.git.commit"][:8]
            lines.append(f"- [{stage}]({link}): commit `{commit}`, inputs `{tags['inputs']}`")
        return "\n".join(
            ["Made by these runs, which hold the params and fingerprints:", "", *lines]
        )
