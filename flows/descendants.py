"""Nothing that a command starts outlives it, even if it is killed outright."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from tasks.witness import MARK, witnessed


@contextmanager
def marked_descendants() -> Iterator[str]:
    """Yield the mark that every process inherits which is started from now on."""
    mark = uuid.uuid4().hex
    with witnessed(end_descendants, mark):
        os.environ[MARK] = mark
        yield mark


def end_descendants(mark: str) -> None:
    """Found by their mark, since a stage whose flow has died is no longer our child."""
    for end in (psutil.Process.terminate, psutil.Process.kill):
        marked = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(MARK) == mark and process.pid != os.getpid()
        ]
        for process in marked:
            with suppress(psutil.Error):
                end(process)
        psutil.wait_procs(marked, timeout=10)
