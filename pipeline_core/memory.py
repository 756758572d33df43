"""How glibc's allocator treats large arrays. Only for processes of our own."""

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """For one that works through many arrays of a few megabytes.

    glibc returns each to the kernel, and faulting it back in can take a quarter of the time.
    """
    _set(TRIM_THRESHOLD, 2**30)
    _set(MMAP_THRESHOLD, 2**25)


def share_one_heap() -> None:
    """For one that runs for weeks. Each passing thread would leave a heap of its own behind."""
    _set(ARENA_MAX, 1)


def _set(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
