"""From where the target is and where it should be, one instruction at a time."""

from dataclasses import dataclass

import numpy as np

from pipeline_core.apps.guide.faults import frame_fault
from pipeline_core.apps.guide.outlines import distance, filling, offsets, squashed_like
from pipeline_core.engine.alignment import Alignment
from pipeline_core.geometry.plane import Array

# Every corner must be this near its place, as a share of the wanted outline's diagonal.
TOLERANCE = 0.02
# The camera is guided a little further in than that, as it may drift before the shutter.
AIM = 0.8
HOLD_FRAMES = 6
STILL = 0.006
# After a picture was refused, the reason is shown for so many frames before the next try.
RETRY_FRAMES = 30
# A camera that has been this near in all its six ways for so many frames, and has come no nearer
# to the outline, has a lens that cannot give it.
NEAR, PATIENCE = 0.06, 40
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
    "differs": "Part of the target is covered, or has changed",
    "blurred": "The picture is blurred: hold still, focus or clean the lens",
    "hold": "Hold still",
    "capture": "Hold still",
}


@dataclass
class Guidance:
    wanted_xy: Array
    frame_wh: tuple[int, int]
    _last: str = "search"
    _last_xy: Array | None = None
    _steady_frames: int = 0
    _refusal: str | None = None
    _nearest: float = np.inf
    _frames_in_vain: int = 0

    def instruct(self, found: Alignment | None) -> str:
        """A key of `SENTENCES`. "capture" comes once the view has held for a few frames."""
        if found is None:
            self._last, self._last_xy, self._steady_frames = "search", None, 0
            return self._last
        move = self.move(found.corners) or frame_fault(found)
        is_still = self._last_xy is not None and distance(found.corners, self._last_xy) < STILL
        self._steady_frames = self._steady_frames + 1 if is_still and not move else 0
        self._last_xy = found.corners
        if self._steady_frames >= (RETRY_FRAMES if self._refusal else HOLD_FRAMES):
            return "capture"
        return move or self._refusal or "hold"

    def tried(self, fault: str | None) -> None:
        """A capture was made, or was refused for this key of `SENTENCES`."""
        self._refusal, self._steady_frames = fault, 0

    def move(self, corners_xy: Array) -> str | None:
        """None when the camera is in place."""
        away = distance(corners_xy, self.wanted_xy)
        if away < TOLERANCE * (AIM if self._last else 0.95):
            self._last, self._nearest, self._frames_in_vain = "", np.inf, 0
            return None
        off, self._refusal = offsets(corners_xy, self.wanted_xy), None
        if np.abs(off * URGENCY).max() < NEAR:
            self._frames_in_vain += 1
            if away < 0.9 * self._nearest:
                self._nearest, self._frames_in_vain = away, 0
            if self._frames_in_vain > PATIENCE:
                self._settle_for(squashed_like(corners_xy, self.wanted_xy))
        cures = [pair[int(amount > 0)] for pair, amount in zip(CURES, off, strict=True)]
        loyalty = np.where(np.equal(cures, self._last), LOYALTY, 1)
        self._last = cures[int((np.abs(off) * URGENCY * loyalty).argmax())]
        return self._last

    def _settle_for(self, outline_xy: Array) -> None:
        is_in_frame = ((outline_xy >= 0) & (outline_xy < self.frame_wh)).all()
        self.wanted_xy = outline_xy if is_in_frame else filling(self.frame_wh, outline_xy)
        self._nearest, self._frames_in_vain = np.inf, 0
