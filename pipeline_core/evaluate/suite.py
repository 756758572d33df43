"""Everything that is measured of a bundle, run as users run it."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pipeline_core.engine.finder import Finder
from pipeline_core.engine.keypoints import Keypoints
from pipeline_core.engine.match.matcher import Matcher
from pipeline_core.evaluate.examples import augmented_examples, labelled_examples, scene_examples
from pipeline_core.evaluate.keypoints import PairScores, score_keypoints, score_template_aligner
from pipeline_core.evaluate.locator import Passes, score_locator
from pipeline_core.evaluate.methods import (
    PEERS,
    beside_peers,
    ecc_peer,
    template_peer,
)
from pipeline_core.evaluate.metrics import Results, run_methods
from pipeline_core.evaluate.pair_list import read_pairs
from pipeline_core.evaluate.pairs import score_pairs
from pipeline_core.files import files_named
from pipeline_core.store.bundle import Bundle, read_bundle
from pipeline_core.store.params import Evaluate
from pipeline_core.store.project import Project
from pipeline_core.store.shards import read_rows
from pipeline_core.targets.labelled import labelled_sets_in
from pipeline_core.targets.target import of_kind
from pipeline_core.targets.template import Template

TIMES = ("ms", "fps")


@dataclass
class Evaluation:
    bundle: Bundle
    passes: Passes
    # By set, and then by method.
    sets: dict[str, dict[str, Results]] = field(default_factory=dict)
    keypoints: dict[str, PairScores] = field(default_factory=dict)
    pairs: dict[str, Any] = field(default_factory=dict)
    # The labelled targets that the bundle does not have, or has with another box.
    left_out: list[str] = field(default_factory=list)

    @property
    def metrics(self) -> dict[str, Any]:
        """Without times, so that the same model always gives the same metrics."""
        metrics: dict[str, Any] = {"homonav": self.passes.overall} | self._figures(is_time=False)
        if self.keypoints:
            figures = {m: s.overall | {"shapes": s.per_shape} for m, s in self.keypoints.items()}
            metrics["keypoints"] = figures.pop("planemark") | figures
        return metrics

    @property
    def times(self) -> dict[str, Any]:
        return self._figures(is_time=True)

    def _figures(self, is_time: bool) -> dict[str, Any]:
        def kept(figures: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in figures.items() if (key in TIMES) == is_time}

        return {
            name: {method: kept(results.summary) for method, results in methods.items()}
            for name, methods in self.sets.items()
        } | ({"pairs": kept(self.pairs)} if self.pairs else {})


def evaluate_project(project: Project, params: Evaluate) -> Evaluation:
    bundle, scenes = read_bundle(project.bundle), list(read_rows(project.shards / "test_scenes"))
    finder = Finder(bundle.targets, bundle.model, 1, bundle.cache)
    passes = score_locator(
        finder.homonav or finder.locator, scene_examples(scenes, bundle.targets), None
    )
    evaluation = Evaluation(bundle, passes)
    if photos := of_kind(bundle.targets, "photo"):
        methods = beside_peers(finder.only(photos), photos)
        shown = [row for row in scenes if row.target in {None, *(photo.name for photo in photos)}]
        evaluation.sets["photos"] = run_methods(methods, scene_examples(shown, photos))
    if shapes := of_kind(bundle.targets, "shape"):
        examples = islice(
            (e for e in scene_examples(scenes, shapes) if e.truths), params.shape_scenes
        )
        evaluation.sets["shapes"] = run_methods(beside_peers(finder.only(shapes), shapes), examples)
    sets = labelled_sets_in(project.labelled)
    evaluation.left_out = sorted({name for one in sets for name in one.left_out(bundle.targets)})
    if real := [example for s in sets for example in labelled_examples(s, bundle.targets)]:
        named = {truth.target for example in real for truth in example.truths}
        methods = beside_peers(
            finder, [target for target in bundle.targets if target.name in named]
        )
        evaluation.sets["real"] = run_methods(methods, real)
        augmented = augmented_examples(real, params.augmented_per_photo)
        evaluation.sets["real_augmented"] = run_methods(methods, augmented)

    if templates := [Template.of(shape) for shape in of_kind(bundle.targets, "shape")]:
        rows = list(read_rows(project.shards / "keypoints_test"))
        peers = {str(kind): template_peer(kind, templates) for kind in PEERS}
        evaluation.keypoints = {
            "planemark": score_keypoints(Keypoints(bundle.model, 1).find, templates, rows)
        } | {
            name: score_template_aligner(peer, templates, rows)
            for name, peer in (peers | {"ecc": ecc_peer(templates)}).items()
        }

    lists = files_named(project.labelled, "pairs.csv")
    if pairs := [pair for path in lists for pair in read_pairs(path)]:
        evaluation.pairs = score_pairs(Matcher.load(project.pairs), pairs)
    return evaluation
