"""The retraining flow: pull, harvest, run the stale stages, promote if no worse, push."""

import time
from collections.abc import Callable
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import cv2
from prefect import Task, flow, get_client, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled
from prefect.task_runners import ThreadPoolTaskRunner

from flows import idle, sharing
from flows.graph import StageRunner, StoppedError, has_remote, read_graph
from flows.locking import one_run_at_a_time
from flows.messages import relayed_to_prefect, summary
from flows.settings import say_if_smoke
from pipeline_core.console import say
from pipeline_core.errors import PlanemarkError, TrainingError
from pipeline_core.store.params import Params, load_params
from pipeline_core.store.project import Project
from tasks.code_links import link_code
from tasks.environment import prepare_for_training
from tasks.harvest import harvest_dropped
from tasks.history import History, as_one_run
from tasks.promotion import already_decided, promote_if_no_worse
from tasks.registry import Registry
from tasks.upgrade import upgrade_project

# A stage keeps the threads that it starts with, so sharing few cores would slow the longest one.
CORES_PER_STAGE = 4


@flow(name="retrain", flow_run_name=lambda: time.strftime("%Y-%m-%d %H:%M"))
def retrain(folder: str = ".") -> str:
    """Returns the promotion's outcome. `folder` is the project's, on the machine that runs this."""
    prepare_for_training()
    project = Project(Path(folder).resolve())
    # In the root, as the stages are, so that a relative MLFLOW_TRACKING_URI names one store.
    with chdir(project.root), relayed_to_prefect(), one_run_at_a_time(project):
        cancel_missed_runs()
        idle.forget_idle(project)
        link_code(project)  # They may lead to another environment's Planemark.
        with as_one_run(project, load_params(project.params).name, str(flow_run.id)):
            params, orders = _up_to_date(project), idle.orders(project)
            outcome = _retrain(project, params)
        # With `commit`, only the git remote knows whether there is work.
        if not params.retraining.commit and (
            reason := already_decided(project, Registry(History(project, params.name)))
        ):
            idle.remember_idle(project, orders, f"Not promoted: {reason}.")
    return outcome


def cancel_missed_runs() -> None:
    """This run does the work of all that fell due while no worker was there."""
    if not deployment.id:
        return
    with get_client(sync_client=True) as client:
        due = client.get_scheduled_flow_runs_for_deployments([deployment.id], datetime.now(UTC))
        for run in due:
            client.set_flow_run_state(run.id, Cancelled(message=f"Covered by {flow_run.name}."))
    if due:
        say(f"Skipped {len(due)} missed runs, which this one covers.")


def _up_to_date(project: Project) -> Params:
    if (params := load_params(project.params)).retraining.commit:
        _step("update", sharing.update_checkout, params)(project)
    if changed := upgrade_project(project):
        say(f"Brought {', '.join(changed)} up to date with this release.")
    return load_params(project.params)


def _retrain(project: Project, params: Params) -> str:
    say_if_smoke(params)
    graph = read_graph(project)
    if is_shared := has_remote(project):
        _step("pull", sharing.pull, params)(project)
    _step("harvest", harvest_dropped, params)(project)
    stages = _run_stages(project, params, graph)
    decision = _step("promote", promote_if_no_worse, params)(project, params)
    say(outcome := f"{'Promoted' if decision.promote else 'Not promoted'}: {decision.reason}.")
    create_markdown_artifact(summary(stages, outcome, decision), "summary")
    if is_shared:
        _step("push", sharing.push, params)(project)
    if params.retraining.commit:
        _step("commit", sharing.commit_and_push, params)(project, f"Retrain\n\n{outcome}")
    return outcome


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
    runner = StageRunner(project, graph, threads)

    def run_stage(name: str) -> Any:
        started = time.monotonic()
        try:
            outcome = runner.run(name)
        except StoppedError:
            return Cancelled(message="The run was stopped.")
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
            raise
