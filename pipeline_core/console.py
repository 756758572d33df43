"""Messages and progress, all on stderr so that stdout holds only data."""

import sys
from collections.abc import Iterable


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    from tqdm import tqdm

    # In a log, a line every half minute is enough.
    seconds = 0.5 if sys.stderr.isatty() else 30
    return tqdm(
        items, label, total, leave=False, delay=seconds, mininterval=seconds, maxinterval=seconds
    )
