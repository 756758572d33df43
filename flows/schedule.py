"""Retraining on a cron schedule, served from here or handed to a work pool."""

from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone_name

from flows.server import prefect_server
from pipeline_core.console import say
from pipeline_core.errors import ProjectError
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
from tasks.lifetime import interrupt_on_terminate


def next_tick(cron: str, timezone: str) -> datetime:
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ProjectError(
            f"{timezone!r} is not a time zone. Give one like Europe/Paris."
        ) from error
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields")
        return next(CronSim(cron, datetime.now(zone)))
    except (CronSimError, StopIteration) as error:
        raise ProjectError(
            f'{cron!r} is not a cron line ({error}). For 02:00 every day, give "0 2 * * *".'
        ) from error


def serve_schedule(
    project: Project, cron: str, timezone: str | None, work_pool: str | None
) -> None:
    """Until interrupted. With a work pool, runs happen in the folder where its worker started."""
    timezone = timezone or get_localzone_name()
    next_tick(cron, timezone)
    name = load_params(project.params).name
    interrupt_on_terminate()
    with suppress(KeyboardInterrupt), prefect_server(project) as address:
        # Only now, since Prefect reads the server's address as it is imported.
        from flows.deployment import deploy

        def announce() -> None:
            tick = next_tick(cron, timezone)
            say(f"Prefect: {address}\nNext run: {tick:%Y-%m-%d %H:%M} {timezone}. Ctrl-C stops.")

        deploy(project, name, cron, timezone, work_pool, announce)
