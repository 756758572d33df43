"""The stage that makes the shapes' part of a model: their networks as ONNX, and their judge."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pipeline_core.console import progress
from pipeline_core.engine.shape.evidence import Evidence
from pipeline_core.engine.shape.judge import RIGHT, THERE
from pipeline_core.evaluate.calibration import error_scale
from pipeline_core.files import read_json, write_json
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.perceptron import fit_perceptron
from pipeline_core.learn.common.weights import load_tensors
from pipeline_core.learn.fitter.cases import Case, some_cases
from pipeline_core.learn.fitter.export import FRAMES, export_shape_networks
from pipeline_core.learn.fitter.networks import ShapeNetworks
from pipeline_core.learn.fitter.painting import Supply
from pipeline_core.learn.fitter.training import street
from pipeline_core.store.model import FITTER, SPOTTER, Calibration, Model
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.store.verdict import Perceptron, read_verdict, write_verdict
from pipeline_core.synthesis.markings.designs import random_design
from pipeline_core.synthesis.materials import Materials

ERRORS = "errors.json"
# Sets its random numbers apart from those that the networks trained on.
STREAM = 1
# The scenes are harder than streets: a third of their markings are siblings or are not sought.
PRECISIONS = {THERE: 0.9, RIGHT: 0.97}
# Then other designs are sought.
FRAMES_A_SET = 10


def fit_judge(
    trained: Path, materials: Materials, params: PretrainingParams, folder: Path
) -> dict[str, float]:
    """Write what `with_shapes` reads to `folder`, and return figures of the fit."""
    networks = ShapeNetworks()
    networks.load_state_dict(load_tensors(trained))
    rng = np.random.default_rng([params.seed, STREAM])
    designs = [random_design(rng, materials) for _ in range(4 * FRAMES)]
    supply = Supply(designs, [street(rng, materials) for _ in range(FRAMES)], torch.device("cpu"))
    model = Model(export_shape_networks(networks, supply), Calibration(0, 0, {}))
    # Networks that find nothing yet, as after a short trial, get a judge that says no.
    cases = [Case(np.zeros(len(Evidence._fields)), False, False)]
    frames = range(params.judge.frames)
    for first in progress(frames[::FRAMES_A_SET], "Searching"):
        rng = np.random.default_rng([params.seed, STREAM, first])
        cases += some_cases(model, rng, materials, len(frames[first : first + FRAMES_A_SET]))
    torch.manual_seed(params.seed)
    known = [(case.evidence, case.is_right) for case in cases if case.is_right is not None]
    there = [(case.evidence, case.is_there) for case in cases]
    verdict = {
        THERE: _answering(there, PRECISIONS[THERE]),
        RIGHT: _answering(known, PRECISIONS[RIGHT]),
    }
    write_verdict(verdict, folder)
    aligned = [case for case in cases if verdict[RIGHT](case.evidence) > 0]
    ratios = [case.error_ratio for case in aligned if case.error_ratio]
    write_json(folder / ERRORS, {"scale": error_scale(ratios)})
    for name, onnx in model.networks.items():
        (folder / f"{name}.onnx").write_bytes(onnx)
    return {
        "cases": len(cases),
        "right": sum(is_right for _, is_right in known),
        "aligned": len(aligned),
        "wrong": sum(case.is_right is False for case in aligned),
    }


def _answering(cases: Sequence[tuple[Array, bool]], precision: float) -> Perceptron:
    """Its answer is above 0 from the bar at which that share of the cases are right."""
    network = fit_perceptron(cases)
    evidence, is_right = map(np.array, zip(*cases, strict=True))
    bar = lowest_bar(network(evidence), is_right, precision)
    return replace(network, out=np.append(network.out[:-1], network.out[-1] - bar))


def lowest_bar(log_odds: Array, is_right: Array, precision: float) -> float:
    """The lowest bar, of even odds or more, above which that share of the cases are right."""
    order = np.argsort(-log_odds)
    is_enough = is_right[order].cumsum() >= precision * np.arange(1, len(order) + 1)
    return max(0.0, float(log_odds[order][is_enough].min(initial=log_odds.max(initial=0))))


def with_shapes(model: Model, folder: Path) -> Model:
    networks = {name: (folder / f"{name}.onnx").read_bytes() for name in (SPOTTER, FITTER)}
    scales = {**model.calibration.error_scales, "shape": read_json(folder / ERRORS)["scale"]}
    return replace(
        model,
        networks={**model.networks, **networks},
        calibration=replace(model.calibration, error_scales=scales),
        verdict={**model.verdict, **read_verdict(folder)},
    )
