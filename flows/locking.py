"""Runs and promotions of one project never overlap."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from pipeline_core.console import say
from pipeline_core.store.project import Project


@contextmanager
def one_run_at_a_time(project: Project) -> Iterator[None]:
    lock = FileLock(project.scratch / "run.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say("Another run is working on this project. Waiting for it to end.")
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()
