"""From where the target is and where it should be, one instruction at a time."""

from dataclasses import dataclass

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.reasons import BLURRED, beside_reference, glare_share, sharpness
from pipeline_core.geometry.plane import Array, extent, project
from pipeline_core.targets.target import Target

# Every corner must be this near its place, as a share of the wanted outline's diagonal.
TOLERANCE = 0.02
# The camera is guided a little further in than that, as it may drift before the shutter.
AIM = 0.8
MOST_FILL = 0.9
HOLD_FRAMES = 6
STILL = 0.006
MOST_GLARE = 0.05
LEAST_AGREEMENT = 0.5
# An instruction stays until another matters this much more, so that it does not flicker.
LOYALTY = 1.5

# For each way in which the outline can be off: what to do if it is off by less, and by more.
CURES = (
    ("left", "right"),
    ("up", "down"),
    ("closer", "back"),
    ("turn-left", "turn-right"),
    ("tilt-left", "tilt-right"),
    ("tilt-up", "tilt-down"),
)
# Tilting shifts the outline a lot and mends it only a little, so it would never come first.
URGENCY = np.array([1, 1, 1, 1, 2.5, 2.5])
SENTENCES = {
    "search": "Point the camera at the target",
    "left": "Move left",
    "right": "Move right",
    "up": "Move up",
    "down": "Move down",
    "closer": "Move closer",
    "back": "Move back",
    "turn-left": "Turn the camera anticlockwise",
    "turn-right": "Turn the camera clockwise",
    "tilt-left": "Tilt the camera to point left",
    "tilt-right": "Tilt the camera to point right",
    "tilt-up": "Tilt the camera to point up",
    "tilt-down": "Tilt the camera to point down",
    "glare": "There is glare: shade the target or move the light",
    "hidden": "Something hides the target",
    "blurred": "Hold still while the camera focuses",
    "hold": "Hold still",
    "capture": "Hold still",
}


def placed_in(frame_wh: tuple[int, int], corners_xy: Array, own_wh: tuple[float, float]) -> Array:
    """An outline from a picture of another size or proportion, at the same place and scale."""
    scale = min(np.divide(frame_wh, own_wh))
    return (corners_xy - np.subtract(own_wh, 1) / 2) * scale + np.subtract(frame_wh, 1) / 2


def reference_view(target: Target, frame_wh: tuple[int, int]) -> Array:
    """The target as its reference shows it, centred and filling most of the frame."""
    corners_xy = project(target.reference_from_target, target.corners_xy)
    size_xy = np.ptp(corners_xy, axis=0) / MOST_FILL
    centred_xy = corners_xy - (corners_xy.min(axis=0) + corners_xy.max(axis=0)) / 2
    return placed_in(frame_wh, centred_xy + (size_xy - 1) / 2, tuple(size_xy))


def distance(corners_xy: Array, wanted_xy: Array) -> float:
    """Of the farthest corner, as a share of the wanted outline's diagonal."""
    diagonal = np.hypot(*(wanted_xy[:2] - wanted_xy[2:]).T).mean()
    return float(np.hypot(*(corners_xy - wanted_xy).T).max() / diagonal)


def offsets(corners_xy: Array, wanted_xy: Array) -> Array:
    """How far the outline is off in each way of `CURES`, in units of its half size."""
    wanted, seen = (
        (xy - xy.mean(axis=0)) @ (1, 1j) / (extent(xy) / 2) for xy in (wanted_xy, corners_xy)
    )
    roll = np.angle(np.vdot(wanted, seen))
    # With shift, size and roll taken out, perspective is left, and the squash that it brings.
    left = seen * np.exp(-1j * roll) - wanted
    basis = np.column_stack(
        [wanted * wanted.real, wanted * wanted.imag, np.ones(4), np.full(4, 1j)]
    )
    basis = np.column_stack([basis, wanted, 1j * wanted, wanted.conj(), 1j * wanted.conj()])
    lean = np.linalg.lstsq(
        np.vstack([basis.real, basis.imag]), np.r_[left.real, left.imag], rcond=None
    )[0]
    shift_xy = (corners_xy - wanted_xy).mean(axis=0) / (extent(corners_xy) / 2)
    size = np.log(extent(corners_xy) / extent(wanted_xy))
    return np.array([*shift_xy, np.sqrt(2) * size, np.sqrt(2) * roll, *(np.sqrt(2) * lean[:2])])


def picture_fault(found: Alignment) -> str | None:
    """What would spoil a capture from the right place."""
    if found.paint_left is not None:
        return None
    seen, reference = beside_reference(found.pose, found.photo, min(192, extent(found.corners)))
    if glare_share(seen, reference) > MOST_GLARE:
        return "glare"
    if sharpness(seen) < BLURRED * sharpness(reference):
        return "blurred"
    return "hidden" if found.agreement < LEAST_AGREEMENT else None


@dataclass
class Guidance:
    _last: str = "search"
    _last_xy: Array | None = None
    _steady_frames: int = 0

    def instruct(self, found: Alignment | None, wanted_xy: Array) -> str:
        """A key of `SENTENCES`. "capture" comes once the view has held for a few frames."""
        if found is None or found.reason:
            self._last, self._last_xy, self._steady_frames = "search", None, 0
            return self._last
        move = self.move(found.corners, wanted_xy) or picture_fault(found)
        is_still = self._last_xy is not None and distance(found.corners, self._last_xy) < STILL
        self._steady_frames = self._steady_frames + 1 if is_still and not move else 0
        self._last_xy = found.corners
        return move or ("capture" if self._steady_frames >= HOLD_FRAMES else "hold")

    def move(self, corners_xy: Array, wanted_xy: Array) -> str | None:
        """None when the camera is in place."""
        if distance(corners_xy, wanted_xy) < TOLERANCE * (AIM if self._last else 0.95):
            self._last = ""
            return None
        off = offsets(corners_xy, wanted_xy)
        cures = [pair[int(amount > 0)] for pair, amount in zip(CURES, off, strict=True)]
        loyalty = np.where(np.equal(cures, self._last), LOYALTY, 1)
        self._last = cures[int((np.abs(off) * URGENCY * loyalty).argmax())]
        return self._last
