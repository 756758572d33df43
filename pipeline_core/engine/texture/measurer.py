"""Measure a photo target: refine the rivals for its place, and keep what the photo shows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from pipeline_core.engine import reasons
from pipeline_core.engine.proposal import Pose, Proposal
from pipeline_core.engine.symmetry import mirrorings, most_upright, reflected
from pipeline_core.engine.texture.colour import colour_match
from pipeline_core.engine.texture.difference import lead
from pipeline_core.engine.texture.refine import HOPELESS, TextureFit, TextureRefiner
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

# Of the rivals that are refined: how many, and their share of the best one's probability.
MOST_RIVALS, LEAST_ODDS = 4, 0.2
# A fit contends with the best one if it has this share of its agreement, and another pose or name.
CONTENDING, SAME_POSE = 0.6, 0.03
# A lead under this has not told two fits apart.
LEAST_LEAD = 0.15
# A mirror image agrees less than the second with its reference. Under the first it is no answer.
MIRRORED_AGREEMENT = (0.2, 0.75)


class TextureMeasurer:
    def __init__(self, look_alikes: Callable[[Target], Sequence[Target]]) -> None:
        self._look_alikes, self._refiner = look_alikes, TextureRefiner()

    def measure(self, photo: Pyramid, rivals: Sequence[Proposal]) -> TextureFit | None:
        least = LEAST_ODDS * rivals[0].probability
        fits = self._refined(
            photo, [one for one in rivals[:MOST_RIVALS] if one.probability >= least]
        )
        if not fits:
            return None
        best, is_close = max(fits, key=lambda fit: fit.agreement), rivals[0].is_close
        found = best.pose
        others = [found.renamed(other) for other in self._look_alikes(found.target)]
        starts = [
            Proposal(pose.target, pose.warp, is_close=is_close, is_exact=True)
            for pose in (*others, most_upright(found))
            if not any(_is_same(fit.pose, pose) for fit in fits)
        ]
        fits += self._refined(photo, starts)
        if all(fit.agreement < HOPELESS for fit in fits):
            return None
        best = _shown(photo, fits)
        # What was aligned a frame ago has not become its mirror image.
        return best if is_close else self._unless_mirrored(photo, best)

    def _refined(self, photo: Pyramid, starts: Iterable[Proposal]) -> list[TextureFit]:
        return [fit for start in starts if (fit := refined(self._refiner, photo, start))]

    def _unless_mirrored(self, photo: Pyramid, fit: TextureFit) -> TextureFit:
        """The reflection of a balanced design matches it in part."""
        least, most = MIRRORED_AGREEMENT
        for flip in mirrorings(fit.pose.target) if least < fit.agreement < most else []:
            view, start, photo_from_view = reflected(photo, fit.pose, flip)
            start = replace(start, by_outlines=fit.part.by_outlines)
            mirrored = refined(self._refiner, view, start)
            if mirrored and mirrored.agreement > fit.agreement:
                pose = mirrored.pose.moved(photo_from_view @ mirrored.pose.photo_from_target)
                if lead(photo, fit, replace(mirrored, pose=pose)) < -2 * LEAST_LEAD:
                    return replace(fit, doubt=reasons.MIRRORED)
        return fit


def refined(refiner: TextureRefiner, photo: Pyramid, start: Proposal) -> TextureFit | None:
    fit = refiner.refine(photo, start)
    return fit and replace(fit, colour_match=colour_match(fit, photo))


def _shown(photo: Pyramid, fits: Sequence[TextureFit]) -> TextureFit:
    """Look-alikes agree with the photo nearly alike, so only where they differ counts."""
    ranked = sorted(fits, key=lambda fit: -fit.agreement)
    best, *others = [fit for fit in ranked if fit.agreement >= CONTENDING * ranked[0].agreement]
    tied: list[TextureFit] = []
    for other in others:
        if not _is_same(best.pose, other.pose):
            ahead = lead(photo, best, other)
            if ahead < -LEAST_LEAD:
                best, tied = other, [fit for fit in tied if lead(photo, other, fit) < LEAST_LEAD]
            elif ahead < LEAST_LEAD:
                tied.append(other)
    if names := [fit.pose.target.name for fit in tied if fit.pose.target is not best.pose.target]:
        return replace(best, doubt=reasons.look_alike(names[0]))
    # Of a symmetric target's true poses, the most upright is given.
    upright = most_upright(best.pose)
    return min([best, *tied], key=lambda fit: fit.pose.distance(upright))


def _is_same(first: Pose, second: Pose) -> bool:
    return first.target is second.target and first.distance(second) < SAME_POSE
