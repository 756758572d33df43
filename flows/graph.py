"""The stages as DVC sees them, each run as `dvc repro` would run it."""

import os
import re
import signal
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from graphlib import TopologicalSorter

from dvc.exceptions import DvcException
from dvc.repo import Repo

from pipeline_core.console import say
from pipeline_core.errors import PlanemarkError, ProjectError, TrainingError
from pipeline_core.store.project import Project
from tasks.tools import DVC, environment

MESSAGE = re.compile(r"planemark: (.*)")
EXCEPTION = re.compile(r"(?m)^[\w.]+(?:Error|Exception): .*")


class StoppedError(ProjectError):
    """A stage was ended, or never begun, through no fault of its own."""


@contextmanager
def _repository(project: Project) -> Iterator[Repo]:
    try:
        with Repo(str(project.root)) as repo:
            yield repo
    except DvcException as error:
        raise ProjectError(
            f"DVC cannot open {project.root}: {error}. `dvc status` says more."
        ) from error


def read_graph(project: Project) -> dict[str, list[str]]:
    """Each stage with those that it waits for, in an order that can be run."""
    with _repository(project) as repo:
        graph = repo.index.graph
        needs = {
            stage.name: sorted(s.name for s in graph.successors(stage) if s.cmd)
            for stage in graph
            if stage.cmd
        }
    return {name: needs[name] for name in TopologicalSorter(needs).static_order()}


def has_remote(project: Project) -> bool:
    with _repository(project) as repo:
        return bool(repo.config["core"].get("remote"))


def stale_stages(project: Project) -> set[str] | None:
    """With the pointers whose folders have changed. None if DVC cannot tell just now."""
    with suppress(ProjectError), _repository(project) as repo:
        return set(repo.status())
    return None


class StageRunner:
    def __init__(
        self, project: Project, graph: dict[str, list[str]], variables: dict[str, str]
    ) -> None:
        self._project, self._graph, self._variables = project, graph, variables
        stale = stale_stages(project)
        # Asking DVC about each stage anew would take a second a stage.
        self._current = set() if stale is None else graph.keys() - stale
        self._untouched: set[str] = set()
        self._running: set[int] = set()
        self._stopped = False

    def run(self, stage: str) -> str:
        """Returns "ran", "cached" or "up to date"."""
        if self._stopped:
            raise StoppedError(stage)
        if stage in self._current and self._untouched.issuperset(self._graph[stage]):
            self._untouched.add(stage)
            return "up to date"
        with subprocess.Popen(
            [*DVC, "repro", "--single-item", stage],
            cwd=self._project.root,
            env=environment() | self._variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            self._running.add(process.pid)
            outcome, last_lines = "up to date", deque[str](maxlen=100)
            for line in filter(None, map(str.strip, process.stdout or [])):
                last_lines.append(line)
                if line.startswith(f"Running stage '{stage}'"):
                    outcome = "ran"
                    say(f"{stage}: running")
                elif line.startswith(f"Stage '{stage}' is cached"):
                    outcome = "cached"
                elif outcome == "ran" and not _is_dvc_chatter(line):
                    say(f"{stage}: {line}")
        self._running.discard(process.pid)
        if process.returncode:
            raise self._failure(stage, "\n".join(last_lines))
        return outcome

    def stop(self) -> None:
        """Cancelling a flow run does not reach its subprocesses."""
        self._stopped = True
        for group in list(self._running):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGTERM)

    def _failure(self, stage: str, output: str) -> PlanemarkError:
        if self._stopped:
            return StoppedError(stage)
        if "is busy" in output:
            return ProjectError(
                f"Another `dvc repro` is working on {stage}. Run again when it has ended."
            )
        # Libraries may print more on their way out, after the exception.
        ours, others = MESSAGE.findall(output), EXCEPTION.findall(output) or output.splitlines()
        cause = ours[-1] if ours else f"{stage} failed: {others[-1] if others else ''}"
        # A stage exits with 2 for a user's mistake, which no retry mends.
        return ProjectError(cause) if output.endswith("exited with 2") else TrainingError(cause)


def _is_dvc_chatter(line: str) -> bool:
    openings = (
        "> planemark",
        "planemark: ",
        "ERROR: failed to",
        "Updating lock",
        "Generating lock",
    )
    return line.startswith(
        (*openings, "To track", "git add", "To enable", "dvc config", "Use `dvc push`")
    )
