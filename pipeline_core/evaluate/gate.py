"""May a candidate replace the champion? Both are scored on the same pictures, pair by pair."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline_core.engine.aligner import Aligner
from pipeline_core.engine.locate.homonav import NetworkLocator
from pipeline_core.engine.shape.keypoint_pass import KeypointPass
from pipeline_core.evaluate.examples import labelled_examples, scene_examples
from pipeline_core.evaluate.keypoints import score_keypoints
from pipeline_core.evaluate.locator import WORST, score_locator
from pipeline_core.evaluate.methods import planemark
from pipeline_core.evaluate.metrics import FOUND_BELOW, Results, credit, run_methods
from pipeline_core.store.bundle import Bundle
from pipeline_core.store.params import Retraining
from pipeline_core.store.shards import read_rows
from pipeline_core.targets.labelled import LabelledSet
from pipeline_core.targets.target import of_kind
from pipeline_core.targets.template import Template

ALL_TARGETS = "all targets"


@dataclass
class Scorecard:
    """For each test and target, a score from 0 to 1 on each picture."""

    scores: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    wrong: int = 0

    def add(self, test: str, results: Results, limit: float = FOUND_BELOW) -> None:
        for truth, error in results.pairs:
            self.scores[test, truth.target].append(float(credit(np.array(error), limit)))


@dataclass(frozen=True)
class Comparison:
    test: str
    target: str
    pictures: int
    champion: float
    candidate: float
    is_worse: bool


@dataclass(frozen=True)
class Decision:
    promote: bool
    reason: str
    comparisons: list[Comparison] = field(default_factory=list)


def scorecard(
    bundle: Bundle, candidate: Bundle, shards: Path, labelled: Sequence[LabelledSet]
) -> Scorecard:
    """Score `bundle` on the sets that were made for `candidate`, which may be the same bundle."""
    card, scenes = Scorecard(), list(read_rows(shards / "test_scenes"))
    if sought := of_kind(bundle.targets, "photo"):
        method = {"": planemark(Aligner(bundle, threads=1).only(sought))}
        tests = [("frozen scenes", scene_examples(scenes, of_kind(candidate.targets, "photo")))]
        tests += [
            ("labelled photos", labelled_examples(photos, bundle.targets)) for photos in labelled
        ]
        for test, examples in tests:
            results = run_methods(method, examples)[""]
            card.add(test, results)
            card.wrong += results.wrong
    if shapes := of_kind(bundle.targets, "shape"):
        examples = scene_examples(scenes, shapes)
        card.add("shapes located", score_locator(NetworkLocator.of(bundle), examples).second, WORST)
        names = {shape.name for shape in shapes}
        rows = (row for row in read_rows(shards / "keypoints_test") if row.target in names)
        templates = [Template.of(shape) for shape in shapes]
        for pair in score_keypoints(KeypointPass(bundle, 1).find, templates, rows).pairs:
            card.scores["keypoints", shapes[pair.shape].name].append(1 - pair.scores["are"])
    return card


def challenge(
    candidate: Bundle,
    champion: Bundle,
    shards: Path,
    labelled: Sequence[LabelledSet],
    params: Retraining,
) -> Decision:
    # A target whose picture has changed is a new one: the champion was never taught it.
    known = {target.identity for target in champion.targets}
    shared = {target.name for target in candidate.targets if target.identity in known}
    cards = [scorecard(bundle, candidate, shards, labelled) for bundle in (candidate, champion)]
    return decide(cards[0], cards[1], shared, params)


def decide(
    candidate: Scorecard, champion: Scorecard, shared: set[str], params: Retraining
) -> Decision:
    paired: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for (test, target), before in champion.scores.items():
        if target in shared:
            pairs = list(zip(before, candidate.scores[test, target], strict=True))
            paired[test, target] += pairs
            # Together, too: a slight loss on every target is within the noise of each.
            paired[test, ALL_TARGETS] += pairs
    comparisons = [_compare(*key, pairs, params) for key, pairs in sorted(paired.items())]
    faults = [
        f"{c.target} fell from {c.champion:.2f} to {c.candidate:.2f} on {c.test}"
        for c in comparisons
        if c.is_worse
    ]
    if candidate.wrong > champion.wrong:
        faults.append(f"wrong answers rose from {champion.wrong} to {candidate.wrong}")
    passed = (
        f"none of {len(shared)} existing targets is worse beyond noise, and wrong answers went "
        f"from {champion.wrong} to {candidate.wrong}"
    )
    return Decision(not faults, "; ".join(faults) or passed, comparisons)


def _compare(
    test: str, target: str, pairs: list[tuple[float, float]], params: Retraining
) -> Comparison:
    before, after = np.array(pairs).T
    loss = before - after
    noise = params.noise_sigmas * loss.std() / np.sqrt(len(loss))
    is_worse = bool(loss.mean() > max(noise, params.tolerance))
    return Comparison(test, target, len(loss), float(before.mean()), float(after.mean()), is_worse)
