"""The one scorer of alignments. A miss stays in every denominator."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from pipeline_core.evaluate.cores import on_each_core
from pipeline_core.evaluate.examples import Example, Truth
from pipeline_core.geometry.plane import Array, extent, project, shift, stretch
from pipeline_core.media.drawing import BLUE, ORANGE, Colour, with_outlines
from pipeline_core.media.images import size_wh
from pipeline_core.media.pyramid import Pyramid

FOUND_BELOW = 5.0
WRONG_FROM = 15.0

Measure = Literal["size", "diag"]


class Answer(NamedTuple):
    target: str
    corners_xy: Array
    # Why it is uncertain, if it is. Then it neither finds a target nor is wrong.
    doubt: str = ""
    # Whether it took the aligner's second try.
    is_late: bool = False


# A method sees the example only so that a peer can be told which target to look for.
Method = Callable[[Array, Example], list[Answer]]


def size_error(corners_xy: Array, true_xy: Array) -> float:
    """HomoNav's E_size: the root of the summed squared corner errors, in percent of the size."""
    return 100 * float(np.linalg.norm(corners_xy - true_xy)) / extent(true_xy)


def _error(answer: Answer, truth: Truth) -> float:
    if answer.target != truth.target:
        return np.inf
    return size_error(answer.corners_xy, truth.nearest_xy(answer.corners_xy))


def is_found(truth: Truth, error: float) -> bool:
    return error < (WRONG_FROM if truth.is_rough else FOUND_BELOW)


@dataclass(frozen=True)
class Outcome:
    """One method on one photo."""

    example: Example
    answers: list[Answer]
    errors: list[float]
    wrong: int
    ms: float
    diagonal_px: float
    doubted: list[Answer]

    @property
    def is_late(self) -> bool:
        return any(answer.is_late for answer in self.answers)

    def doubt_of(self, truth: Truth) -> str:
        """That of an uncertain answer which would otherwise have found it."""
        near = (one for one in self.doubted if is_found(truth, _error(one, truth)))
        return next((one.doubt for one in near), "")

    def close_up(self, side: int) -> Array:
        """The overlay of only the part round its truths and answers, which may be a few pixels."""
        photo = Pyramid(self.example.read())
        quads = [corners_xy for corners_xy, _ in self._outlines]
        low, high = (f(np.concatenate(quads), axis=0).clip(0, photo.wh) for f in (np.min, np.max))
        span = min(max(photo.wh), max(1.8 * (high - low).max(), side / 3))
        photo_from_view = shift(*(low + high - span) / 2) @ stretch(span / side, span / side)
        view = Pyramid(photo.view(photo_from_view, (side, side), cv2.BORDER_CONSTANT))
        moved = [(project(np.linalg.inv(photo_from_view), xy), c) for xy, c in self._outlines]
        return with_outlines(view, moved, side)

    def overlay(self, longest_side: int) -> Array:
        return with_outlines(Pyramid(self.example.read()), self._outlines, longest_side)

    @property
    def _outlines(self) -> list[tuple[Array, Colour]]:
        truths = [(truth.corners_xy, BLUE) for truth in self.example.truths]
        return truths + [(answer.corners_xy, ORANGE) for answer in self.answers]


def outcome(
    example: Example, answers: list[Answer], wh: tuple[int, int], ms: float = 0.0
) -> Outcome:
    """Each truth takes its nearest answer. Answers that no truth takes are wrong."""
    sure = [answer for answer in answers if not answer.doubt]
    untaken, errors = dict(enumerate(sure)), []
    for truth in example.truths:
        error, index = min(
            ((_error(answer, truth), index) for index, answer in untaken.items()),
            default=(np.inf, -1),
        )
        errors.append(error)
        if error < WRONG_FROM:
            del untaken[index]
    wrong = sum(answer.target not in example.also for answer in untaken.values())
    doubted = [answer for answer in answers if answer.doubt]
    return Outcome(example, sure, errors, wrong, ms, float(np.hypot(*wh)), doubted)


@dataclass(frozen=True)
class Results:
    outcomes: list[Outcome]

    @property
    def pairs(self) -> list[tuple[Truth, float]]:
        return [p for o in self.outcomes for p in zip(o.example.truths, o.errors, strict=True)]

    def errors(self, measure: Measure = "size") -> Array:
        """E_size, or E_diag: the same distance in percent of the photo's diagonal."""
        errors = np.array([error for _, error in self.pairs])
        if measure == "size":
            return errors
        return errors * [
            extent(truth.corners_xy) / o.diagonal_px
            for o in self.outcomes
            for truth in o.example.truths
        ]

    @property
    def wrong(self) -> int:
        return sum(outcome.wrong for outcome in self.outcomes)

    @property
    def summary(self) -> dict[str, float]:
        errors = self.errors()
        figures = {"targets": float(len(errors)), "wrong": float(self.wrong)}
        if len(errors):
            figures["auc"] = 100 * float(credit(errors).mean())
            figures["auc_diag"] = 100 * float(credit(self.errors("diag")).mean())
            figures["found"] = 100 * float(np.mean([is_found(*pair) for pair in self.pairs]))
            figures["median"] = float(np.median(errors))
        if self.outcomes:
            figures["ms"] = float(np.median([outcome.ms for outcome in self.outcomes]))
            figures["fps"] = 1e3 / max(1e-3, figures["ms"])
        return {key: value for key, value in figures.items() if np.isfinite(value)}

    def found_within(
        self, limits: Sequence[float] | Array, measure: Measure = "size"
    ) -> list[float]:
        """The error curve: the percentage of targets within each limit."""
        errors = self.errors(measure)
        return [100 * float(np.sum(errors <= limit)) / max(1, len(errors)) for limit in limits]


def credit(errors: Array, limit: float = FOUND_BELOW) -> Array:
    """Each error's share of the area under the error curve: 1 when exact, 0 from the limit on."""
    return np.clip(1 - errors / limit, 0, 1)


def run_methods(
    methods: Mapping[str, Method], examples: Iterable[Example], cores: int | None = None
) -> dict[str, Results]:
    """Photo by photo, so that every method is timed under the same load."""

    def timed(method: Method, pixels: Array, example: Example) -> Outcome:
        started = time.perf_counter()
        answers = method(pixels, example)
        return outcome(example, answers, size_wh(pixels), 1e3 * (time.perf_counter() - started))

    def run_all(example: Example) -> dict[str, Outcome]:
        pixels = example.read()
        return {name: timed(method, pixels, example) for name, method in methods.items()}

    outcomes = on_each_core(run_all, examples, cores)
    return {name: Results([by_method[name] for by_method in outcomes]) for name in methods}
