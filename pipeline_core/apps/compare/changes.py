"""What has changed between two sightings of one target, from the overview to the last pixel."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from pipeline_core.apps.compare.focus import correlation
from pipeline_core.apps.compare.light import Light, Shift
from pipeline_core.apps.compare.marks import find_marks
from pipeline_core.apps.compare.pair import Evened, Fitted
from pipeline_core.apps.compare.patches import LEAST_AREA_PX, Patches
from pipeline_core.apps.compare.pieces import Piece
from pipeline_core.apps.compare.regions import Region, joined
from pipeline_core.apps.compare.shades import find_shades
from pipeline_core.apps.compare.slips import Slips
from pipeline_core.apps.compare.tiles import (
    Level,
    Sighting,
    Tile,
    shared_levels,
    tile_workers,
    to_pixels,
)
from pipeline_core.apps.compare.whole import not_seen, paint_lost
from pipeline_core.errors import ImageError
from pipeline_core.geometry.plane import Array
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import grey
from pipeline_core.media.pyramid import Pyramid

# The smallest change is stated for a spot of this contrast, and holds on this share of the surface.
SPOT_CONTRAST, SPOT_PLACES = 0.25, 0.9
# An uncertain pose is sound if this share of the cells with detail correlate this well.
SOUND_SHARE, SOUND_CORRELATION = 0.12, 0.6
# Sampling blurs too, by about this many pixels.
SAMPLING_BLUR = 0.5
ENOUGH_FOR_SLIPS = 2e6


@dataclass(frozen=True)
class Changes:
    before: Sighting
    after: Sighting
    # Those of the finest level, whose pixels are the view's.
    slips: Slips
    changed: list[Region]
    doubtful: list[Region]
    # A map of the whole target.
    not_seen: Array
    # The width of the smallest spot that would be listed.
    smallest_px: float
    shift: Shift
    paint_lost: float | None


def find_changes(before: Sighting, after: Sighting) -> Changes:
    levels = shared_levels(before, after)
    overview = _overview(before, after, levels[0]) if levels else None
    if overview is None or not (trust := _trust(overview)).any():
        raise ImageError("the two show no part of the target in common")
    is_shape = before.paint_left is not None and after.paint_left is not None
    if (doubt := after.doubt or before.doubt) and not (is_shape or _is_sound(overview)):
        raise ImageError(doubt)
    light = Light.between(overview.tile, overview.before, overview.after, trust)
    patches = Patches(evened := Evened.of(overview, light))
    unevenness = patches.unevenness(trust)
    pieces, slips = [*patches.find(unevenness), *find_shades(evened, light)], Slips.none(levels[0])
    slips.record(overview.tile, overview.slips)
    smallest_px = 2 * np.sqrt(LEAST_AREA_PX / np.pi) * 2 ** levels[0].halvings

    def search(rough: Slips, fine: Slips, tile: Tile) -> tuple[list[Piece], Array]:
        # Slips are smooth, so those of a large level hold for the next.
        steps = int(np.prod(rough.level.wh) < ENOUGH_FOR_SLIPS)
        fitted = Fitted.of(tile, before, after, rough.of(tile), steps)
        fine.record(tile, fitted.slips)
        if not fitted.seen[tile.core].any():
            return [], np.empty(0)
        pair = Evened.of(fitted, light)
        marks, bars = find_marks(pair, unevenness)
        return marks, _spot_px(bars, pair.blur_px) * 2**tile.level.halvings

    with tile_workers() as pool:
        for level in levels:
            fine = Slips.none(level)
            marks, spots = zip(*pool.map(partial(search, slips, fine), level.tiles()), strict=True)
            pieces += [piece for found in marks for piece in found]
            if len(spots_px := np.concatenate(spots)):
                smallest_px = min(smallest_px, np.quantile(spots_px, SPOT_PLACES, method="higher"))
            slips = fine
    changed, doubtful = joined(pieces, levels[0].view_wh)
    return Changes(
        before,
        after,
        slips,
        changed,
        doubtful,
        not_seen(before, after, overview, changed),
        float(smallest_px),
        light.shift,
        paint_lost(before, after, overview, bool(changed)),
    )


def resembles_reference(sighting: Sighting) -> bool:
    """Whether an uncertain sighting is of its target at all."""
    target = sighting.target
    if target.kind == "shape":
        return sighting.paint_left is not None
    reference = Sighting(target, Pyramid(target.image), Warp(np.eye(3)))
    levels = shared_levels(reference, sighting)
    return bool(levels) and _is_sound(_overview(reference, sighting, levels[0]))


def _overview(before: Sighting, after: Sighting, level: Level) -> Fitted:
    # A level coarser still catches a misfit of several pixels.
    slips = Slips.none(level)
    for tile in (replace(level, halvings=level.halvings + 1).whole(), level.whole()):
        fitted = Fitted.of(tile, before, after, slips.of(tile), steps=3)
        (slips := Slips.none(tile.level)).record(tile, fitted.slips)
    return fitted


def _is_sound(overview: Fitted) -> bool:
    alike = overview.likeness.correlation > SOUND_CORRELATION
    if alike.sum() > SOUND_SHARE * overview.likeness.has_detail.sum():
        return True
    # On a plain ground, most detail is each photo's own grain, and the forms must tell.
    first, second = (
        (cv2.GaussianBlur(levels, (0, 0), 2) - cv2.GaussianBlur(levels, (0, 0), 8))
        * (cv2.erode(overview.seen, np.ones((25, 25))) > 0)
        for levels in (np.float32(grey(one)) for one in (overview.before, overview.after))
    )
    return correlation(first, second) > SOUND_CORRELATION


def _trust(overview: Fitted) -> Array:
    """How likely each pixel is to be unchanged, by its detail or else by the nearest."""
    has_detail = overview.likeness.has_detail.astype(np.float32)
    own = has_detail * (overview.likeness.correlation**2 + 0.02)
    reach = np.sqrt(own.size) / 16
    near, weight = (cv2.GaussianBlur(one, (0, 0), reach) + 1e-3 for one in (own, has_detail))
    cells = np.where(has_detail, own, 0.5 * near / weight).astype(np.float32)
    return to_pixels(cells) * (cv2.erode(overview.seen, np.ones((11, 11))) > 0)


def _spot_px(bars: Array, blur_px: float) -> Array:
    """The width at which a blurred disc's peak reaches each bar."""
    shares = bars / (255 * SPOT_CONTRAST)
    widths = np.hypot(blur_px, SAMPLING_BLUR) * np.sqrt(-8 * np.log1p(-shares.clip(max=0.95)))
    return np.where(shares < 0.95, widths, np.inf)
