"""From a guess to an answer: focus, refine and verify, by the kind of target."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from pipeline_core.align.alignment import Alignment
from pipeline_core.align.guess import Guess, Locator
from pipeline_core.align.refine import TextureRefiner
from pipeline_core.align.shapes.keypoint_pass import KeypointPass
from pipeline_core.align.shapes.refine import refine_outline
from pipeline_core.align.symmetry import most_upright
from pipeline_core.align.verify import judge
from pipeline_core.bundle import Thresholds
from pipeline_core.geometry import homography_between
from pipeline_core.images import Pyramid
from pipeline_core.targets.target import Target

# An answer with this much agreement needs no other start or name tried in its place.
SETTLED = 0.75
MOST_SETTLED_SPILL = 0.03
SHAPE_NAMES = 3
# Look-alikes whose scores are this close have not been told apart.
LEAST_LEAD = 0.02


def is_settled(answer: Alignment) -> bool:
    spill = answer.fit.paint.spill if answer.fit.paint else 0
    return answer.verdict == "aligned" and answer.agreement > SETTLED and spill < MOST_SETTLED_SPILL


class Measurer:
    def __init__(
        self, targets: Sequence[Target], thresholds: Thresholds, keypoints: KeypointPass | None
    ) -> None:
        self.thresholds, self.keypoints = thresholds, keypoints
        self._wanted: Mapping[str, Target] = {target.name: target for target in targets}
        self._refiner = TextureRefiner()

    def measure(self, photo: Pyramid, guess: Guess) -> Alignment | None:
        """One refinement from where the guess stands, and its verdict."""
        refine = refine_outline if guess.target.kind == "shape" else self._refiner.refine
        fit = refine(photo, guess)
        return judge(fit, photo, self.thresholds) if fit else None

    def settle(self, photo: Pyramid, starts: Iterable[Guess]) -> Alignment | None:
        """The best account of one object, from starts that are tried until one settles it."""
        answers = []
        for start in starts:
            if self.wants(start.target) and (answer := self.measure(photo, start)):
                answers.append(answer)
                if is_settled(answer):
                    break
        if not answers:
            return None
        best = self._among_look_alikes(photo, max(answers, key=lambda answer: answer.score))
        target = best.pose.target
        on_target_xy = (
            self.keypoints.on_target(target) if self.keypoints and best.fit.paint else None
        )
        fit = replace(best.fit, pose=most_upright(best.pose))
        return replace(best, fit=fit, keypoints_on_target=on_target_xy)

    def wants(self, target: Target) -> bool:
        return self._wanted.get(target.name) is target

    def starts(self, locator: Locator, photo: Pyramid, guess: Guess) -> Iterator[Guess]:
        """Cheapest first. The later ones are made only if the earlier ones do not settle it."""
        if guess.target.kind == "photo":
            if locator.is_firm(guess):
                yield guess
            yield from locator.focus(photo, guess)[:1]
            return
        for closer in locator.focus(photo, guess)[:SHAPE_NAMES]:
            if closer.target.kind == "shape" and self.keypoints:
                yield from filter(None, [self.keypoints.focus(photo, closer)])
            yield closer

    def _among_look_alikes(self, photo: Pyramid, answer: Alignment) -> Alignment:
        names = self.thresholds.look_alikes.get(answer.target, [])
        guesses = (
            Guess(rival, homography_between(rival.corners_xy, answer.corners), answer.pose.support)
            for rival in filter(None, map(self._wanted.get, names))
        )
        rivals = filter(None, (self.measure(photo, guess) for guess in guesses))
        best, *others = sorted([answer, *rivals], key=lambda one: -one.score)
        if others and best.verdict == "aligned" and best.score - others[0].score < LEAST_LEAD:
            return replace(best, reason=f"it cannot be told from {others[0].target}: go closer")
        return best
