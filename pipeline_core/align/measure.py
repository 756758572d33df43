"""From a guess to an answer: focus, refine and verify, by the kind of target."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline_core.align.alignment import Alignment
from pipeline_core.align.guess import Guess, Locator
from pipeline_core.align.refine import TextureRefiner
from pipeline_core.align.shapes.keypoint_pass import KeypointPass
from pipeline_core.align.shapes.paint import PaintView
from pipeline_core.align.shapes.refine import refine_outline
from pipeline_core.align.shapes.silhouettes import Silhouettes
from pipeline_core.align.symmetry import most_upright
from pipeline_core.align.verify import judge
from pipeline_core.bundle import Thresholds
from pipeline_core.geometry import UNIT_CORNERS, box_corners, homography_between, project
from pipeline_core.images import Pyramid
from pipeline_core.targets.target import Target, of_kind

# An answer with this much agreement needs no other start or name tried in its place.
SETTLED = 0.75
MOST_SETTLED_SPILL = 0.03
NETWORK_NAMES, SILHOUETTE_NAMES = 2, 3
GROWTHS = [box_corners(*side) for side in np.diag([-0.14, -0.14, 0.14, 0.14])[::-1]]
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
        self._silhouettes = Silhouettes(of_kind(targets, "shape"), range(0, 360, 10), [0])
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
        best = max(answers, key=lambda answer: answer.score)
        best = (
            self._regrown(photo, best) if best.fit.paint else self._among_look_alikes(photo, best)
        )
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
        closer = [
            g for g in locator.focus(photo, guess)[:NETWORK_NAMES] if g.target.kind == "shape"
        ]
        for start in closer:
            yield from self._by_keypoints(photo, start)
            yield start
        # Wear can make one shape look like another to the network, which is surer of the place.
        if closer and closer[0].support >= self.thresholds.least_worn_support:
            view = PaintView.of(photo, closer[0])
            for pose in self._silhouettes.poses(view.blob, view.photo_from_frame, SILHOUETTE_NAMES):
                yield from self._by_keypoints(photo, replace(pose, support=closer[0].support))

    def _by_keypoints(self, photo: Pyramid, guess: Guess) -> Iterator[Guess]:
        if self.keypoints and (moved := self.keypoints.focus(photo, guess)):
            yield moved

    def _regrown(self, photo: Pyramid, answer: Alignment) -> Alignment:
        """A fit may stop at a gap in worn paint. Grow it towards each side, and let it settle."""
        if is_settled(answer) or answer.pose.support < self.thresholds.least_worn_support:
            return answer
        shape = answer.pose.target
        for growth in GROWTHS:
            grown = homography_between(
                shape.corners_xy, project(shape.target_from_unit, UNIT_CORNERS + growth)
            )
            start = Guess(shape, answer.pose.photo_from_target @ grown, answer.pose.support)
            other = self.measure(photo, start) if start.is_plausible else None
            answer = other if other and other.score > answer.score else answer
            if is_settled(answer):
                break
        return answer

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
