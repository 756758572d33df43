"""MLflow's web interface over the project's history."""

import os
import sys

from pipeline_core.console import say
from pipeline_core.store.params import Params
from pipeline_core.store.project import Project
from tasks.history import History
from tasks.tools import PYTHON


def serve_history(project: Project, params: Params, port: int) -> None:
    history = History(project, params.name)
    if history.server:
        say(f"The history is on {history.server}, as MLFLOW_TRACKING_URI says.")
        return
    page = f"#/experiments/{history.experiment_id}/runs?workflowType=machine_learning"
    say(f"MLflow: http://127.0.0.1:{port}/{page}")
    # One worker and no job runner: the defaults take gigabytes.
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    options = ["--backend-store-uri", history.uri, "--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [*PYTHON, "-m", "mlflow", "server", *options, "--workers", "1"])
