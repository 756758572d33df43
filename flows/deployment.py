"""The retraining flow as a Prefect deployment."""

import signal
from collections.abc import Callable
from contextlib import chdir
from typing import Any

from prefect import get_client, serve
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from flows.retrain import retrain
from pipeline_core.store.project import Project

# Prefect imports from its working folder first, and the project's own may hold a tasks.py.
WORKING_FOLDER = ".dvc"


def deploy(
    project: Project,
    name: str,
    cron: str,
    timezone: str,
    work_pool: str | None,
    announce: Callable[[], None],
) -> None:
    """Blocks until interrupted."""
    where: dict[str, Any] = {"parameters": {"folder": str(project.root)}}
    if work_pool:
        _ensure_pool(work_pool)
        where = {"job_variables": {"working_dir": WORKING_FOLDER}, "parameters": {"folder": ".."}}
    deployment: Any = retrain.to_deployment(
        name,
        schedule=Cron(cron, timezone=timezone),
        paused=False,
        entrypoint_type=EntrypointType.MODULE_PATH,
        work_pool_name=work_pool,
        **where,
    )
    if not work_pool:
        announce()
        with chdir(project.root / WORKING_FOLDER):
            serve(deployment, limit=1, print_starting_message=False)
        return
    applied = deployment.apply()
    try:
        announce()
        signal.pause()
    finally:
        with get_client(sync_client=True) as client:
            client.pause_deployment(applied)


def _ensure_pool(name: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(name)
        except ObjectNotFound:
            template = ProcessWorker.get_default_base_job_template()
            client.create_work_pool(
                WorkPoolCreate(
                    name=name, type="process", base_job_template=template, concurrency_limit=1
                )
            )
