"""One marking from its sightings: following it through a video, and their vote on it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pipeline_core.geometry.plane import Array, edge_lengths, extent

# In a video, a sighting is of the same marking if it comes this soon, this near to where it is
# expected, as a share of the frame, and at about the expected size, as the log of a ratio.
SAME_WITHIN_SECONDS, SAME_WITHIN_SHARE, SAME_WITHIN_GROWTH = 0.7, 0.3, 0.9
# What another name costs, against those limits, which each cost 1.
OTHER_NAME_COST = 0.3
UNCERTAIN_VOTE = 0.3
# The approach is judged by the last few sightings, and is not followed for longer than this.
APPROACH_SIGHTINGS, LONGEST_APPROACH_SECONDS = 5, 4


@dataclass(frozen=True, eq=False)
class Sighting:
    path: Path
    # As `align --json` prints it.
    line: dict[str, Any]
    frame_px: int
    # Links, from the page.
    picture: str | None
    overlay: str | None

    @property
    def seconds(self) -> float:
        return float(self.line["seconds"])

    @property
    def is_aligned(self) -> bool:
        return bool(self.line["verdict"] == "aligned")

    @cached_property
    def corners_xy(self) -> Array:
        return np.array(self.line["corners"])

    @cached_property
    def state(self) -> Array:
        """Its centre as a share of the frame, and the log of its size."""
        centre_xy = self.corners_xy.mean(axis=0) / self.frame_px
        return np.append(centre_xy, np.log(extent(self.corners_xy)))

    @property
    def vote(self) -> float:
        """A nearer view shows more."""
        return extent(self.corners_xy) * (1 if self.is_aligned else UNCERTAIN_VOTE)


@dataclass(eq=False)
class Marking:
    sightings: list[Sighting]

    def distance_to(self, new: Sighting) -> float:
        """Infinite if the sighting cannot be of this marking."""
        before, last = self.sightings[-2:][0], self.sightings[-1]
        if not 0 < (elapsed := new.seconds - last.seconds) < SAME_WITHIN_SECONDS:
            return np.inf
        interval = last.seconds - before.seconds
        move = (last.state - before.state) * (elapsed / interval if interval else 0)
        *off_xy, growth = new.state - last.state - move
        # Once its way is known, it can be off only by how much it speeds up as it nears.
        reach = SAME_WITHIN_SHARE / 4 + np.hypot(*move[:2]) if interval else SAME_WITHIN_SHARE
        shares = np.hypot(*off_xy) / reach, abs(growth) / SAME_WITHIN_GROWTH
        is_renamed = new.line["target"] != last.line["target"]
        return float(sum(shares) + OTHER_NAME_COST * is_renamed) if max(shares) < 1 else np.inf

    @property
    def agreeing(self) -> list[Sighting]:
        """The sightings under the name that wins the vote."""
        votes: Counter[str] = Counter()
        for sighting in self.sightings:
            votes[sighting.line["target"]] += round(sighting.vote)
        ((name, _),) = votes.most_common(1)
        return [sighting for sighting in self.sightings if sighting.line["target"] == name]

    @property
    def best(self) -> Sighting:
        return max(self.agreeing, key=lambda sighting: (sighting.is_aligned, sighting.vote))

    def voted(self, figure: str) -> float:
        """The weighted median, which a wiper or a glare in one frame does not move."""
        ranked = sorted(self.agreeing, key=lambda sighting: sighting.line[figure])
        below = np.cumsum([sighting.vote for sighting in ranked])
        return float(ranked[np.searchsorted(below, below[-1] / 2)].line[figure])

    @property
    def passed_at_seconds(self) -> float:
        """When the camera is over it. Its distance goes as one over its width, for any lens."""
        recent, last = self.agreeing[-APPROACH_SIGHTINGS:], self.sightings[-1].seconds
        if len(recent) < 2:
            return last
        distances = [1 / edge_lengths(sighting.corners_xy)[::2].sum() for sighting in recent]
        speed, distance = np.polyfit([one.seconds - last for one in recent], distances, 1)
        is_approaching = -speed * LONGEST_APPROACH_SECONDS > distance > 0
        return last - distance / speed if is_approaching else last
