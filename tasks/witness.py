"""A small process that outlives a stage, and closes its run if the stage was killed outright."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def witnessed(name: str) -> Iterator[None]:
    """`name` is the history's. The witness has its own session, so a killed group spares it."""
    command = [sys.executable, "-P", "-m", "tasks.witness", name, str(os.getpid())]
    nowhere = subprocess.DEVNULL
    witness = subprocess.Popen(
        command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
    )
    try:
        yield
    finally:
        witness.kill()
        witness.wait()


if __name__ == "__main__":
    while os.getppid() == int(sys.argv[2]):
        time.sleep(0.2)
    from pipeline_core.store.project import Project
    from tasks.history import History

    History(Project.here(), sys.argv[1])  # Opening the history closes its dead runs.
