"""A real Prefect server on this machine, for as long as a block lasts."""

import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from flows.descendants import end_descendants, marked_descendants
from pipeline_core.errors import ProjectError
from pipeline_core.store.project import Project
from tasks.tools import PYTHON, environment

USUAL_PORT = 4200
STARTUP_SECONDS = 180


class PrefectServer:
    """The one that PREFECT_API_URL names. With none there, that is set to one of our own."""

    def __init__(self, project: Project) -> None:
        require_named_server()
        self._log = project.scratch / "prefect-server.log"
        if api := os.environ.get("PREFECT_API_URL"):
            self._port = None
            self.address = os.environ.get("PREFECT_UI_URL") or api.rstrip("/").removesuffix("/api")
        else:
            self._port = free_port(USUAL_PORT)
            self.address = f"http://127.0.0.1:{self._port}"
            os.environ["PREFECT_API_URL"] = f"{self.address}/api"

    @contextmanager
    def running(self) -> Iterator[None]:
        """All that the block starts ends with it."""
        with marked_descendants() as mark:
            try:
                if self._port:
                    self._start()
                yield
            finally:
                end_descendants(mark)

    def _start(self) -> None:
        # By default any web page could call it, and whoever can call it can run code here.
        os.environ.setdefault("PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS", self.address)
        os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
        options = ["--host=127.0.0.1", f"--port={self._port}"]
        with self._log.open("wb") as output:
            server = subprocess.Popen(
                [*PYTHON, "-m", "prefect", "server", "start", *options],
                env=environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                # Out of Ctrl-C's reach, so that it can still record how the last run ended.
                start_new_session=True,
            )
        deadline = time.monotonic() + STARTUP_SECONDS
        while not _answers(f"{self.address}/api"):
            if server.poll() is not None or time.monotonic() > deadline:
                raise ProjectError(f"The Prefect server did not start. {self._log} says why.")
            time.sleep(0.3)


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


def free_port(preferred: int) -> int:
    with socket.socket() as probe:
        # Or the closed connections of a server that has just stopped would hold its port.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
