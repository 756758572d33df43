"""The retraining flow: pull, harvest, run the stale stages, promote if no worse, push."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
from prefect import Task, flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from flows import sharing
from flows.graph import StageRunner, has_remote, read_graph
from flows.locking import one_run_at_a_time
from pipeline_core.console import say
from pipeline_core.errors import PlanemarkError, TrainingError
from pipeline_core.evaluate.gate import Decision
from pipeline_core.store.params import Params, load_params
from pipeline_core.store.project import Project
from tasks.code_links import link_code
from tasks.environment import prepare_for_training
from tasks.harvest import harvest_dropped
from tasks.history import FLOW_RUN, History
from tasks.lifetime import FLOW_PID
from tasks.promotion import promote_if_no_worse
from tasks.upgrade import upgrade_project

# A stage keeps the threads that it starts with, so sharing few cores would slow the longest one.
CORES_PER_STAGE = 4


@flow(name="retrain", flow_run_name=lambda: time.strftime("%Y-%m-%d %H:%M"))
def retrain(folder: str = ".") -> str:
    """Returns the promotion's outcome. `folder` is the project's, on the machine that runs this."""
    prepare_for_training()
    project = Project(Path(folder).resolve())
    with one_run_at_a_time(project), _as_one_pipeline_run():
        link_code(project)  # They may lead to another environment's Planemark.
        params = load_params(project.params)
        if params.retraining.commit:
            _step("update", sharing.update_checkout, params)(project)
            params = load_params(project.params)
        if changed := upgrade_project(project):
            say(f"Brought {', '.join(changed)} up to date with this release.")
        graph = read_graph(project)
        if is_shared := has_remote(project):
            _step("pull", sharing.pull, params)(project)
        _step("harvest", harvest_dropped, params)(project)
        stages = _run_stages(project, params, graph)
        decision = _step("promote", promote_if_no_worse, params)(project, params)
        outcome = f"{'Promoted' if decision.promote else 'Not promoted'}: {decision.reason}."
        get_run_logger().info(outcome)
        say(outcome)
        create_markdown_artifact(_summary(stages, outcome, decision), "summary")
        if is_shared:
            _step("push", sharing.push, params)(project)
        if params.retraining.commit:
            _step("commit", sharing.commit_and_push, params)(project, f"Retrain\n\n{outcome}")
    return outcome


@contextmanager
def _as_one_pipeline_run() -> Iterator[None]:
    with mock.patch.dict(os.environ, {FLOW_RUN: str(flow_run.id), FLOW_PID: str(os.getpid())}):
        yield


def _step(name: str, function: Callable[..., Any], params: Params) -> Task[..., Any]:
    def may_pass(_task: Any, _run: Any, state: Any) -> bool:
        error = state.result(raise_on_failure=False)
        retry = isinstance(error, TrainingError) or not isinstance(error, PlanemarkError)
        if retry:
            say(f"{name}: {error} Trying again.")
        return retry

    return task(
        name=name,
        task_run_name=name,
        retries=params.retraining.retries,
        retry_delay_seconds=params.retraining.retry_seconds,
        retry_condition_fn=may_pass,
        cache_policy=NO_CACHE,
    )(function)


def _run_stages(
    project: Project, params: Params, graph: dict[str, list[str]]
) -> dict[str, tuple[str, float]]:
    """Each stage's outcome and seconds."""
    cores = cv2.getNumberOfCPUs()
    lanes = params.retraining.side_by_side or min(2, max(1, cores // CORES_PER_STAGE))
    threads = {"OMP_NUM_THREADS": str(max(1, cores // lanes))} if lanes > 1 else {}
    runner = StageRunner(project, threads)

    def run_stage(name: str) -> tuple[str, float]:
        started = time.monotonic()
        outcome = runner.run(name, get_run_logger().info)
        seconds = time.monotonic() - started
        say(f"{name}: {outcome} ({seconds:.1f} s)")
        return outcome, seconds

    futures: dict[str, PrefectFuture[Any]] = {}
    with ThreadPoolTaskRunner[Any](max_workers=lanes) as pool:
        try:
            for name, needs in graph.items():
                before = [futures[need] for need in needs]
                futures[name] = pool.submit(_step(name, run_stage, params), {"name": name}, before)
            return {name: future.result() for name, future in futures.items()}
        except BaseException:
            runner.stop()
            History(project, params.name)  # Opening it closes the run of a stage that was killed.
            raise


def _summary(stages: dict[str, tuple[str, float]], outcome: str, decision: Decision) -> str:
    lines = [f"**{_plain(outcome)}**", "", "| Stage | Outcome | Seconds |", "| --- | --- | --- |"]
    lines += [f"| {name} | {state} | {seconds:.0f} |" for name, (state, seconds) in stages.items()]
    if decision.comparisons:
        lines += ["", "| Test | Target | Champion | Candidate | |", "| --- " * 5 + "|"]
        lines += [
            f"| {c.test} | {_plain(c.target)} | {c.champion:.2f} | {c.candidate:.2f} "
            f"| {'worse' if c.is_worse else ''} |"
            for c in decision.comparisons
        ]
    return "\n".join(lines)


def _plain(text: str) -> str:
    """Target names stay text in Markdown."""
    return re.sub(r"[\\`*_\[\]()<>|&~!]", lambda match: f"&#{ord(match[0])};", text)
