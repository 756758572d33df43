"""One of our servers on loopback, with a client for it."""

import re
from contextlib import contextmanager

import httpx
from support import wait_for


@contextmanager
def serving(place, command, *options):
    server = place.start("planemark", command, "--port", "0", *options)
    try:
        (port,) = wait_for(lambda: re.findall(r":(\d+)/", server.output()), 60)
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False
        ) as client:
            yield client
        server.terminate()
        server.wait(30)
        wait_for(lambda: not place.processes(), 30)
        assert "Traceback" not in server.output()
    finally:
        place.end_processes()
