"""Figures of the whole surface: what was not seen, and how much of a marking's paint is lost."""

import cv2
import numpy as np

from pipeline_core.apps.compare.light import CLIPPED, WHITISH
from pipeline_core.apps.compare.pair import Fitted
from pipeline_core.apps.compare.regions import Region, drawn
from pipeline_core.apps.compare.tiles import Sighting
from pipeline_core.geometry.plane import Array, extent, project, resizing
from pipeline_core.media.images import grey, resize, scaled_wh

MAP_PX = 256
# A picture is paint on a ground if two tones explain this share of its variance.
TWO_TONE = 0.9


def not_seen(before: Sighting, after: Sighting, overview: Fitted, changed: list[Region]) -> Array:
    """A map of the whole target: what is out of either frame, or blown out."""
    target, tile = before.target, overview.tile
    wh = scaled_wh(target.wh, MAP_PX / extent(target.corners_xy))
    y, x = np.mgrid[: wh[1], : wh[0]]
    target_xy = project(resizing(wh, target.wh), np.c_[x.ravel(), y.ravel()])
    in_frame = (before.shows(target_xy) & after.shows(target_xy)).reshape(x.shape)
    map_from_view = resizing(target.wh, wh) @ tile.level.target_from_view
    first, second = (
        cv2.warpAffine(picture, (map_from_view @ tile.view_from_tile)[:2], wh).min(axis=2) > CLIPPED
        for picture in (overview.before, overview.after)
    )
    is_white = first & second & (resize(target.image, wh).min(axis=2) > WHITISH)
    marked = drawn((outline for one in changed for outline in one.outlines), map_from_view, wh)
    blown = (first | second) & ~is_white & (cv2.dilate(marked, np.ones((3, 3))) == 0)
    blown = cv2.morphologyEx(blown.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))) > 0
    surface = resize(target.mask, wh) > 127 if target.kind == "photo" else True
    return surface & (blown | ~in_frame)


def paint_lost(
    before: Sighting, after: Sighting, overview: Fitted, has_changed: bool
) -> float | None:
    """As a share of what the first photo has, for a shape or a photo of paint on a plain ground."""
    if before.paint_left and after.paint_left is not None:
        return max(0.0, 1 - after.paint_left / before.paint_left)
    seen = overview.seen > 0
    first, second = (
        cv2.GaussianBlur(grey(picture), (0, 0), 0.6)
        for picture in (overview.before, overview.after)
    )
    is_light = first > cv2.threshold(first[seen], 0, 1, cv2.THRESH_OTSU)[0]
    paint = seen & (is_light == (is_light[seen].mean() < 0.5))
    if not paint.any() or np.corrcoef(first[seen], paint[seen])[0, 1] ** 2 < TWO_TONE:
        return None
    near = seen & (cv2.dilate(paint.astype(np.uint8), np.ones((5, 5))) > 0)

    def painted(levels: Array) -> float:
        """By the photo's own tones, so that fading is not counted as loss."""
        rise = levels - np.median(levels[seen & ~paint])
        rise *= 1 if is_light[paint].any() else -1
        return float(np.sum(rise[near] > np.quantile(rise[paint], 0.95) / 2))

    return max(0.0, 1 - painted(second) / painted(first)) if has_changed else 0.0
