"""From one picture of a flat thing, find and align it in any photo."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline_core.apps.aligner import Aligner
    from pipeline_core.apps.compare.comparison import Comparison
    from pipeline_core.apps.track.tracker import Tracker
    from pipeline_core.engine.alignment import Alignment
    from pipeline_core.engine.match.matcher import Matcher
    from pipeline_core.engine.match.result import Match
    from pipeline_core.errors import PlanemarkError
    from planemark.comparing import compare
    from planemark.matching import match

__all__ = [
    "Aligner",
    "Alignment",
    "Comparison",
    "Match",
    "Matcher",
    "PlanemarkError",
    "Tracker",
    "compare",
    "match",
]
_HOMES = {
    "Aligner": "pipeline_core.apps.aligner",
    "Alignment": "pipeline_core.engine.alignment",
    "Comparison": "pipeline_core.apps.compare.comparison",
    "Match": "pipeline_core.engine.match.result",
    "Matcher": "pipeline_core.engine.match.matcher",
    "PlanemarkError": "pipeline_core.errors",
    "Tracker": "pipeline_core.apps.track.tracker",
    "compare": "planemark.comparing",
    "match": "planemark.matching",
}


def __getattr__(name: str) -> Any:
    # On first use, so that `planemark --help` does not wait for OpenCV.
    if name not in _HOMES:
        raise AttributeError(f"module 'planemark' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
