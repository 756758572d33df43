"""What would spoil a capture from the right place. Each fault is a key of `SENTENCES`."""

from itertools import islice

import cv2
import numpy as np

from pipeline_core.apps.compare.focus import blurs_to_match
from pipeline_core.apps.compare.pair import Fitted
from pipeline_core.apps.compare.slips import Slips
from pipeline_core.apps.compare.tiles import Sighting, shared_levels
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.reasons import BLURRED, GLARE_LEVEL, beside_reference, sharpness
from pipeline_core.geometry.plane import Array, extent

GLANCE_PX = 192
MOST_WHITE, LEAST_AGREEMENT = 0.05, 2 / 3
# The reference is darker than this where white would show.
NOT_WHITE = 200
# Just outside glare, the picture is still this share of the way to white. A label ends sharply.
HALO = 0.35
# How much softer than its reference a picture may be, in its own pixels and in the reference's.
MOST_BLUR_PX, MOST_REFERENCE_BLUR_PX = 2.0, 1.0
TILE_PX, TILES = 192, 12


def frame_fault(found: Alignment) -> str | None:
    """At a glance, which is quick enough for every frame."""
    if found.paint_left is None:
        size_px = min(GLANCE_PX, extent(found.corners))
        seen, reference = beside_reference(found.pose, found.photo, size_px)
        white = (seen > GLARE_LEVEL) & (reference < NOT_WHITE)
        if white.mean() > MOST_WHITE:
            return "glare" if _has_halo(white, seen, reference) else "differs"
        if sharpness(seen) < BLURRED * sharpness(reference):
            return "blurred"
        if found.agreement < LEAST_AGREEMENT:
            return "differs"
    return "differs" if found.reason else None


def still_fault(found: Alignment) -> str | None:
    """At the full resolution that the picture shares with its reference."""
    fault = frame_fault(found)
    # Blur also makes a picture differ, and is then the reason to give.
    return "blurred" if fault in (None, "differs") and _is_blurred(found) else fault


def _has_halo(white: Array, seen: Array, reference: Array) -> bool:
    away = cv2.distanceTransform((~white).astype(np.uint8), cv2.DIST_L2, 3)
    rise = (np.float32(seen) - reference) / (256.0 - reference)
    ring, far = ((reference < NOT_WHITE) & where for where in ((away > 2) & (away < 5), away > 12))
    if not (ring.any() and far.any()):
        return True
    usual = np.median(rise[far])
    return bool(np.median(rise[ring]) - usual > HALO * (1 - usual))


def _is_blurred(found: Alignment) -> bool:
    target, picture = found.pose.target, Sighting.of(found)
    if target.kind == "shape":
        return False
    reference = Sighting.of_reference(target)
    level = shared_levels(reference, picture)[-1]
    tiles, blurs, weights = list(level.tiles(TILE_PX)), [], []
    for tile in islice(tiles, 0, None, max(1, len(tiles) // TILES)):
        pair = Fitted.of(tile, reference, picture, Slips.none(level).of(tile), steps=3)
        blurs.append(blurs_to_match(np.float32(pair.before), np.float32(pair.after), pair.seen)[0])
        # A plain or changed tile says nothing of the focus.
        weights.append(pair.likeness.correlation.sum() + 1e-6)
    blur = np.quantile(blurs, 0.5, weights=weights, method="inverted_cdf")
    photo_px = extent(found.corners) / extent(target.corners_xy) * level.target_from_view[0, 0]
    return bool(blur > MOST_REFERENCE_BLUR_PX and blur * photo_px > MOST_BLUR_PX)
