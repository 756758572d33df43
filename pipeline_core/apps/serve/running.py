"""Start the service's workers, and listen."""

import signal
import sys
from contextlib import closing
from functools import partial

import cv2

from pipeline_core.apps import web
from pipeline_core.apps.serve import jobs
from pipeline_core.apps.serve.admission import Queue, refusal
from pipeline_core.apps.serve.api import service
from pipeline_core.apps.serve.shelf import Shelf
from pipeline_core.console import say
from pipeline_core.memory import share_one_heap
from pipeline_core.workers import Processes


def serve(
    shelf: Shelf,
    address: tuple[str, int],
    token: str | None,
    workers: int | None,
    most_waiting: int,
    most_mb: float,
) -> None:
    share_one_heap()
    # Uvicorn raises the signal again when it is done, and the workers must be ended after that.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # Spawned, since a server's threads make forking unsafe.
    pool = Processes(jobs.do, workers or cv2.getNumberOfCPUs(), "spawn")
    with web.listening(*address) as listener, closing(pool):
        for warming in [pool.submit((shelf.current.root, jobs.warm_up)) for _ in range(pool.size)]:
            warming.result()
        host, port = listener.getsockname()[:2]
        say(f"Open http://{f'[{host}]' if ':' in host else host}:{port}/docs")
        queue = Queue(service(shelf, pool), most_waiting)
        web.run(web.Gate(queue, partial(refusal, token), most_mb), listener)
