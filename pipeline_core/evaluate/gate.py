"""May a candidate take its opponent's place? Both align the same pictures, as users would."""

import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline_core.engine.keypoints import Keypoints
from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.shape.locator import SpotLocator
from pipeline_core.evaluate.cores import on_each_core
from pipeline_core.evaluate.examples import Example, labelled_examples, scene_examples
from pipeline_core.evaluate.keypoints import score_keypoints
from pipeline_core.evaluate.methods import FirstTry, in_two_tries
from pipeline_core.evaluate.metrics import Results, credit, run_methods
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import Bundle
from pipeline_core.store.model import SPOTTER, Model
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
    # What it rests on, by test and then by side.
    answers: dict[str, dict[str, Results]] = field(default_factory=dict)


class _AskedOnce(SpotLocator):
    """No project trains the spotter, and each thread gives a photo to both sides in turn."""

    def __init__(self, spotter: SpotLocator) -> None:
        self._asked, self._last = spotter, threading.local()

    def propose(self, photo: Pyramid) -> Iterator[list[Proposal]]:
        last = self._last
        if not np.array_equal(photo.pixels, getattr(last, "pixels", [])):
            last.pixels, last.looks = photo.pixels, list(self._asked.propose(photo))
        return iter(last.looks)


def challenge(candidate: Bundle, opponent: Model, project: Project, params: Params) -> Decision:
    """Both look for the candidate's targets, whether or not they were trained on them."""
    targets, models = candidate.targets, {"candidate": candidate.model, "opponent": opponent}
    ours, theirs = (FirstTry(targets, model, 1) for model in models.values())
    if ours.spotter and ours.model.networks[SPOTTER] == opponent.networks[SPOTTER]:
        ours.spotter = theirs.spotter = _AskedOnce(ours.spotter)
    sets, photos = labelled_sets_in(project.labelled), {t.name for t in of_kind(targets, "photo")}
    labelled = [one for listed in sets for one in labelled_examples(listed, targets)]

    def shows_a_photo_target(example: Example) -> bool:
        return any(truth.target in photos for truth in example.truths)

    def answered(examples: list[Example], retried: Callable[[Example], bool]) -> dict[str, Results]:
        sides = {"candidate": ours, "opponent": theirs}
        return run_methods({n: in_two_tries(one, retried) for n, one in sides.items()}, examples)

    answers = {
        # The second try is for photo targets, and would take most of the time in the other scenes.
        SCENES: answered(_scenes(targets, project, params), shows_a_photo_target),
        PHOTOS: answered(labelled, lambda _: True),
    }
    cards = {side: Scorecard() for side in models}
    for test, sides in answers.items():
        for side, results in sides.items():
            cards[side].add(test, results)
    if opponent.keypoints:
        shapes = [
            s for s in of_kind(targets, "shape") if s.identity in opponent.keypoints.identities
        ]
        for side, model in models.items():
            cards[side].scores |= _keypoint_scores(model, shapes, project)
    decision = decide(cards["candidate"], cards["opponent"], params.retraining)
    return replace(decision, answers=answers)


def _scenes(targets: Sequence[Target], project: Project, params: Params) -> list[Example]:
    """As many whatever the profile, since a few scenes cannot tell a loss from noise."""
    photos = held_out(find_photos(project.root / params.backgrounds))

    def drawn(job: tuple[Target | None, int]) -> Row:
        target, index = job
        kind = zlib.crc32(f"gate/{target and target.name}".encode())
        rng = np.random.default_rng([params.seed, kind, index])
        return scene(rng, target, photos, params.synthesize)

    count = params.retraining.scenes_per_target
    jobs = [(target, index) for target in (*targets, None) for index in range(count)]
    return list(scene_examples(on_each_core(drawn, jobs), targets))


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
    # A count varies by its root, so beside an opponent with none a single one is too many.
    if candidate.wrong > opponent.wrong + params.noise_sigmas * np.sqrt(opponent.wrong) / 2:
        faults.append(f"wrong answers rose from {opponent.wrong} to {candidate.wrong}")
    passed = (
        f"none of {len({target for _, target in opponent.scores})} targets is worse beyond noise, "
        f"and wrong answers went from {opponent.wrong} to {candidate.wrong}"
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
