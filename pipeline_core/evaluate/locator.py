"""How near HomoNav's two passes come by themselves, before any refinement."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from pipeline_core.engine.locate.homonav import NetworkLocator
from pipeline_core.engine.proposal import Guess
from pipeline_core.engine.shape.keypoint_pass import KeypointPass
from pipeline_core.evaluate.examples import Example
from pipeline_core.evaluate.metrics import Answer, Method, Results, credit, outcome
from pipeline_core.geometry.plane import Array
from pipeline_core.media.pyramid import Pyramid

# The refiner's basin: each corner within about an eighth of the target's size.
BASIN = 25.0
# A miss counts as this error in a mean.
WORST = 100.0


@dataclass(frozen=True)
class Passes:
    first: Results
    second: Results

    @property
    def overall(self) -> dict[str, float]:
        figures = {}
        for name, results in (("pass1", self.first), ("pass2", self.second)):
            errors = results.errors()
            figures[f"{name}_error"] = WORST * (1 - float(credit(errors, WORST).mean()))
            figures[f"{name}_in_basin"] = results.found_within([BASIN])[0]
        return figures


def score_locator(locator: NetworkLocator, examples: Iterable[Example]) -> Passes:
    """Only the best guess of the first search counts."""

    passes = Passes(Results([]), Results([]))
    for example in examples:
        if example.truths:
            photo = Pyramid(example.read())
            guess = _first_pass(locator, photo)
            focused = _second_pass(locator, photo, guess)
            passes.first.outcomes.append(outcome(example, _answers(guess), photo.wh))
            passes.second.outcomes.append(outcome(example, _answers(focused), photo.wh))
    return passes


def passes_alone(locator: NetworkLocator, keypoints: KeypointPass | None) -> dict[str, Method]:
    """Each pass with those before it, as timed methods. As in the papers, they have no verdict."""

    def method(passes: int, pixels: Array, _: Example) -> list[Answer]:
        guess = _first_pass(locator, photo := Pyramid(pixels))
        if passes > 1:
            guess = _second_pass(locator, photo, guess)
        if passes > 2 and keypoints and guess and guess.target.kind == "shape":
            guess = keypoints.focus(photo, guess)
        return _answers(guess)

    names = ["pass1", "pass2", *["keypoints"] * bool(keypoints)]
    return {name: partial(method, passes) for passes, name in enumerate(names, 1)}


def _first_pass(locator: NetworkLocator, photo: Pyramid) -> Guess | None:
    guesses = next(locator.searches(photo)) + locator.large_shapes(photo)
    return max(guesses, key=lambda guess: guess.support, default=None)


def _second_pass(locator: NetworkLocator, photo: Pyramid, guess: Guess | None) -> Guess | None:
    return guess and next(iter(locator.focus(photo, guess)), None)


def _answers(guess: Guess | None) -> list[Answer]:
    return [Answer(guess.target.name, guess.corners_xy)] if guess else []
