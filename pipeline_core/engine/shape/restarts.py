"""A fit may stop at a gap in worn paint. So it is nudged each way, and left to settle again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.proposal import Guess
from pipeline_core.geometry.plane import (
    UNIT_CORNERS,
    Array,
    edge_lengths,
    homography_between,
    project,
)
from pipeline_core.targets.target import Target

# The likeness of paint that is whole, and the stray paint that is no more than noise.
WHOLE, MOST_STRAY = 0.9, 0.02
# As shares of the box.
GROWTH, LEAN = 0.14, 0.06
# A shape this many times longer than wide must meet this share of its outline exactly.
SLENDER, SLENDER_EXACT = 3, 0.7
# Poses whose scores are this close must agree to this share of the length.
AS_GOOD, MOST_SPREAD = 0.08, 0.03
HEAD_START = 0.02


def best_restart(answer: Alignment, measure: Callable[[Guess], Alignment | None]) -> Alignment:
    shape, tried = answer.pose.target, [answer]
    for nudge in _nudges(shape):
        moved_xy = project(shape.target_from_unit, UNIT_CORNERS + nudge)
        nudged = answer.pose.photo_from_target @ homography_between(shape.corners_xy, moved_xy)
        start = Guess(shape, nudged, answer.pose.support)
        tried += filter(None, [measure(start) if start.is_plausible else None])
    best = max(tried, key=lambda one: one.score + HEAD_START * (one is answer))
    spread_px = max(
        np.hypot(*(one.corners - best.corners).T).mean()
        for one in tried
        if one.score > best.score - AS_GOOD
    )
    is_open = spread_px > MOST_SPREAD * edge_lengths(best.corners).max()
    if (paint := best.fit.paint) and max(shape.aspect, 1 / shape.aspect) > SLENDER:
        # Only its ends fix a slender shape's length, and paint that is left over may be one.
        is_open |= paint.stray > 2 * MOST_STRAY and paint.exact < SLENDER_EXACT
    # Whole paint of another design is in no doubt, but keeps the wider error bar.
    is_worn = paint is not None and paint.likeness < WHOLE
    reason = best.reason or ("wear leaves its ends in doubt" if is_open and is_worn else None)
    return replace(best, error_px=max(best.error_px, spread_px), reason=reason)


def _nudges(shape: Target) -> list[Array]:
    """Moves of the corners in the unit square, for what a worn outline leaves open: how far each
    end goes, and where perspective puts the middle."""
    nudges = []
    for axis, length, width in ((1, *shape.wh[::-1]), (0, *shape.wh)):
        if width < SLENDER * length:
            outward = 2 * UNIT_CORNERS - 1
            along, across = np.eye(2)[[axis, 1 - axis]]
            nudges += [
                sign * LEAN * outward.prod(axis=1, keepdims=True) * across for sign in (1, -1)
            ]
            nudges += [GROWTH * along * (outward + end) / 2 for end in (1, -1)]
    return nudges
