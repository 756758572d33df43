"""HomoNav's second phase: the frames of a video that are worth learning from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline_core.apps.track.tracker import Tracker
from pipeline_core.console import progress
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.proposal import is_same_object
from pipeline_core.geometry.plane import Array, extent, resizing
from pipeline_core.media.images import encode, size_wh
from pipeline_core.media.video import read_frames
from pipeline_core.store.harvests import STORED_SIDE, Harvested
from pipeline_core.store.shards import Row

MOST_FRAMES = 200
LEAST_AGREEMENT = 0.5
# As shares of the target's size: the error bar, and the move since the last frame that was kept.
MOST_ERROR = 0.01
LEAST_MOVE, LEAST_MOVE_IF_MISSED = 0.15, 0.03


@dataclass(frozen=True)
class Yield:
    frames: int
    kept: list[Harvested]


def harvest_video(finder: Finder, video: Path) -> Yield:
    tracker, frames = Tracker(finder), 0
    kept: list[Harvested] = []
    last_xy: dict[str, Array] = {}
    for frame in progress(read_frames(video), "Harvesting"):
        found, frames = tracker.track(frame.pixels), frames + 1
        # Of several copies only the first, since the last pose is kept by name.
        held = {one.target: one for one in reversed(found) if _is_confident(one)}
        moves = {name: _move(one, last_xy.get(name)) for name, one in held.items()}
        moved = [held[name] for name, move in moves.items() if move >= LEAST_MOVE_IF_MISSED]
        searched = finder.search(moved[0].photo) if moved else []
        for one in moved:
            is_missed = not any(_confirms(other, one) for other in searched)
            if is_missed or moves[one.target] >= LEAST_MOVE:
                last_xy[one.target] = one.corners
                kept.append(_harvested(one, frame.index, is_missed))
        kept = _thinned(kept) if len(kept) >= 2 * MOST_FRAMES else kept
    return Yield(frames, _thinned(kept))


def _move(found: Alignment, before_xy: Array | None) -> float:
    if before_xy is None:
        return np.inf
    return float(np.linalg.norm(found.corners - before_xy, axis=1).mean() / extent(found.corners))


def _confirms(searched: Alignment, held: Alignment) -> bool:
    """Whether the search alone has found what tracking holds."""
    is_named = searched.verdict == "aligned" and searched.target == held.target
    return is_named and is_same_object(searched.pose, held.pose)


def _is_confident(found: Alignment) -> bool:
    is_exact = found.error_px < MOST_ERROR * extent(found.corners) + 0.5
    return found.verdict == "aligned" and found.agreement >= LEAST_AGREEMENT and is_exact


def _harvested(found: Alignment, frame: int, is_missed: bool) -> Harvested:
    picture = found.photo.shrunk(STORED_SIDE)
    image_from_target = resizing(found.photo.wh, size_wh(picture)) @ found.pose.photo_from_target
    row = Row(encode(picture, "JPEG"), found.target, image_from_target)
    return Harvested(row, found.pose.target.identity, frame, is_missed + 1 - found.agreement)


def _thinned(kept: Sequence[Harvested]) -> list[Harvested]:
    """Missed frames first, with a quarter of the places for easy ones. Evenly in time."""
    missed, easy = ([one for one in kept if one.is_missed == kind] for kind in (True, False))
    room = max(MOST_FRAMES // 4, MOST_FRAMES - len(missed))
    shares = (easy, room), (missed, MOST_FRAMES - min(room, len(easy)))
    chosen = [
        frames[index]
        for frames, most in shares
        for index in np.linspace(0, len(frames) - 1, min(most, len(frames))).astype(int)
    ]
    return sorted(chosen, key=lambda one: one.frame)
