"""Everything that is measured of a bundle, run as users run it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline_core.align.aligner import Aligner, network_locator
from pipeline_core.bundle import Bundle
from pipeline_core.evaluate.examples import scene_examples
from pipeline_core.evaluate.keypoints import PairScores, score_keypoints, score_template_aligner
from pipeline_core.evaluate.locator import Passes, score_locator
from pipeline_core.evaluate.methods import PEERS, beside_peers, bundled_keypoints, template_peer
from pipeline_core.evaluate.metrics import Results, run_methods
from pipeline_core.shards import read_rows
from pipeline_core.targets.target import of_kind
from pipeline_core.targets.template import Template


@dataclass
class Evaluation:
    bundle: Bundle
    passes: Passes
    photos: dict[str, Results] = field(default_factory=dict)
    keypoints: dict[str, PairScores] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, Any]:
        """Without times, so that the same model always gives the same metrics."""
        metrics: dict[str, Any] = {"homonav": self.passes.overall}
        if self.photos:
            metrics["photos"] = {
                method: {key: value for key, value in results.summary.items() if key != "ms"}
                for method, results in self.photos.items()
            }
        if self.keypoints:
            peers = {kind: self.keypoints[kind].overall for kind in PEERS}
            metrics["keypoints"] = self.keypoints["planemark"].overall | peers
        return metrics


def evaluate_bundle(bundle: Bundle, shards: Path) -> Evaluation:
    scenes = list(read_rows(shards / "test_scenes"))
    passes = score_locator(network_locator(bundle), scene_examples(scenes, bundle.targets))
    evaluation = Evaluation(bundle, passes)
    if photos := of_kind(bundle.targets, "photo"):
        methods = beside_peers(Aligner(bundle, threads=1), photos)
        evaluation.photos = run_methods(methods, scene_examples(scenes, photos))
    if templates := [Template.of(shape) for shape in of_kind(bundle.targets, "shape")]:
        rows = list(read_rows(shards / "keypoints_test"))
        evaluation.keypoints["planemark"] = score_keypoints(
            bundled_keypoints(bundle), templates, rows
        )
        for kind in PEERS:
            evaluation.keypoints[kind] = score_template_aligner(
                template_peer(kind, templates), templates, rows
            )
    return evaluation
