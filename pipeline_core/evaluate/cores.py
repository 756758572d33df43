"""Scoring on every core. OpenCV and ONNX Runtime release the GIL, so threads are enough."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import cv2

from pipeline_core.console import progress


def on_each_core[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], cores: int | None = None
) -> list[Result]:
    """Results in order. `work` should keep to one thread itself."""
    jobs = list(items)
    with ThreadPoolExecutor(cores or cv2.getNumberOfCPUs()) as pool:
        return list(progress(pool.map(work, jobs), "Scoring", len(jobs)))
