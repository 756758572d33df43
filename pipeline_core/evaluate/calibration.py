"""A bundle's error bars, scaled from how it does on held-out scenes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.finder import Finder
from pipeline_core.evaluate.cores import on_each_core
from pipeline_core.evaluate.examples import Example, scene_examples
from pipeline_core.evaluate.metrics import WRONG_FROM, size_error
from pipeline_core.store.model import Model
from pipeline_core.store.shards import Row

COVERAGE = 0.9
# The built-in error bar counts as this many scenes, so that a few odd ones cannot set the scale.
PRIOR_SCENES = 100


def calibrated(finder: Finder, scenes: Iterable[Row]) -> Model:
    model = finder.model

    def answers(example: Example) -> list[tuple[Alignment, float | None]]:
        return [(found, _error_px(found, example)) for found in finder.align(example.read())]

    results = [
        (found, error_px)
        for per_scene in on_each_core(answers, scene_examples(scenes, finder.targets))
        for found, error_px in per_scene
        if found.verdict == "aligned"
    ]
    scales = {}
    for kind in model.calibration.error_scales:
        ratios = [
            e / found.error_px for found, e in results if e and found.pose.target.kind == kind
        ]
        scales[kind] = model.calibration.error_scales[kind] * error_scale(ratios)
    return replace(model, calibration=replace(model.calibration, error_scales=scales))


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
        true_xy = truth.nearest_xy(found.corners)
        if truth.target == found.target and size_error(found.corners, true_xy) < WRONG_FROM:
            return float(np.linalg.norm(found.corners - true_xy, axis=1).mean())
    return None
