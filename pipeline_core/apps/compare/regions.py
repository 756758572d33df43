"""Pieces from every tile and scale, joined into the regions that a person would count."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pipeline_core.apps.compare.pieces import Piece
from pipeline_core.geometry.plane import Array, project, resizing
from pipeline_core.media.images import scaled_wh

# Pieces meet on a map of at most so many pixels.
MAP_PIXELS = 4e6
JOINING_PX = 5
# A scale that has this share of the greatest mass has seen the whole of a change.
WHOLE = 0.7
# Where light has made so many doubtful regions, a change is so many times clearer than the last.
MANY_DOUBTS, OVER_DOUBTS = 3, 2.0


@dataclass(frozen=True)
class Region:
    """In view pixels."""

    outlines: list[Array]
    area: float
    # In grey levels. It is negative if the place has darkened.
    contrast: float
    clarity: float

    @property
    def hull_xy(self) -> Array:
        return cv2.convexHull(np.vstack(self.outlines).astype(np.float32))[:, 0]

    @property
    def confidence(self) -> float:
        """A half where a doubtful region becomes a change."""
        return self.clarity**3 / (1 + self.clarity**3)


def joined(pieces: Sequence[Piece], view_wh: tuple[int, int]) -> tuple[list[Region], list[Region]]:
    """The changed regions and the doubtful ones, each with the largest first."""
    wh = scaled_wh(view_wh, min(1.0, np.sqrt(MAP_PIXELS / np.prod(view_wh))))
    map_from_view = resizing(view_wh, wh)

    def under(picture: Array, piece: Piece) -> Array:
        x, y = _rounded(np.vstack(piece.outlines), map_from_view).clip(0, np.subtract(wh, 1)).T
        return picture[y, x]

    def grouped(some: Sequence[Piece]) -> tuple[list[Region], Array]:
        covered = drawn((o for piece in some for o in piece.outlines), map_from_view, wh)
        covered = cv2.dilate(covered, np.ones((JOINING_PX, JOINING_PX)))
        labels, groups = cv2.connectedComponents(covered)[1], defaultdict(list)
        for piece in some:
            # A piece may have crumbs apart from its body.
            groups[np.bincount(under(labels, piece)).argmax()].append(piece)
        return sorted(map(_measured, groups.values()), key=lambda region: -region.area), covered

    def parted(some: Sequence[Piece]) -> tuple[list[Region], list[Region]]:
        changed, covered = grouped([piece for piece in some if piece.clarity >= 1])
        # A change that one scale is sure of is often doubtful at another.
        covered = cv2.dilate(covered, np.ones((JOINING_PX, JOINING_PX)))
        unsure = [one for one in some if one.clarity < 1 and under(covered, one).mean() < 0.5]
        return changed, grouped(unsure)[0]

    changed, doubtful = parted(pieces)
    doubts = sorted(region.clarity for region in doubtful)
    if len(doubts) >= MANY_DOUBTS and (bar := OVER_DOUBTS * doubts[-MANY_DOUBTS]) > 1:
        return parted([replace(piece, clarity=piece.clarity / bar) for piece in pieces])
    return changed, doubtful


def drawn(outlines: Iterable[Array], map_from_view: Array, wh: tuple[int, int]) -> Array:
    """A map with 1 inside any of them."""
    picture = np.zeros(wh[::-1], np.uint8)
    for outline in outlines:
        cv2.fillPoly(picture, [_rounded(outline, map_from_view)], (1,))
    return picture


def _rounded(points_xy: Array, map_from_view: Array) -> Array:
    return project(map_from_view, points_xy).round().astype(np.int32)


def _measured(pieces: Sequence[Piece]) -> Region:
    masses: dict[int, float] = defaultdict(float)
    for piece in pieces:
        masses[piece.scale] += piece.mass
    scale = min(scale for scale, mass in masses.items() if mass >= WHOLE * max(masses.values()))
    own = [piece for piece in pieces if piece.scale == scale]
    return Region(
        [outline for piece in pieces if piece.scale <= scale for outline in piece.outlines],
        sum(piece.area for piece in own),
        max(own, key=lambda piece: piece.mass).contrast,
        max(piece.clarity for piece in pieces),
    )
