"""Bundles as versions in MLflow's registry, each tied by content to the runs that made it."""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import requires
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
from tasks.origin import COMMIT, DIFF, EXPERIMENT, UNCOMMITTED, in_words

CHAMPION = "champion"
BUNDLE_PATH = "models/bundle"
UNJUDGED = "not judged yet"
UNJUDGED_LINE = "- Not judged yet: `planemark run` does that."


class Registry:
    def __init__(self, history: History) -> None:
        self.history, self.client, self.name = history, history.client, history.name

    def version_of(self, bundle: Path) -> ModelVersion | None:
        query = f"name = '{self.name}' and tags.bundle = '{fingerprint(bundle)}'"
        return next(iter(self.client.search_model_versions(query)), None)

    def register(self, bundle: Path, record: Record) -> ModelVersion:
        """The bundle's version, made in `record` if it has none."""
        with FileLock(self.history.project.scratch / "registry.lock"):
            return self.version_of(bundle) or self._create(bundle, record)

    def add_evaluation(self, version: ModelVersion) -> None:
        """The first one alone. It and the pair model's run may come after the version."""
        if "run.evaluate" not in version.tags:
            runs = self._lineage(f"in.{BUNDLE_PATH}", version.tags["bundle"])
            later = {stage: runs[stage] for stage in ("pairs", "evaluate") if stage in runs}
            for stage, run in later.items():
                self.tag(version, f"run.{stage}", run.info.run_id)
            self._describe(version, *map(self._line, later.values()))

    def add_decision(self, version: ModelVersion, decision: str, record: Record) -> None:
        """The tag `decision` has the latest. Numbered tags and the description have them all."""
        tags = self.get(str(version.version)).tags
        count = sum(key.startswith("decision.") for key in tags)
        if not count and tags.get("decision", UNJUDGED) != UNJUDGED:  # 0.1.0 kept only the latest.
            self.tag(version, f"decision.{(count := 1)}", tags["decision"])
        if "run.promotion" not in tags:
            self.tag(version, "run.promotion", record.id)
        when = time.strftime("%Y-%m-%d %H:%M %Z")
        self.tag(version, f"decision.{count + 1}", f"{when}, run {record.id}: {decision}")
        self.tag(version, "decision", decision)
        line = f"- [Decision {count + 1}]({self.history.link(record.id)}), {when}"
        self._describe(version, f"{line}: {as_markdown(decision)}.", is_judged=True)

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
                # Not as installed: a library may be here under another name, as onnxruntime-gpu.
                pip_requirements=[need for need in requires("planemark") or [] if ";" not in need],
            )
            record.attach(Path(folder, "model"), "model")
        if not self.client.search_registered_models(f"name = '{self.name}'"):
            self.client.create_registered_model(self.name)
        source = f"{self.client.get_run(record.id).info.artifact_uri}/model"
        tags = {"bundle": fingerprint(bundle), "decision": UNJUDGED}
        runs = self._lineage(f"out.{BUNDLE_PATH}", tags["bundle"])
        tags |= {f"run.{stage}": run.info.run_id for stage, run in runs.items()}
        origin = runs["bundle"].data.tags if runs else {}
        tags |= {k: origin[k] for k in (COMMIT, UNCOMMITTED, EXPERIMENT, "profile") if k in origin}
        description = f"{self._description(runs)}\n{UNJUDGED_LINE}"
        version = self.client.create_model_version(
            self.name, source, record.id, tags, description=description
        )
        say(f"Registered {self.name} version {version.version}.")
        return version

    def _lineage(self, key: str, content: str) -> dict[str, Run]:
        """By fingerprints, not by time, since a stage that came from DVC's cache logs nothing."""
        runs: dict[str, Run] = {}
        wanted = [(key, content)]
        for key, content in wanted:  # The list grows as each run names its inputs.
            found = self.history.find(**{key: content})
            run = next((r for r in found if r.info.status in ("FINISHED", "RUNNING")), None)
            if run and run.data.tags["stage"] not in runs:
                runs[run.data.tags["stage"]] = run
                inputs = {k: v for k, v in run.data.tags.items() if k.startswith("in.")}
                wanted += [(f"out.{k.removeprefix('in.')}", v) for k, v in inputs.items()]
        return runs

    def _description(self, runs: dict[str, Run]) -> str:
        if not runs:
            return "Trained elsewhere: this history has none of its runs.\n"
        tags, page = runs["bundle"].data.tags, self.history.link(runs["bundle"].info.run_id)
        exact = "params.yaml" + f" and {DIFF}" * (COMMIT in tags and tags[UNCOMMITTED] == "True")
        opening = (
            f"Trained at the profile {as_markdown(tags['profile'])}, from "
            f"{as_markdown(in_words(tags))}. Its run has the exact [{exact}]({page}/artifacts)."
        )
        in_order = sorted(runs.values(), key=lambda run: run.info.start_time)
        return "\n".join([opening, "", *map(self._line, in_order)])

    def _line(self, run: Run) -> str:
        tags, page = run.data.tags, self.history.link(run.info.run_id)
        return f"- [{tags['stage']}]({page}): {as_markdown(in_words(tags))}"

    def _describe(self, version: ModelVersion, *lines: str, is_judged: bool = False) -> None:
        """Lines are only added, so that what a user has written stays."""
        before = self.get(str(version.version)).description or ""
        waiting = [UNJUDGED_LINE] * (UNJUDGED_LINE in before and not is_judged)
        kept = before.replace(f"\n{UNJUDGED_LINE}", "")
        after = "\n".join([kept, *lines, *waiting])
        self.client.update_model_version(self.name, version.version, after)


def as_markdown(text: str) -> str:
    """A name that a user chose stays text."""
    return re.sub(r"[\\`*_\[\]()<>|&~!]", lambda match: f"&#{ord(match[0])};", text)
