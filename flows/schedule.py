"""Retraining on a cron schedule, served from here or handed to a work pool."""

import asyncio
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tzlocal import get_localzone_name

from flows.server import PrefectServer
from flows.settings import say_if_smoke
from pipeline_core.console import say
from pipeline_core.errors import ProjectError
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
from tasks.lifetime import interrupt_on_terminate


def next_tick(cron: str, timezone: str) -> datetime:
    """As Prefect's scheduler has it. Parsers differ on a line that names both kinds of day."""
    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ProjectError(
            f"{timezone!r} is not a time zone. Give one like Europe/Paris."
        ) from error
    if len(cron.split()) == 5:
        from prefect.server.schemas.schedules import CronSchedule

        with suppress(ValueError):
            return asyncio.run(CronSchedule(cron=cron, timezone=timezone).get_dates(1))[0]
    raise ProjectError(
        f"{cron!r} is not a cron line with five fields and a date that comes. "
        'For 02:00 every day, give "0 2 * * *".'
    )


def serve_schedule(
    project: Project, cron: str, timezone: str | None, work_pool: str | None
) -> None:
    """Until interrupted. With a work pool, runs happen in the folder where its worker started."""
    server = PrefectServer(project)  # First, since Prefect reads its address as it is imported.
    timezone = timezone or get_localzone_name()
    next_tick(cron, timezone)
    say_if_smoke(params := load_params(project.params))
    interrupt_on_terminate()
    with suppress(KeyboardInterrupt), server.running():
        from flows.deployment import deploy

        def announce() -> None:
            tick = f"{next_tick(cron, timezone):%Y-%m-%d %H:%M} {timezone}"
            say(f"Prefect: {server.address}\nNext run: {tick}. Ctrl-C stops.")

        deploy(project, params.name, cron, timezone, work_pool, announce)
