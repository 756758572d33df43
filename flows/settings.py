"""What a flow runs under. Prefect reads its settings when it is imported, so these come first."""

import os
import re

from pipeline_core.console import say
from pipeline_core.store.params import SMOKE, Params
from pipeline_core.store.project import Project


def say_if_smoke(params: Params) -> None:
    if params.profile == SMOKE:
        say(
            f"params.yaml has `profile: {SMOKE}`, which only checks the wiring. "
            "For a better model, run `planemark run --profile quick`."
        )


def configure_prefect(project: Project) -> None:
    from sqlalchemy import URL

    (home := project.scratch / "prefect").mkdir(parents=True, exist_ok=True)
    defaults = {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        # The terminal gets the stages' own lines. Prefect's, and its tracebacks, go to its UI.
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        # Prefect starts `python -m`, for which a user's own tasks.py would shadow ours.
        "PYTHONSAFEPATH": "1",
    }
    if not any(re.match("PREFECT_(HOME|.*DATABASE)", name) for name in os.environ):
        # Prefect would leave a ? or a % in the path unescaped.
        database = URL.create("sqlite+aiosqlite", database=str(home / "prefect.db"))
        defaults["PREFECT_API_DATABASE_CONNECTION_URL"] = database.render_as_string()
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
