"""A real Prefect server on this machine, for as long as a block lasts."""

import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from pipeline_core.errors import ProjectError
from pipeline_core.store.project import Project
from tasks.tools import PYTHON, environment

SCHEDULE_MARK = "PLANEMARK_SCHEDULE"
USUAL_PORT = 4200
STARTUP_SECONDS = 180


@contextmanager
def prefect_server(project: Project) -> Iterator[str]:
    """Yield the UI's address, with PREFECT_API_URL set. A server named there is used as it is."""
    require_named_server()
    mark = os.environ[SCHEDULE_MARK] = uuid.uuid4().hex
    try:
        if api := os.environ.get("PREFECT_API_URL"):
            yield os.environ.get("PREFECT_UI_URL") or api.rstrip("/").removesuffix("/api")
        else:
            yield _start(project)
    finally:
        _end_descendants(mark)


def _start(project: Project) -> str:
    port, log = _free_port(), project.scratch / "prefect-server.log"
    address = f"http://127.0.0.1:{port}"
    os.environ["PREFECT_API_URL"] = f"{address}/api"
    # By default any web page could call it, and whoever can call it can run code here.
    os.environ.setdefault("PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS", address)
    os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*PYTHON, "-m", "prefect", "server", "start", "--host=127.0.0.1", f"--port={port}"],
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            # Out of Ctrl-C's reach, so that it can still record how the last run ended.
            start_new_session=True,
        )
    deadline = time.monotonic() + STARTUP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if _answers(f"{address}/api"):
            return address
        time.sleep(0.3)
    raise ProjectError(f"The Prefect server did not start. {log} says why.")


def require_named_server() -> None:
    if (api := os.environ.get("PREFECT_API_URL")) and not _answers(api):
        raise ProjectError(f"Nothing answers at {api}. Start it, or unset PREFECT_API_URL.")


def _answers(api: str) -> bool:
    """Any status will do: a team's server may want a key even for this."""
    no_proxy = [urllib.request.ProxyHandler({})] if "//127.0.0.1" in api else []
    try:
        urllib.request.build_opener(*no_proxy).open(f"{api.rstrip('/')}/health", timeout=10).close()
    except (OSError, ValueError) as error:
        return isinstance(error, urllib.error.HTTPError)
    return True


def _free_port() -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", USUAL_PORT))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _end_descendants(mark: str) -> None:
    """Found by their mark, since a stage whose flow has died is no longer our child."""
    for end in (psutil.Process.terminate, psutil.Process.kill):
        marked = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(SCHEDULE_MARK) == mark
            and process.pid != os.getpid()
        ]
        for process in marked:
            with suppress(psutil.Error):
                end(process)
        psutil.wait_procs(marked, timeout=10)
