"""Where the target should lie in the frame, and in what ways it is off."""

import numpy as np

from pipeline_core.geometry.plane import Array, box_corners, edge_lengths, extent, project
from pipeline_core.targets.target import Target

MOST_FILL = 0.9
# A reference is from the front if its outline is this near to a rectangle.
FRONTAL = 0.02


def placed_in(frame_wh: tuple[int, int], corners_xy: Array, own_wh: tuple[float, float]) -> Array:
    """An outline from a picture of another size or proportion, at the same place and scale."""
    scale = min(np.divide(frame_wh, own_wh))
    return (corners_xy - np.subtract(own_wh, 1) / 2) * scale + np.subtract(frame_wh, 1) / 2


def filling(frame_wh: tuple[int, int], corners_xy: Array) -> Array:
    """The outline, centred and filling most of the frame."""
    size_xy = np.ptp(corners_xy, axis=0) / MOST_FILL
    centred_xy = corners_xy - (corners_xy.min(axis=0) + corners_xy.max(axis=0)) / 2
    return placed_in(frame_wh, centred_xy + (size_xy - 1) / 2, tuple(size_xy))


def reference_view(
    target: Target, frame_wh: tuple[int, int], reference_wh: tuple[int, int] | None = None
) -> Array:
    """Only a view from the front grows as the camera nears. A slanted one stays as it was taken."""
    corners_xy = project(target.reference_from_target, target.corners_xy)
    top, right, bottom, left = edge_lengths(corners_xy)
    rectangle, seen = _centred(box_corners(0, 0, top + bottom, left + right)), _centred(corners_xy)
    skew = np.abs(seen - rectangle * np.vdot(rectangle, seen) / np.vdot(rectangle, rectangle)).max()
    if reference_wh and skew > FRONTAL * 2 * np.abs(rectangle[0]):
        return placed_in(frame_wh, corners_xy, reference_wh)
    return filling(frame_wh, corners_xy)


def distance(corners_xy: Array, wanted_xy: Array) -> float:
    """Of the farthest corner, as a share of the wanted outline's diagonal."""
    diagonal = np.hypot(*(wanted_xy[:2] - wanted_xy[2:]).T).mean()
    return float(np.hypot(*(corners_xy - wanted_xy).T).max() / diagonal)


def offsets(corners_xy: Array, wanted_xy: Array) -> Array:
    """How far the outline is off in x, y, size, roll and two leans, in units of its half size."""
    roll, terms = _leans_and_squash(corners_xy, wanted_xy)
    shift_xy = (corners_xy - wanted_xy).mean(axis=0) / (extent(corners_xy) / 2)
    size = np.log(extent(corners_xy) / extent(wanted_xy))
    return np.r_[shift_xy, np.sqrt(2) * np.r_[size, roll, terms[:2]]]


def squashed_like(corners_xy: Array, wanted_xy: Array) -> Array:
    """An outline has eight freedoms and a camera six. The lens decides the other two."""
    wanted, terms = _centred(wanted_xy), _leans_and_squash(corners_xy, wanted_xy)[1]
    squashed = wanted + complex(*terms[2:4]) * wanted.conj()
    squashed_xy = np.column_stack([squashed.real, squashed.imag])
    return squashed_xy * extent(wanted_xy) / extent(squashed_xy) + wanted_xy.mean(axis=0)


def _centred(corners_xy: Array) -> Array:
    """As complex numbers, in units of the half size."""
    return (corners_xy - corners_xy.mean(axis=0)) @ (1, 1j) / (extent(corners_xy) / 2)


def _leans_and_squash(corners_xy: Array, wanted_xy: Array) -> tuple[float, Array]:
    """The roll, and what is left without it: perspective, and the squash that it brings."""
    wanted, seen = _centred(wanted_xy), _centred(corners_xy)
    roll = np.angle(np.vdot(wanted, seen))
    left = seen * np.exp(-1j * roll) - wanted
    ways = [wanted * wanted.real, wanted * wanted.imag]
    ways += [way * unit for way in (wanted.conj(), wanted, np.ones(4)) for unit in (1, 1j)]
    basis = np.column_stack(ways)
    terms = np.linalg.lstsq(np.vstack([basis.real, basis.imag]), np.r_[left.real, left.imag])[0]
    return float(roll), terms
