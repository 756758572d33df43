"""A bundle's thresholds, set from how it does on held-out scenes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pipeline_core.engine.aligner import Aligner
from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.texture.likeness import look_alikes
from pipeline_core.evaluate.cores import on_each_core
from pipeline_core.evaluate.examples import Example, scene_examples
from pipeline_core.evaluate.metrics import WRONG_FROM, size_error
from pipeline_core.store.bundle import Bundle, Thresholds
from pipeline_core.store.shards import Row
from pipeline_core.targets.target import of_kind

COVERAGE = 0.9
# The built-in error bar counts as this many scenes, so that a few odd ones cannot set the scale.
PRIOR_SCENES = 100
MARGIN = 0.03
MOST_AGREEMENT_ASKED = 0.6


def calibrated(bundle: Bundle, scenes: Iterable[Row]) -> Thresholds:
    """The agreement asked for only ever rises: a few scenes cannot show that less would be safe."""
    rivals = {name: list(others) for name, others in look_alikes(bundle.targets).items()}
    thresholds = replace(bundle.thresholds, look_alikes=rivals)
    aligner = Aligner(replace(bundle, thresholds=thresholds), threads=1)

    def answers(example: Example) -> list[tuple[Alignment, float | None]]:
        return [(found, _error_px(found, example)) for found in aligner.align(example.read())]

    results = [
        (found, error_px)
        for per_scene in on_each_core(answers, scene_examples(scenes, bundle.targets))
        for found, error_px in per_scene
        if found.verdict == "aligned"
    ]
    scales = {}
    for kind in thresholds.error_scales:
        ratios = [
            e / found.error_px for found, e in results if e and found.pose.target.kind == kind
        ]
        scales[kind] = error_scale(ratios)
    photos = of_kind(bundle.targets, "photo")
    wrong = [found.agreement for found, e in results if e is None and found.pose.target in photos]
    asked = min(MOST_AGREEMENT_ASKED, max(wrong, default=0) + MARGIN)
    return replace(
        thresholds, error_scales=scales, least_agreement=max(thresholds.least_agreement, asked)
    )


def error_scale(ratios: list[float]) -> float:
    """From true errors over their bars, the factor with which the bars hold nine times in ten."""
    if not ratios:
        return 1.0
    return round(
        float(np.quantile(ratios, COVERAGE) ** (len(ratios) / (len(ratios) + PRIOR_SCENES))), 3
    )


def _error_px(found: Alignment, example: Example) -> float | None:
    """None for a wrong answer."""
    for truth in example.truths:
        if (
            truth.target == found.target
            and size_error(found.corners, truth.corners_xy) < WRONG_FROM
        ):
            return float(np.linalg.norm(found.corners - truth.corners_xy, axis=1).mean())
    return None
