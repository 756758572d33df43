"""How near HomoNav's two passes come by themselves, before any refinement."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pipeline_core.align.guess import Guess, Locator
from pipeline_core.evaluate.examples import Example
from pipeline_core.evaluate.metrics import Answer, Results, credit, outcome
from pipeline_core.images import Pyramid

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
            errors = np.array([error for _, error in results.pairs])
            figures[f"{name}_error"] = WORST * (1 - float(credit(errors, WORST).mean()))
            figures[f"{name}_in_basin"] = results.found_within([BASIN])[0]
        return figures


def score_locator(locator: Locator, examples: Iterable[Example]) -> Passes:
    """Only the best guess of the first search counts."""

    def answers(guess: Guess | None) -> list[Answer]:
        return [Answer(guess.target.name, guess.corners_xy)] if guess else []

    passes = Passes(Results([]), Results([]))
    for example in examples:
        if example.truths:
            photo = Pyramid(example.read())
            guess = next(iter(next(locator.searches(photo))), None)
            passes.first.outcomes.append(outcome(example, answers(guess)))
            passes.second.outcomes.append(
                outcome(example, answers(guess and locator.focus(photo, guess)))
            )
    return passes
