"""HomoNav's second phase: the frames of a video that are worth learning from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline_core.apps.track.tracker import Tracker
from pipeline_core.console import progress
from pipeline_core.engine.aligner import Aligner
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.proposal import is_same_object
from pipeline_core.geometry.plane import Array, extent, resizing
from pipeline_core.media.images import encode, size_wh
from pipeline_core.media.video import read_frames
from pipeline_core.store.harvests import Harvested
from pipeline_core.store.shards import Row

MOST_FRAMES = 200
STORED_SIDE = 768
LEAST_AGREEMENT = 0.5
# As shares of the target's size: the error bar, and the move since the last frame that was kept.
MOST_ERROR = 0.01
LEAST_MOVE, LEAST_MOVE_IF_MISSED = 0.15, 0.03


@dataclass(frozen=True)
class Yield:
    frames: int
    kept: list[Harvested]


def harvest_video(aligner: Aligner, video: Path) -> Yield:
    tracker, frames = Tracker(aligner), 0
    kept: list[Harvested] = []
    last_xy: dict[str, Array] = {}
    for frame in progress(read_frames(video), "Harvesting"):
        found, frames = tracker.track(frame.pixels), frames + 1
        # A row has one label, and a second target in it would be learnt as background.
        if len(found) != 1 or not _is_confident(one := found[0]):
            continue
        moved = np.linalg.norm(one.corners - last_xy.get(one.target, np.inf), axis=1).mean()
        if moved < LEAST_MOVE_IF_MISSED * extent(one.corners):
            continue
        is_missed = is_missed_by_search(aligner, one)
        if is_missed or moved >= LEAST_MOVE * extent(one.corners):
            last_xy[one.target] = one.corners
            kept.append(_harvested(one, frame.index, is_missed))
            kept = _thinned(kept) if len(kept) >= 2 * MOST_FRAMES else kept
    return Yield(frames, _thinned(kept))


def is_missed_by_search(aligner: Aligner, held: Alignment) -> bool:
    """Whether the search alone would not have found what tracking holds."""
    return not any(
        one.verdict == "aligned"
        and one.target == held.target
        and is_same_object(one.pose, held.pose)
        for one in aligner.search(held.photo)
    )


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
