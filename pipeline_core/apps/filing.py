"""An aligned photo, filed in its target's history."""

from pathlib import Path

from pipeline_core.engine.alignment import Alignment
from pipeline_core.geometry.plane import extent
from pipeline_core.store.captures import Capture, store_capture


def file_capture(history: Path, original: bytes, found: Alignment) -> Capture:
    scale = max(1.0, extent(found.corners) / extent(found.pose.target.corners_xy))
    described = {"wh": found.photo.wh} | found.to_json()
    return store_capture(history, original, found.rectified_pixels(scale), described)
