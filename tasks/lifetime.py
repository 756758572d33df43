"""A stage lives no longer than whatever started it."""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

FLOW_PID = "PLANEMARK_FLOW_PID"
# A stage that has not unwound by now is stuck, and is ended with all that it started.
GRACE_SECONDS = 5


def dvc_process() -> psutil.Process | None:
    """The nearest `dvc` above this process."""
    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            if any(Path(word).stem == "dvc" for word in parent.cmdline()[:4]):
                return parent
    return None


def identity(process: psutil.Process) -> str:
    """Process ids are reused, so the start time goes with them."""
    return f"{process.pid}@{process.create_time() - psutil.boot_time():.0f}"


def is_alive(process_identity: str) -> bool:
    pid, started = process_identity.split("@")
    try:
        process = psutil.Process(int(pid))
        is_same = abs(int(identity(process).split("@")[1]) - int(started)) <= 2
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def interrupt_on_terminate() -> None:
    """Make SIGTERM unwind the stack, and SIGINT too, which a background job inherits as ignored."""

    def unwind(*_: object) -> None:
        # Several may send it, and a second would cut the clearing up short.
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, unwind)


def end_with_starters() -> None:
    """Killing `dvc` or a flow does not reach its stage, so the stage watches them."""
    starters = [psutil.Process().parent(), dvc_process()]
    if FLOW_PID in os.environ:
        starters.append(psutil.Process(int(os.environ[FLOW_PID])))
    watched = [identity(process) for process in starters if process]

    def watch() -> None:
        while all(map(is_alive, watched)):
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        for process in [*psutil.Process().children(recursive=True), psutil.Process()]:
            with suppress(psutil.Error):
                process.kill()

    interrupt_on_terminate()
    threading.Thread(target=watch, daemon=True).start()
