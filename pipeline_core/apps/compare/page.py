"""The comparison's page. It holds its pictures, but for the tiles that zooming loads."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pipeline_core.apps.compare.changes import Changes
from pipeline_core.apps.compare.comparison import Comparison
from pipeline_core.apps.compare.history import Outcome, Skipped
from pipeline_core.apps.compare.tiles import Tile, sampled, tile_workers
from pipeline_core.files import claimed_folder, whole_folder
from pipeline_core.geometry.plane import Array, resizing
from pipeline_core.media.images import encode, size_wh
from pipeline_core.media.pages import embedded, write_page

PAGE, TILES = "comparison.html", "comparison-tiles"
OVERVIEW_SIDE, TILE_SIDE = 1600, 1024
CLOSE_UP_SIDES = (48, 320)
MOST_CLOSE_UPS = 200
NOT_SEEN_RGBA = (70, 130, 255, 130)
WORST_FIRST = ("changed", "doubtful", "unchanged")


def write_comparisons(
    outcomes: Iterable[Outcome], folder: Path, is_collection: bool = False
) -> Path:
    """Each comparison's photos are let go before the next is made."""
    sections: list[dict[str, Any]] = []
    skipped = []
    with claimed_folder(folder, [PAGE, TILES]), whole_folder(folder / TILES) as tiles:
        for outcome in outcomes:
            if isinstance(outcome, Skipped):
                skipped.append(outcome)
            else:
                sections.append(_section(outcome, len(sections), tiles))
        # A history has its latest visit first.
        sections = (
            sorted(sections, key=lambda one: one["rank"]) if is_collection else sections[::-1]
        )
        content = {"sections": sections, "skipped": skipped, "is_collection": is_collection}
        write_page(folder / PAGE, f"apps/compare/{PAGE}", **content)
    return folder / PAGE


def _section(one: Comparison, number: int, tiles: Path) -> dict[str, Any]:
    changes, view = one.changes, one.changes.slips.level
    overview = replace(view, halvings=_halvings(max(view.wh) / OVERVIEW_SIDE))

    def written(tile: Tile) -> tuple[str, tuple[int, ...]]:
        name = f"{number}-{tile.core_xy[0]}-{tile.core_xy[1]}"
        for when, picture in zip(("before", "after"), _pictures(changes, tile), strict=True):
            (tiles / f"{name}-{when}.jpg").write_bytes(encode(picture, "JPEG"))
        return f"{TILES}/{name}", tile.core_xy + tile.core_wh

    with tile_workers() as pool:
        pictures = pool.submit(_embedded, changes, overview.whole())
        placed = list(pool.map(written, view.tiles(TILE_SIDE) if overview.halvings else []))
    hidden = changes.not_seen
    view_from_hidden = np.linalg.inv(view.target_from_view) @ resizing(
        size_wh(hidden), changes.before.target.wh
    )
    told = ("target", "result", "headline", "before", "after", "smallest", "not_seen")
    return {key: getattr(one, key) for key in (*told, "shift_in_words", "cautions")} | {
        "id": f"visit-{number}",
        "rank": (
            WORST_FIRST.index(one.result),
            -sum(change.share for change in one.changed or one.doubtful),
        ),
        "wh": view.wh,
        "pictures": pictures.result(),
        "tiles": placed,
        "hidden": embedded(hidden[..., None] * np.array(NOT_SEEN_RGBA, np.uint8), "PNG"),
        "hidden_box": [*view_from_hidden[:2, 2], *np.diag(view_from_hidden)[:2] * size_wh(hidden)],
        "marks": [
            {
                "change": change,
                "result": "changed" if change.confidence >= 0.5 else "doubtful",
                "ring": _ring(hull_xy, max(4, max(view.wh) / 150)),
                "centre": ((hull_xy.min(axis=0) + hull_xy.max(axis=0)) / 2).tolist(),
                "close_ups": _close_ups(changes, hull_xy) if index < MOST_CLOSE_UPS else None,
            }
            for index, (change, hull_xy) in enumerate(one.listed)
        ],
    }


def _halvings(ratio: float) -> int:
    return int(np.ceil(np.log2(max(1.0, ratio))))


def _pictures(changes: Changes, tile: Tile) -> list[Array]:
    """Before and after, as they were taken. What is out of frame is black."""
    sides = (changes.before, None), (changes.after, changes.slips.of(tile))
    views = (sampled(one.photo, tile.places(one, slips)) for one, slips in sides)
    return [cv2.copyTo(pixels[tile.core], in_frame[tile.core]) for pixels, in_frame in views]


def _embedded(changes: Changes, tile: Tile) -> list[str]:
    return [embedded(picture, "JPEG") for picture in _pictures(changes, tile)]


def _close_ups(changes: Changes, hull_xy: Array) -> list[str]:
    view = changes.slips.level
    span = max(CLOSE_UP_SIDES[0], min(1.4 * np.ptp(hull_xy, axis=0).max() + 16, max(view.wh)))
    halvings = _halvings(span / CLOSE_UP_SIDES[1])
    x, y = ((hull_xy.min(axis=0) + hull_xy.max(axis=0) - span) / 2).astype(int) >> halvings
    side = int(span) >> halvings
    return _embedded(changes, Tile(replace(view, halvings=halvings), (x, y), (side, side)))


def _ring(hull_xy: Array, gap: float) -> list[list[int]]:
    """Clear of the change, so that it hides none of it. It starts at its top."""
    angles = np.arange(12) * np.pi / 6
    around_xy = hull_xy[:, None] + gap * np.column_stack([np.cos(angles), np.sin(angles)])
    ring_xy = cv2.convexHull(around_xy.reshape(-1, 2).round().astype(np.int32))[:, 0]
    return np.roll(ring_xy, -ring_xy[:, 1].argmin(), axis=0).tolist()
