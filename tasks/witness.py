"""A small process that outlives this one, and clears up if this one was killed outright."""

import os
import pkgutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# The variable by which a command finds all that it has started.
MARK = "PLANEMARK_STARTED_BY"


@contextmanager
def witnessed(clear_up: Callable[[str], None], argument: str) -> Iterator[None]:
    """The witness has its own session and no mark, so it is spared when the rest is ended."""
    function = f"{clear_up.__module__}:{clear_up.__name__}"
    command = [sys.executable, "-P", "-m", "tasks.witness", str(os.getpid()), function, argument]
    nowhere = subprocess.DEVNULL
    unmarked = {name: value for name, value in os.environ.items() if name != MARK}
    witness = subprocess.Popen(
        command, env=unmarked, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
    )
    try:
        yield
    finally:
        witness.kill()
        witness.wait()


if __name__ == "__main__":
    while os.getppid() == int(sys.argv[1]):
        time.sleep(0.2)
    pkgutil.resolve_name(sys.argv[2])(sys.argv[3])
