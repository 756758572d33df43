"""Run one function over many jobs, on this machine's cores or on Ray, with results in order."""

import gc
import multiprocessing
import os
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

import cv2

from pipeline_core.errors import ProjectError
from pipeline_core.store.params import Compute

Submit = Callable[[Any], Future[Any]]
WAITING_AT_ZERO = 16
_adopted: list[Callable[[Any], Any]] = []


def map_on_workers[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], compute: Compute
) -> Iterator[Result]:
    """Only a few results wait at a time, so memory does not grow with the number of jobs."""
    pool = _ray_pool if compute.ray_address else _process_pool
    with pool(work, compute) as (submit, workers):
        waiting: deque[Future[Result]] = deque()
        for job in jobs:
            waiting.append(submit(job))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


@contextmanager
def _process_pool(work: Callable[[Any], Any], compute: Compute) -> Iterator[tuple[Submit, int]]:
    workers = compute.workers or cv2.getNumberOfCPUs()
    # Before the fork: OpenCV's threads do not survive it.
    cv2.setNumThreads(1)
    # A forked worker has the libraries and the targets already. Only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    # A worker that collected our garbage would wait for ever for an ONNX session's threads.
    gc.freeze()
    try:
        with ProcessPoolExecutor(workers, context, _adopt, (work,)) as pool:
            yield (lambda job: pool.submit(_do, job)), workers
    finally:
        gc.unfreeze()


def _adopt(work: Callable[[Any], Any]) -> None:
    """The function and its targets travel to each worker once, not with each job."""
    cv2.setNumThreads(1)
    _adopted.append(work)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """The workers of a killed pool would wait for jobs for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(job: Any) -> Any:
    return _adopted[0](job)


@contextmanager
def _ray_pool(work: Callable[[Any], Any], compute: Compute) -> Iterator[tuple[Submit, int]]:
    if find_spec("ray") is None:
        raise ProjectError("compute.ray_address is set. Install Planemark with its [ray] extra.")
    with _private_ray(compute.ray_address == "local"):
        import ray

        own: dict[str, Any] = {"num_cpus": compute.workers, "include_dashboard": False}
        ray.init(compute.ray_address, **(own if compute.ray_address == "local" else {}))
        try:
            shared = ray.put(work)
            call: Any = ray.remote(lambda work, job: work(job))
            # A cluster that is scaled to zero has no cores, and grows by the jobs that wait.
            cores = int(ray.cluster_resources().get("CPU", 0)) or compute.workers or WAITING_AT_ZERO
            yield (lambda job: call.remote(shared, job).future()), cores
        finally:
            ray.shutdown()


@contextmanager
def _private_ray(is_local: bool) -> Iterator[None]:
    """Keep a Ray that we start on loopback, and keep it from asking which cloud it runs in.

    It asks the clouds' metadata servers even with usage reports off, unless the home folder holds
    a cluster description.
    """
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        private = {"HOME": home, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        with mock.patch.dict(os.environ, private if is_local else {}):
            yield
