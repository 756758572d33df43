"""Prefect reads its settings when it is imported, so these come first."""

import os

from pipeline_core.store.project import Project


def configure_prefect(project: Project) -> None:
    (home := project.scratch / "prefect").mkdir(parents=True, exist_ok=True)
    defaults = {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        # The terminal gets the stages' own lines. Prefect's, and its tracebacks, go to its UI.
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
