"""Measure a shape: the fitter moves and names the rivals for its place, the outline refines."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pipeline_core.engine.measurement import Measurement, Paint
from pipeline_core.engine.proposal import Pose, Proposal
from pipeline_core.engine.runtime import Network
from pipeline_core.engine.shape.evidence import evidence_of
from pipeline_core.engine.shape.fitter import Fitted, Fitter, ink_xy, target_from_box
from pipeline_core.engine.shape.judge import RIGHT, log_odds
from pipeline_core.engine.shape.refine import Refined, refine_outline, settle_outline
from pipeline_core.engine.shape.silhouettes import Silhouettes
from pipeline_core.engine.shape.spots import opinion_on
from pipeline_core.engine.shape.wear import contrast_of
from pipeline_core.engine.symmetry import most_upright
from pipeline_core.geometry.plane import Array, edge_lengths, project
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import SPOTTER, Model
from pipeline_core.targets.target import Target

# These bound the work, and decide no verdict. A race gives each of its rounds' leaders another
# step, unless the fitter's logit shows it to be hopeless or far behind.
MOST_STARTS, RENAMINGS, FINALISTS = 12, 4, 3
LEADERS, HOPELESS, FAR_BEHIND = (5, 4, 3), (-3.5, -2, -1), 4
# A start that is less likely than this share of the likeliest is not tried.
LONG_SHOT = 0.2
# As shares of the shape's length: poses that are one, and a step that is no longer worth taking.
SAME_POSE, AT_REST = 0.04, 0.006


class ShapeMeasurer:
    def __init__(self, model: Model, shapes: Sequence[Target], threads: int | None) -> None:
        self._model = model
        self._spotter = cache(lambda: Network(model.networks[SPOTTER], threads))
        self._fitter, self._silhouettes = Fitter(model, threads), Silhouettes(shapes)

    def measure(self, photo: Pyramid, rivals: Sequence[Proposal]) -> Measurement | None:
        accounts = self.accounts(photo, rivals)
        return max(accounts, key=lambda one: log_odds(one, self._model, RIGHT), default=None)

    def accounts(self, photo: Pyramid, rivals: Sequence[Proposal]) -> list[Measurement]:
        """The few names and poses that the fitter cannot rule out, each with its evidence."""
        likely = [one for one in rivals if one.probability >= LONG_SHOT * rivals[0].probability]
        finishers = self._race(photo, _distinct(likely)[:MOST_STARTS], [])
        if not finishers or finishers[0].same < HOPELESS[-1]:
            return []
        # From close up, the fitter has a better silhouette than any locator had.
        seen = finishers[0].paint[0], finishers[0].photo_from_crop
        renamed = [pose for pose, _ in self._silhouettes.poses(*seen, RENAMINGS)]
        finishers = self._race(photo, _distinct(renamed, finishers), finishers)
        least = max(HOPELESS[-1], finishers[0].same - FAR_BEHIND)
        finalists = [one for one in finishers[:FINALISTS] if one.same > least]
        settled = filter(None, (settle_outline(photo, one) for one in finalists))
        poses = _distinct([most_upright(pose) for pose in settled])
        # Both look again from where the outline came to rest.
        looks = [(pose, look) for pose in poses for look in self._fitter.step(photo, [pose], True)]
        accounts = []
        for pose, look in looks:
            if outline := refine_outline(photo, pose, look):
                others = [other for _, other in looks if other is not look]
                target_xy = project(target_from_box(pose.target), ink_xy(pose.target))
                spotted = opinion_on(self._spotter(), photo, pose.warp.to_photo(target_xy))
                evidence = evidence_of(spotted, look, others, outline)
                accounts.append(_measurement(look, outline, evidence))
        return accounts

    def _race(self, photo: Pyramid, starts: Sequence[Pose], done: list[Fitted]) -> list[Fitted]:
        """The best first, among them those that were `done` before."""
        running = self._fitter.step(photo, starts)
        for count, hopeless in zip(LEADERS, HOPELESS, strict=True):
            least = max(hopeless, max((one.same for one in running + done), default=0) - FAR_BEHIND)
            leaders = _distinct([one for one in running if one.same > least], done)[:count]
            done = done + [one for one in leaders if one.moved_by < AT_REST]
            running = self._fitter.step(photo, [one for one in leaders if one not in done])
        return _distinct(sorted(done + running, key=lambda one: -one.merit))


def _distinct[AnyPose: Pose](poses: Sequence[AnyPose], known: Sequence[Pose] = ()) -> list[AnyPose]:
    kept: list[AnyPose] = []
    for pose in poses:
        near_px = SAME_POSE * edge_lengths(pose.corners_xy).max()
        earlier: list[Pose] = [*known, *kept]
        twins = (other for other in earlier if other.target is pose.target)
        if all(np.abs(twin.corners_xy - pose.corners_xy).mean() > near_px for twin in twins):
            kept.append(pose)
    return kept


def _measurement(look: Fitted, outline: Refined, evidence: Array) -> Measurement:
    wear, points = outline.wear, (outline.unit_xy, outline.agrees, outline.share_in_frame)
    paint = Paint(wear.left, contrast_of(look), evidence, wear.kept, wear.photo_from_map)
    return Measurement(outline.pose, *points, outline.error_px, paint)
