"""How near a locator's two passes come by themselves, before any refinement."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from pipeline_core.engine.locate.homonav import HomoNavLocator
from pipeline_core.engine.locate.search import EncoderLocator
from pipeline_core.engine.proposal import Proposal
from pipeline_core.evaluate.cores import on_each_core
from pipeline_core.evaluate.examples import Example
from pipeline_core.evaluate.metrics import Answer, Method, Outcome, Results, credit, outcome
from pipeline_core.geometry.plane import Array
from pipeline_core.media.pyramid import Pyramid

# The refiner's basin: each corner within about an eighth of the target's size.
BASIN = 25.0
# A miss counts as this error in a mean.
WORST = 100.0

TwoPasses = EncoderLocator | HomoNavLocator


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


def score_locator(locator: TwoPasses, examples: Iterable[Example], cores: int | None = 1) -> Passes:
    """Only the likeliest proposal counts."""

    def both(example: Example) -> tuple[Outcome, Outcome]:
        guess = _first_pass(locator, photo := Pyramid(example.read()))
        focused = _second_pass(locator, photo, guess)
        return outcome(example, _answers(guess), photo.wh), outcome(
            example, _answers(focused), photo.wh
        )

    pairs = on_each_core(both, (example for example in examples if example.truths), cores)
    return Passes(*(Results([pair[number] for pair in pairs]) for number in (0, 1)))


def passes_alone(locator: TwoPasses) -> dict[str, Method]:
    """Each pass with those before it, as timed methods. As in the papers, they have no verdict."""

    def method(passes: int, pixels: Array, _: Example) -> list[Answer]:
        guess = _first_pass(locator, photo := Pyramid(pixels))
        if passes > 1:
            guess = _second_pass(locator, photo, guess)
        return _answers(guess)

    return {f"pass{passes}": partial(method, passes) for passes in (1, 2)}


def _first_pass(locator: TwoPasses, photo: Pyramid) -> Proposal | None:
    return _likeliest(locator.first_pass(photo))


def _second_pass(locator: TwoPasses, photo: Pyramid, guess: Proposal | None) -> Proposal | None:
    return guess and _likeliest(locator.focus(photo, [guess]))


def _likeliest(proposals: list[Proposal]) -> Proposal | None:
    return max(proposals, key=lambda proposal: proposal.probability, default=None)


def _answers(guess: Proposal | None) -> list[Answer]:
    return [Answer(guess.target.name, guess.corners_xy)] if guess else []
