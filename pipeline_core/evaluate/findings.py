"""The gate's answers, counted by target and by condition, and where they fall short."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline_core.evaluate.examples import Truth
from pipeline_core.evaluate.metrics import Outcome, Results, is_found
from pipeline_core.geometry.plane import extent, homography_between, project
from pipeline_core.targets.target import Target

# Standard errors in a 95% interval.
Z = 1.96


@dataclass(frozen=True)
class Rate:
    found: int
    total: int

    @classmethod
    def of(cls, hits: Iterable[bool]) -> "Rate":
        return cls(sum(listed := list(hits)), len(listed))

    @property
    def share(self) -> float:
        return self.found / max(1, self.total)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, which holds for few pictures and for shares near 1."""
        spread = Z * math.sqrt(self.found * (1 - self.share) + Z**2 / 4)
        low, high = ((self.found + Z**2 / 2 + s) / (self.total + Z**2) for s in (-spread, spread))
        return max(0.0, low), min(1.0, high)

    def __str__(self) -> str:
        return f"{self.found} of {self.total}"


class Trial(NamedTuple):
    """One target in one picture."""

    target: Target
    truth: Truth
    outcome: Outcome
    is_found: bool
    is_found_by_shipped: bool


class Condition(NamedTuple):
    title: str
    # None where it is not known.
    measure: Callable[[Trial], float | None]
    edges: Sequence[float]
    unit: str
    advice: str

    def band(self, index: int) -> str:
        if index == 0:
            return f"under {self.edges[0]:g}{self.unit}"
        if index == len(self.edges):
            return f"over {self.edges[-1]:g}{self.unit}"
        return f"{self.edges[index - 1]:g} to {self.edges[index]:g}{self.unit}"


def size_percent(trial: Trial) -> float:
    return 100 * extent(trial.truth.corners_xy) / trial.outcome.diagonal_px


def tilt_degrees(trial: Trial) -> float:
    """From how much the view is foreshortened at the target's centre."""
    own_xy = trial.target.corners_xy
    around_xy = own_xy.mean(axis=0) + np.array([[0, 0], [1, 0], [0, 1]])
    seen_xy = project(homography_between(own_xy, trial.truth.corners_xy), around_xy)
    longer, shorter = np.linalg.svd(seen_xy[1:] - seen_xy[0], compute_uv=False)
    return math.degrees(math.acos(shorter / (longer + 1e-12)))


CONDITIONS = (
    Condition(
        "Size",
        size_percent,
        (7, 12, 24),
        "% of the diagonal",
        "Take photos from a distance at which more is found, or put that size well inside "
        "homonav.views.size.",
    ),
    Condition(
        "Tilt",
        tilt_degrees,
        (25, 45, 60),
        "°",
        "Lower homonav.views.least_squash, or for road markings raise homonav.views.dashcam.",
    ),
    Condition(
        "Blur",
        lambda trial: trial.truth.blur_px,
        (0.6, 1.1),
        " px",
        "Harvest video from your own camera, or put its blurred photos in labelled/train.",
    ),
    Condition(
        "Worn or hidden",
        lambda trial: None if trial.truth.lost is None else 100 * trial.truth.lost,
        (5, 15, 30),
        "%",
        "Raise homonav.views.wear for shapes, or homonav.views.occlusion for photo targets.",
    ),
)
TARGET_ADVICE = (
    "Give a sharper or more detailed reference, harvest a video of it, or put photos of it in "
    "labelled/train."
)
WRONG_ADVICE = (
    "Add the thing that is taken for a target as a target of its own, or put photos of it in "
    "backgrounds."
)
DOUBT_ADVICE = (
    "Training improves the search, and not the verdict. Take closer or sharper photos, or read "
    "the uncertain answers too."
)
BUDGET_ADVICE = "Train for longer, with homonav.steps or the profile full."


class Tally(NamedTuple):
    name: str
    trained: Rate
    shipped: Rate

    @classmethod
    def of(cls, name: str, trials: Sequence[Trial]) -> "Tally":
        return cls(
            name,
            Rate.of(t.is_found for t in trials),
            Rate.of(t.is_found_by_shipped for t in trials),
        )


class Weakness(NamedTuple):
    what: str
    advice: str


@dataclass(frozen=True)
class Findings:
    """Of one kind of picture."""

    title: str
    trials: list[Trial]
    sift: Mapping[str, Rate]

    @property
    def overall(self) -> Tally:
        return Tally.of("All", self.trials)

    @property
    def by_target(self) -> list[Tally]:
        """The worst first."""
        groups = defaultdict(list)
        for trial in self.trials:
            groups[trial.target.name].append(trial)
        tallies = (Tally.of(name, trials) for name, trials in groups.items())
        return sorted(tallies, key=lambda tally: (tally.trained.share, tally.name))

    def by(self, condition: Condition) -> list[Tally]:
        groups = defaultdict(list)
        for trial in self.trials:
            if (value := condition.measure(trial)) is not None:
                groups[bisect(condition.edges, value)].append(trial)
        return [Tally.of(condition.band(index), groups[index]) for index in sorted(groups)]

    @property
    def weaknesses(self) -> list[Weakness]:
        found = [
            Weakness(f"{c.title.lower()} {tally.name}: found in {tally.trained}", c.advice)
            for c in CONDITIONS
            for tally in self._standing_out(self.by(c))
        ]
        found += [
            Weakness(f"{tally.name}: found in {tally.trained}", TARGET_ADVICE)
            for tally in self._standing_out(self.by_target)
        ]
        doubts = [t.outcome.doubt_of(t.truth) for t in self.trials if not t.is_found]
        if not found and (missed := doubts.count("")):
            found.append(Weakness(f"{missed} missed, with no one cause", BUDGET_ADVICE))
        if doubted := sum(map(bool, doubts)):
            found.append(Weakness(f"{doubted} in the right place but uncertain", DOUBT_ADVICE))
        return found

    def _standing_out(self, tallies: Iterable[Tally]) -> list[Tally]:
        """Found less often than the whole, beyond noise."""
        share = self.overall.trained.share
        return [tally for tally in tallies if tally.trained.interval[1] < share]


def trials_of(sides: Mapping[str, Results], targets: Sequence[Target]) -> list[Trial]:
    """`sides` are the gate's."""
    by_name = {target.name: target for target in targets}
    return [
        Trial(by_name[truth.target], truth, ours, is_found(truth, error), is_found(truth, other))
        for ours, theirs in zip(
            sides["candidate"].outcomes, sides["opponent"].outcomes, strict=True
        )
        for truth, error, other in zip(ours.example.truths, ours.errors, theirs.errors, strict=True)
    ]


def rates_by_target(results: Results) -> dict[str, Rate]:
    hits = defaultdict(list)
    for truth, error in results.pairs:
        hits[truth.target].append(is_found(truth, error))
    return {name: Rate.of(own) for name, own in hits.items()}
