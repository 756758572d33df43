"""From a guess to an answer: focus, refine and verify, by the kind of target."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.judge import judge
from pipeline_core.engine.proposal import Guess, Locator
from pipeline_core.engine.shape.joined import joined_paint
from pipeline_core.engine.shape.keypoint_pass import KeypointPass
from pipeline_core.engine.shape.paint import PaintView
from pipeline_core.engine.shape.refine import refine_outline
from pipeline_core.engine.shape.restarts import MOST_STRAY, WHOLE, best_restart
from pipeline_core.engine.shape.silhouettes import Silhouettes
from pipeline_core.engine.symmetry import mirrorings, most_upright, reflected
from pipeline_core.engine.texture.refine import TextureRefiner
from pipeline_core.geometry.plane import extent, homography_between
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import Thresholds
from pipeline_core.targets.target import Target, of_kind

# An answer with this much agreement needs no other start or name tried in its place.
SETTLED = 0.75
MOST_SETTLED_SPILL = 0.03
# Of the outline that agrees, this share must do so exactly.
LEAST_EXACT_SHARE = 0.85
DISTANT_PX = 80
# How many names are tried for one shape.
NETWORK_NAMES, SILHOUETTE_NAMES = 2, 3
# Turned poses whose agreements are this close are both true.
ALIKE = {"photo": 0.005, "shape": 0.04}
# Look-alikes whose scores are this close have not been told apart.
LEAST_LEAD = 0.02


def is_settled(answer: Alignment) -> bool:
    spill = answer.fit.paint.spill if answer.fit.paint else 0
    return answer.verdict == "aligned" and answer.agreement > SETTLED and spill < MOST_SETTLED_SPILL


def leaves_nothing(answer: Alignment) -> bool:
    """Whether there is no paint beside a shape that another pose or name might explain."""
    paint = answer.fit.paint
    if paint is None:
        return is_settled(answer)
    is_loose = paint.exact < LEAST_EXACT_SHARE * answer.agreement
    if is_settled(answer) and not is_loose and paint.stray <= MOST_STRAY:
        return True
    # Close up, a sibling design may fit better, and paint nearby may be a branch that wore loose.
    is_distant = extent(answer.corners) < DISTANT_PX
    is_whole = paint.likeness > WHOLE and paint.spill < MOST_SETTLED_SPILL
    return answer.verdict == "aligned" and is_whole and is_distant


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
        answers, is_close = [], True
        for start in starts:
            is_close &= start.is_close
            if self.wants(start.target) and (answer := self.measure(photo, start)):
                answers.append(answer)
                if leaves_nothing(answer):
                    break
        if not answers:
            return None
        best = max(answers, key=lambda answer: answer.score)
        if best.fit.paint is None:
            best = self._among_look_alikes(photo, best)
            # What was aligned a frame ago has not become its mirror image.
            return self._upright(photo, best if is_close else self._unless_mirrored(best))
        if not is_close and extent(best.corners) >= DISTANT_PX:
            best = self._among_silhouettes(photo, best)
        if not leaves_nothing(best) and best.pose.support >= self.thresholds.least_worn_support:
            best = best_restart(best, partial(self.measure, photo))
        keypoints_xy = self.keypoints.on_target(best.pose.target) if self.keypoints else None
        return replace(self._upright(photo, best), keypoints_on_target=keypoints_xy)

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
        # Wear can make one shape look like another to the network, which is surer of the place.
        if closer and closer[0].support >= self.thresholds.least_worn_support:
            view = PaintView.of(photo, closer[0])
            for pose in self._silhouettes.poses(view.blob, view.photo_from_frame, SILHOUETTE_NAMES):
                yield next(self._by_keypoints(photo, replace(pose, support=closer[0].support)))

    def _among_silhouettes(self, photo: Pyramid, answer: Alignment) -> Alignment:
        """A sibling design may fit its paint better, or a larger shape of which it is a part."""
        poses = self._silhouettes.poses(
            *joined_paint(photo, answer.pose), SILHOUETTE_NAMES, may_be_a_line=False
        )
        rivals = (self.measure(photo, replace(p, support=answer.pose.support)) for p in poses)
        return max([answer, *filter(None, rivals)], key=lambda one: one.score)

    def _by_keypoints(self, photo: Pyramid, guess: Guess) -> Iterator[Guess]:
        """The guess as the keypoints correct it, and then as it stands."""
        if self.keypoints and (moved := self.keypoints.focus(photo, guess)):
            yield moved
        yield guess

    def _upright(self, photo: Pyramid, answer: Alignment) -> Alignment:
        """Measured once more, since a small detail may break a symmetry that seemed to hold."""
        turned = most_upright(answer.pose)
        if np.allclose(turned.corners_xy, answer.corners):
            return answer
        other = self.measure(photo, turned)
        is_alike = (
            other
            and other.agreement > answer.agreement - ALIKE[answer.pose.target.kind]
            and other.reason in (None, answer.reason)
        )
        return other if other and is_alike else answer

    def _unless_mirrored(self, answer: Alignment) -> Alignment:
        """The reflection of a balanced design matches it in part."""
        if answer.reason or is_settled(answer):
            return answer
        for flip in mirrorings(answer.pose.target):
            fit = self._refiner.refine(*reflected(answer.photo, answer.pose, flip))
            if fit and fit.agreement > answer.agreement + LEAST_LEAD:
                return replace(answer, reason="it is a mirror image")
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
