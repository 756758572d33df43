"""The stage that makes the shapes' part of a model: their networks as ONNX, and their judge."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline_core.console import progress
from pipeline_core.engine.shape.judge import ALIGNED, LISTED, RIGHT, TERMS, THERE, terms
from pipeline_core.evaluate.calibration import error_scale
from pipeline_core.files import read_json, write_json
from pipeline_core.geometry.fitting import logistic_weights
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.weights import load_tensors
from pipeline_core.learn.fitter.cases import some_cases
from pipeline_core.learn.fitter.export import export_shape_networks
from pipeline_core.learn.fitter.networks import ShapeNetworks
from pipeline_core.store.model import FITTER, SPOTTER, Calibration, Model
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.synthesis.materials import Materials

JUDGE = "judge.json"
# Sets its random numbers apart from those that the networks trained on.
STREAM = 1
# The scenes are harder than streets: a third of their markings are siblings or are not sought.
PRECISIONS = {LISTED: 0.9, ALIGNED: 0.97}
# Then other designs are sought.
FRAMES_A_SET = 10


def fit_judge(
    trained: Path, materials: Materials, params: PretrainingParams, folder: Path
) -> dict[str, float]:
    """Write what `with_shapes` reads to `folder`, and return figures of the fit."""
    networks = ShapeNetworks()
    networks.load_state_dict(load_tensors(trained))
    model = Model(export_shape_networks(networks), Calibration(0, 0, {}))
    cases, frames = [], range(params.judge.frames)
    for first in progress(frames[::FRAMES_A_SET], "Searching"):
        rng = np.random.default_rng([params.seed, STREAM, first])
        cases += some_cases(model, rng, materials, len(frames[first : first + FRAMES_A_SET]))
    rows = np.reshape([terms(case.evidence) for case in cases], (len(cases), TERMS))
    is_known = np.array([case.is_right is not None for case in cases], bool)
    is_right = np.array([case.is_right for case in cases], bool)
    is_there = np.array([case.is_there for case in cases], bool)
    odds = {
        THERE: logistic_weights(rows, is_there),
        RIGHT: logistic_weights(rows[is_known], is_right[is_known]),
    }
    asked = {
        LISTED: (rows @ odds[THERE], is_there),
        ALIGNED: (rows[is_known] @ odds[RIGHT], is_right[is_known]),
    }
    odds |= {name: np.array([lowest_bar(*asked[name], PRECISIONS[name])]) for name in asked}
    is_aligned = is_known & (rows @ odds[RIGHT] > odds[ALIGNED])
    ratios = [
        c.error_ratio for c, sure in zip(cases, is_aligned, strict=True) if sure and c.error_ratio
    ]
    weights = {name: values.round(4).tolist() for name, values in odds.items()}
    write_json(folder / JUDGE, {"odds": weights, "error_scale": error_scale(ratios)})
    for name, onnx in model.networks.items():
        (folder / f"{name}.onnx").write_bytes(onnx)
    counts = {
        "cases": is_known,
        "right": is_right,
        "aligned": is_aligned,
        "wrong": is_aligned & ~is_right,
    }
    return {name: int(marks.sum()) for name, marks in counts.items()}


def lowest_bar(log_odds: Array, is_right: Array, precision: float) -> float:
    """The lowest bar, of even odds or more, above which that share of the cases are right."""
    order = np.argsort(-log_odds)
    is_enough = is_right[order].cumsum() >= precision * np.arange(1, len(order) + 1)
    return max(0.0, float(log_odds[order][is_enough].min(initial=log_odds.max(initial=0))))


def with_shapes(model: Model, folder: Path) -> Model:
    judge, before = read_json(folder / JUDGE), model.calibration
    networks = {name: (folder / f"{name}.onnx").read_bytes() for name in (SPOTTER, FITTER)}
    scales = {**before.error_scales, "shape": judge["error_scale"]}
    calibration = replace(before, odds={**before.odds, **judge["odds"]}, error_scales=scales)
    return replace(model, networks={**model.networks, **networks}, calibration=calibration)
