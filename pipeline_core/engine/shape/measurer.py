"""Measure a shape: the best outline among the rivals for its place and its paint's silhouettes."""

from collections.abc import Sequence

from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.shape.joined import joined_paint
from pipeline_core.engine.shape.judge import score
from pipeline_core.engine.shape.refine import refine_outline
from pipeline_core.engine.shape.silhouettes import Silhouettes
from pipeline_core.engine.symmetry import most_upright
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import Model
from pipeline_core.targets.target import Target

MOST_RIVALS = 3


class ShapeMeasurer:
    def __init__(self, model: Model, shapes: Sequence[Target], threads: int | None) -> None:
        self._silhouettes = Silhouettes(shapes, range(0, 360, 10), [0])

    def measure(self, photo: Pyramid, rivals: Sequence[Proposal]) -> Measurement | None:
        fits = list(filter(None, (refine_outline(photo, one) for one in rivals[:MOST_RIVALS])))
        if not fits:
            return None
        best = max(fits, key=score)
        if not rivals[0].is_close:
            paint = joined_paint(photo, best.pose)
            poses = self._silhouettes.poses(*paint, MOST_RIVALS, may_be_a_line=False)
            best = max([best, *filter(None, (refine_outline(photo, p) for p in poses))], key=score)
        upright = most_upright(best.pose)
        if upright.distance(best.pose) < 1e-6:
            return best
        return refine_outline(photo, Proposal(upright.target, upright.warp))
