"""Run one function over many jobs, on this machine's cores or on Ray, with results in order."""

import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2

from pipeline_core.errors import ProjectError

WAITING_AT_ZERO = 16
# In a worker: its function, under a name for the run that it belongs to.
_adopted: dict[object, Callable[[Any], Any]] = {}


class Where(Protocol):
    @property
    def workers(self) -> int | None: ...
    @property
    def ray_address(self) -> str | None: ...


class _Pool(NamedTuple):
    submit: Callable[[Any], Future[Any]]
    size: int
    # What a job raises if its worker dies, and how it gets one more try.
    losses: tuple[type[BaseException], ...]
    again: Callable[[Any], Any]


def map_on_workers[Job, Result](
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    where: Where,
    if_lost: Callable[[Job], Result] | None = None,
) -> Iterator[Result]:
    """Only a few results wait at a time, so memory does not grow with the number of jobs.

    `if_lost` answers for a job that keeps killing its worker, as one does that uses up the memory.
    """

    def result(job: Job, future: Future[Result]) -> Result:
        with suppress(*pool.losses):
            return future.result()
        try:
            return pool.again(job)
        except pool.losses:
            if if_lost is None:
                raise
            return if_lost(job)

    with (_ray_pool if where.ray_address else _process_pool)(work, where) as pool:
        waiting: deque[tuple[Job, Future[Result]]] = deque()
        for job in jobs:
            waiting.append((job, pool.submit(job)))
            if len(waiting) > 2 * pool.size:
                yield result(*waiting.popleft())
        yield from (result(*one) for one in waiting)


class Processes:
    """A pool that outlives the death of a worker."""

    def __init__(self, work: Callable[[Any], Any], size: int, start_method: str) -> None:
        self._work, self._context = work, multiprocessing.get_context(start_method)
        self.size, self._pool = size, self._new(size)

    def submit(self, job: Any) -> Future[Any]:
        with suppress(BrokenExecutor):
            return self._pool.submit(_do, job)
        self._pool.shutdown()
        self._pool = self._new(self.size)
        return self._pool.submit(_do, job)

    def alone(self, job: Any) -> Any:
        """One worker's death fails every job that waits. This shows whether it was to blame."""
        with self._new(1) as pool:
            return pool.submit(_do, job).result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _new(self, size: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(size, self._context, _adopt, (self._work,))


@contextmanager
def _process_pool(work: Callable[[Any], Any], where: Where) -> Iterator[_Pool]:
    size = where.workers or cv2.getNumberOfCPUs()
    # Before the fork: OpenCV's threads do not survive it.
    cv2.setNumThreads(1)
    # A worker that collected our garbage would wait for ever for an ONNX session's threads.
    gc.freeze()
    try:
        # A forked worker has the libraries and the targets already. Only Linux forks safely.
        with closing(Processes(work, size, "fork" if sys.platform == "linux" else "spawn")) as pool:
            yield _Pool(pool.submit, size, (BrokenExecutor,), pool.alone)
    finally:
        gc.unfreeze()


def _adopt(work: Callable[[Any], Any]) -> None:
    """The function and its targets travel to each worker once, not with each job."""
    cv2.setNumThreads(1)
    _adopted[None] = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """The workers of a killed pool would wait for jobs for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(job: Any) -> Any:
    return _adopted[None](job)


def _do_on_ray(shared: list[Any], job: Any) -> Any:
    """The function's reference comes in a list, or Ray would unpack it anew for each job."""
    import ray

    if (name := shared[0].hex()) not in _adopted:
        _adopted.clear()
        _adopted[name] = ray.get(shared[0])
    return _adopted[name](job)


@contextmanager
def _ray_pool(work: Callable[[Any], Any], where: Where) -> Iterator[_Pool]:
    if find_spec("ray") is None:
        raise ProjectError("A Ray address is given. Install Planemark with its [ray] extra.")
    with _private_ray(is_local := where.ray_address == "local"):
        import ray
        from ray.exceptions import OutOfMemoryError, WorkerCrashedError

        own: dict[str, Any] = {"num_cpus": where.workers, "include_dashboard": False}
        try:
            ray.init(where.ray_address, log_to_driver=False, **(own if is_local else {}))
        except (ConnectionError, ValueError) as error:
            raise ProjectError(
                f"Ray does not answer at {where.ray_address}. Give its head's HOST:PORT, or local."
            ) from error
        try:
            shared, call = [ray.put(work)], ray.remote(_do_on_ray)

            def submit(job: Any) -> Future[Any]:
                return call.remote(shared, job).future()

            # A cluster that is scaled to zero has no cores, and grows by the jobs that wait.
            size = int(ray.cluster_resources().get("CPU", 0)) or where.workers or WAITING_AT_ZERO
            losses = WorkerCrashedError, OutOfMemoryError
            yield _Pool(submit, size, losses, lambda job: submit(job).result())
        finally:
            ray.shutdown()


@contextmanager
def _private_ray(is_local: bool) -> Iterator[None]:
    """Keep a Ray that we start on loopback, and keep it from asking which cloud it runs in.

    It asks the clouds' metadata servers even with usage reports off, unless the home folder holds
    a cluster description.
    """
    from unittest import mock

    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        private = {"HOME": home, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        unreported = {"RAY_USAGE_STATS_ENABLED": os.environ.get("RAY_USAGE_STATS_ENABLED", "0")}
        with mock.patch.dict(os.environ, unreported | (private if is_local else {})):
            yield
