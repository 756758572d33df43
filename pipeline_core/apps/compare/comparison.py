"""The result of comparing two visits: as objects, as JSON and in words."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

import numpy as np

from pipeline_core.apps.compare.changes import SPOT_CONTRAST, Changes
from pipeline_core.apps.compare.light import Shift
from pipeline_core.apps.compare.regions import Region, drawn
from pipeline_core.apps.listing import printable
from pipeline_core.geometry.plane import Array, project, resizing, shift
from pipeline_core.media.images import size_wh

Result = Literal["changed", "doubtful", "unchanged"]
# Contrast or saturation that has shifted by this factor is more than light usually does.
GREAT_SHIFT = 1.5
# Less may be the measure's own error.
LEAST_PAINT_LOST = 0.1
MOST_IN_A_LINE = 5


@dataclass(frozen=True)
class Visit:
    name: str
    time: datetime | None = None
    # What was wrong with a capture that was made anyway.
    forced: str | None = None

    @property
    def title(self) -> str:
        if self.time is None:
            return self.name
        local = self.time.astimezone()
        return f"{local.day} {local:%B %Y, %H:%M}"


@dataclass(frozen=True)
class Area:
    # Of the target.
    share: float
    area_mm2: float | None
    # The named regions that it touches.
    regions: list[str]

    def __str__(self) -> str:
        area = f" ({self.area_mm2:g} mm²)" if self.area_mm2 else ""
        return f"{self.share:.2%}{area}{self._where}"

    @property
    def _where(self) -> str:
        return f" in {', '.join(self.regions)}" * bool(self.regions)


@dataclass(frozen=True)
class Change(Area):
    """Its `_px` are the comparison's, which are as large as those of the coarser photo."""

    area_px: float
    length_px: float
    length_mm: float | None
    # As a share of the range from black to white. It is negative if the place has darkened.
    contrast: float
    confidence: float
    # In the reference's pixels.
    box: list[float] = field(repr=False)
    # In the later photo's.
    polygon: list[list[float]] = field(repr=False)

    def __str__(self) -> str:
        return f"{self.size}{self._where}"

    @property
    def size(self) -> str:
        if self.length_mm is None:
            return f"{self.length_px:.0f} px long ({self.area_px:.0f} px²)"
        return f"{self.length_mm:g} mm long ({self.area_mm2:g} mm²)"


@dataclass(frozen=True)
class Smallest:
    """The width of the smallest spot of this contrast that would have been listed."""

    size_px: float
    size_mm: float | None
    contrast: float

    def __str__(self) -> str:
        size = f"{self.size_mm:g} mm" if self.size_mm else f"{self.size_px:g} px"
        return f"{size} at {self.contrast:.0%} contrast"


@dataclass(frozen=True)
class Floor:
    """Shorter changes are not listed."""

    mm: float | None = None
    px: float | None = None


class Comparison:
    def __init__(self, before: Visit, after: Visit, changes: Changes, floor: Floor) -> None:
        self.before, self.after, self.changes = before, after, changes
        self._target, level = changes.before.target, changes.slips.level
        self._target_from_view = level.target_from_view
        view_px = np.divide(self._target.wh, np.diag(level.target_from_view)[:2])
        size_mm = self._target.size_mm
        self._whole_px, self._mm_per_px = view_px.prod(), size_mm and np.divide(size_mm, view_px)
        mm = None if self._mm_per_px is None else float(np.mean(self._mm_per_px))
        least_px = max(floor.px or 0, floor.mm / mm if floor.mm and mm else 0)
        # Each listed change, with its outline in the view. The changed ones come first.
        self.listed = [
            (change, region.hull_xy)
            for region in (*changes.changed, *changes.doubtful)
            if (change := self._change(region)).length_px >= least_px
        ]
        self.changed = [change for change, _ in self.listed if change.confidence >= 0.5]
        self.doubtful = [change for change, _ in self.listed if change.confidence < 0.5]
        self.not_seen = Area(**self._area(float(changes.not_seen.mean())), regions=self._hidden())
        smallest_px = max(changes.smallest_px, least_px)
        self.smallest = Smallest(
            round(smallest_px, 1), mm and _short(smallest_px * mm), SPOT_CONTRAST
        )
        self.shift = Shift(*(round(figure, 3) + 0.0 for figure in changes.shift))
        self.paint_lost = changes.paint_lost and round(changes.paint_lost, 3)
        # Why the aligner was uncertain of either photo, if it was.
        self.doubt = changes.after.doubt or changes.before.doubt

    def __repr__(self) -> str:
        return f"Comparison({self.target!r}, {self.headline})"

    @property
    def target(self) -> str:
        return self._target.name

    @property
    def result(self) -> Result:
        if self.changed or (self.paint_lost or 0) >= LEAST_PAINT_LOST:
            return "changed"
        return "doubtful" if self.doubtful or self._has_shifted else "unchanged"

    @property
    def headline(self) -> str:
        parts = [
            _counted(self.changed, "change"),
            f"{self.paint_lost:.0%} of the paint lost" if (self.paint_lost or 0) >= 0.01 else "",
            _counted(self.doubtful, "doubtful region"),
            "a great overall shift" * self._has_shifted,
        ]
        if self.result == "unchanged":
            return "no change" + " where it was seen" * bool(self.not_seen.share)
        return ", ".join(filter(None, parts))

    @property
    def shift_in_words(self) -> str:
        one = self.shift
        return (
            f"brightness {one.brightness:+.0%}, contrast {one.contrast:+.0%}, "
            f"saturation {one.saturation:+.0%}, colour {one.colour:.1f} ΔE"
        )

    @property
    def cautions(self) -> list[str]:
        forced = [one for one in (self.before, self.after) if one.forced]
        lines = [f"{one.title} was captured anyway, despite this: {one.forced}." for one in forced]
        return lines + [f"The alignment is uncertain: {self.doubt}."] * bool(self.doubt)

    def summary(self) -> str:
        lines = [f"{self.before.name} to {self.after.name}: {self.target}: {self.headline}."]
        for label, some in (("Changed", self.changed), ("Doubtful, may be light", self.doubtful)):
            lines += [
                f"{label}: {one}, contrast {one.contrast:+.0%}, confidence {one.confidence:.2f}"
                for one in some[:MOST_IN_A_LINE]
            ]
            if more := some[MOST_IN_A_LINE:]:
                lines.append(f"{label}: {len(more)} more, which are smaller")
        lines.append(
            f"Smallest change that would show: {self.smallest}. Not seen: {self.not_seen}."
        )
        lines.append(f"Overall shift, which light can cause: {self.shift_in_words}.")
        return "\n  ".join(map(printable, lines + self.cautions))

    def to_json(self) -> dict[str, Any]:
        return {
            "before": self.before.name,
            "after": self.after.name,
            "before_time": self.before.time and self.before.time.isoformat(),
            "after_time": self.after.time and self.after.time.isoformat(),
            "target": self.target,
            "result": self.result,
            "changed": list(map(asdict, self.changed)),
            "doubtful": list(map(asdict, self.doubtful)),
            "not_seen": asdict(self.not_seen),
            "smallest": asdict(self.smallest),
            "shift": self.shift._asdict(),
            "paint_lost": self.paint_lost,
            "doubt": self.doubt,
        }

    @property
    def _has_shifted(self) -> bool:
        factors = np.add([self.shift.contrast, self.shift.saturation], 1)
        return bool(np.maximum(factors, 1 / factors).max() >= GREAT_SHIFT)

    def _change(self, region: Region) -> Change:
        hull_xy = region.hull_xy
        target_xy = project(self._target_from_view, hull_xy)
        reference_xy = project(self._target.reference_from_target, target_xy)
        # From the outer edge of one end's pixel to the other's.
        spans = np.abs(hull_xy[:, None] - hull_xy).reshape(-1, 2)
        span = spans[np.hypot(*spans.T).argmax()] + np.sqrt(0.5)
        return Change(
            **self._area(region.area / self._whole_px),
            regions=[name for name in self._target.regions if self._touches(region, name)],
            area_px=float(region.area),
            length_px=round(float(np.hypot(*span)), 1),
            length_mm=self._target.size_mm and _short(np.hypot(*(span * self._mm_per_px))),
            contrast=round(region.contrast / 255, 3),
            # Rounded down, so that a doubtful region stays under a half.
            confidence=int(1000 * region.confidence) / 1000,
            box=np.r_[reference_xy.min(axis=0), reference_xy.max(axis=0)].round(1).tolist(),
            polygon=self.changes.after.warp.to_photo(target_xy).round(1).tolist(),
        )

    def _area(self, share: float) -> dict[str, Any]:
        size_mm = self._target.size_mm
        area_mm2 = size_mm and _short(share * size_mm[0] * size_mm[1])
        return {"share": _short(share), "area_mm2": area_mm2}

    def _touches(self, region: Region, name: str) -> bool:
        corner_xy, side = region.hull_xy.min(axis=0) - 1, 64
        box_from_view = resizing(np.ptp(region.hull_xy, axis=0) + 3, (side, side)) @ shift(
            *-corner_xy
        )
        own = drawn(region.outlines, box_from_view, (side, side))
        return self._overlaps(own, box_from_view @ np.linalg.inv(self._target_from_view), name)

    def _hidden(self) -> list[str]:
        mask = self.changes.not_seen
        mask_from_target = resizing(self._target.wh, size_wh(mask))
        return [
            name for name in self._target.regions if self._overlaps(mask, mask_from_target, name)
        ]

    def _overlaps(self, mask: Array, mask_from_target: Array, name: str) -> bool:
        return bool(
            (mask & drawn([self._target.region_xy(name)], mask_from_target, size_wh(mask))).any()
        )


def _counted(some: Sequence[Change], noun: str) -> str:
    return f"{len(some)} {noun}{'s' * (len(some) > 1)}" * bool(some)


def _short(value: float) -> float:
    """Three digits, since a flake may be a millionth of the target."""
    return float(f"{value:.3g}")
