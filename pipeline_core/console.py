"""Messages and progress, all on stderr so that stdout holds only data."""

import sys
import threading
from collections.abc import Iterable

_BARS = threading.RLock()


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    from tqdm import tqdm

    # Its own lock is a semaphore, which a stage's quick exit would report as leaked.
    tqdm.set_lock(_BARS)
    # In a log, a line every half minute is enough.
    seconds = 0.5 if sys.stderr.isatty() else 30
    return tqdm(
        items, label, total, leave=False, delay=seconds, mininterval=seconds, maxinterval=seconds
    )
