"""May a candidate take its opponent's place? Both align the same pictures, as users would."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from pipeline_core.engine.keypoints import Keypoints
from pipeline_core.evaluate.contestants import contestants
from pipeline_core.evaluate.cores import on_each_core
from pipeline_core.evaluate.examples import Example, labelled_examples, scene_examples
from pipeline_core.evaluate.keypoints import score_keypoints
from pipeline_core.evaluate.methods import in_two_tries
from pipeline_core.evaluate.metrics import Results, credit, run_methods
from pipeline_core.store.bundle import Bundle
from pipeline_core.store.model import Model
from pipeline_core.store.params import Params, Retraining
from pipeline_core.store.project import Project
from pipeline_core.store.shards import Row, read_rows
from pipeline_core.synthesis.clutter import find_photos, held_out
from pipeline_core.synthesis.scenes import scene
from pipeline_core.targets.labelled import labelled_sets_in
from pipeline_core.targets.target import Target, of_kind
from pipeline_core.targets.template import Template

ALL_TARGETS = "all targets"
SCENES, PHOTOS = "synthetic scenes", "labelled photos"
# A loss of three scenes in ten leaves no trace in so many only once in 70 times.
LEAST_FIRST_ROUND = 12

# The name of its target, if it shows one, and its number.
Scene = tuple[str | None, int]
# The results of the "candidate" and of the "opponent".
Sides = dict[str, Results]


@dataclass
class Scorecard:
    """For each test and target, a score from 0 to 1 on each picture."""

    scores: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    wrong: int = 0

    def add(self, test: str, results: Results) -> None:
        self.wrong += results.wrong
        for outcome in results.outcomes:
            for truth, error in zip(outcome.example.truths, outcome.errors, strict=True):
                score = 0.0 if outcome.is_late else float(credit(np.array(error)))
                self.scores[test, truth.target].append(score)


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
    # What it rests on, by test.
    answers: dict[str, Sides] = field(default_factory=dict)


def challenge(candidate: Bundle, opponent: Model, project: Project, params: Params) -> Decision:
    """Both look for the candidate's targets, whether or not they were trained on them."""
    targets, models = candidate.targets, {"candidate": candidate.model, "opponent": opponent}
    ours, theirs = contestants(candidate, opponent)
    sets, photos = labelled_sets_in(project.labelled), {t.name for t in of_kind(targets, "photo")}
    labelled = [one for listed in sets for one in labelled_examples(listed, targets)]

    def shows_a_photo_target(example: Example) -> bool:
        return any(truth.target in photos for truth in example.truths)

    def answered(examples: list[Example], retried: Callable[[Example], bool]) -> Sides:
        sides = {"candidate": ours, "opponent": theirs}
        return run_methods({n: in_two_tries(one, retried) for n, one in sides.items()}, examples)

    def in_scenes(scenes: list[Scene]) -> Sides:
        # The second try is for photo targets, and would take most of the time in the other scenes.
        return answered(_drawn(scenes, targets, project, params), shows_a_photo_target)

    answers = {
        SCENES: in_two_rounds(in_scenes, [target.name for target in targets], params.retraining),
        PHOTOS: answered(labelled, lambda _: True),
    }
    cards = _scorecards(answers)
    if opponent.keypoints:
        shapes = [
            s for s in of_kind(targets, "shape") if s.identity in opponent.keypoints.identities
        ]
        for side, model in models.items():
            cards[side].scores |= _keypoint_scores(model, shapes, project)
    decision = decide(cards["candidate"], cards["opponent"], params.retraining)
    return replace(decision, answers=answers)


def in_two_rounds(
    answered: Callable[[list[Scene]], Sides], targets: Sequence[str], params: Retraining
) -> Sides:
    """A target gets its later scenes only if the candidate is behind after the first.

    There are as many whatever the profile, since a few scenes cannot tell a loss from noise.
    """
    count = params.scenes_per_target
    early = min(count, max(LEAST_FIRST_ROUND, count // 2))
    empty: list[Scene] = [(None, index) for index in range(count)]
    first = answered([*product(targets, range(early)), *empty])
    cards = _scorecards({SCENES: first})
    ours, theirs = cards["candidate"], cards["opponent"]
    behind = {
        one.target
        for one in decide(ours, theirs, params).comparisons
        if one.champion - one.candidate > params.tolerance
    }
    is_often_wrong = ours.wrong > theirs.wrong + _more_wrong_allowed(theirs, params) / 2
    is_behind_on_all = ALL_TARGETS in behind or is_often_wrong
    doubted = [target for target in targets if is_behind_on_all or target in behind]
    second = answered([*product(doubted, range(early, count))])
    return {side: Results(first[side].outcomes + second[side].outcomes) for side in first}


def _scorecards(answers: dict[str, Sides]) -> dict[str, Scorecard]:
    cards: dict[str, Scorecard] = defaultdict(Scorecard)
    for test, sides in answers.items():
        for side, results in sides.items():
            cards[side].add(test, results)
    return cards


def _drawn(
    scenes: list[Scene], targets: Sequence[Target], project: Project, params: Params
) -> list[Example]:
    photos = held_out(find_photos(project.root / params.backgrounds))
    by_name: dict[str | None, Target] = {target.name: target for target in targets}

    def row(one: Scene) -> Row:
        name, index = one
        rng = np.random.default_rng([params.seed, zlib.crc32(f"gate/{name}".encode()), index])
        return scene(rng, by_name.get(name), photos, params.synthesize)

    examples = scene_examples(on_each_core(row, scenes), targets)
    return [
        replace(example, name=f"scene {index}")
        for example, (name, index) in zip(examples, scenes, strict=True)
    ]


def _keypoint_scores(
    model: Model, shapes: Sequence[Target], project: Project
) -> dict[tuple[str, str], list[float]]:
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    if shapes and model.keypoints:
        keypoints, names = Keypoints(model, 1), {shape.name for shape in shapes}
        numbers = [model.keypoints.identities.index(shape.identity) for shape in shapes]
        rows = (row for row in read_rows(project.shards / "keypoints_test") if row.target in names)
        templates = [Template.of(shape) for shape in shapes]
        scored = score_keypoints(lambda view, i: keypoints.find(view, numbers[i]), templates, rows)
        for pair in scored.pairs:
            scores["keypoints", shapes[pair.shape].name].append(1 - pair.scores["are"])
    return scores


def decide(candidate: Scorecard, opponent: Scorecard, params: Retraining) -> Decision:
    paired: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for (test, target), before in opponent.scores.items():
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
    if candidate.wrong > opponent.wrong + _more_wrong_allowed(opponent, params):
        faults.append(f"wrong answers rose from {opponent.wrong} to {candidate.wrong}")
    passed = (
        f"none of {len({target for _, target in opponent.scores})} targets is worse beyond noise, "
        f"and wrong answers went from {opponent.wrong} to {candidate.wrong}"
    )
    return Decision(not faults, "; ".join(faults) or passed, comparisons)


def _more_wrong_allowed(opponent: Scorecard, params: Retraining) -> float:
    """A count varies by its root, so beside an opponent with none a single one is too many."""
    return params.noise_sigmas * float(np.sqrt(opponent.wrong)) / 2


def _compare(
    test: str, target: str, pairs: list[tuple[float, float]], params: Retraining
) -> Comparison:
    before, after = np.array(pairs).T
    loss = before - after
    noise = params.noise_sigmas * loss.std() / np.sqrt(len(loss))
    is_worse = bool(loss.mean() > max(noise, params.tolerance))
    return Comparison(test, target, len(loss), float(before.mean()), float(after.mean()), is_worse)
