"""How the process's allocator treats large arrays."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """For a process of our own that works through many arrays of a few megabytes.

    glibc returns each to the kernel, and faulting it back in can take a quarter of the time.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
