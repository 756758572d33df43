"""Fit a network to made-up cases for each of the verdict model's questions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline_core.console import progress
from pipeline_core.engine.texture.judge import SURE, confidence_of, doubts_of
from pipeline_core.learn.common.perceptron import fit_perceptron, yes_or_no
from pipeline_core.learn.verdict.cases import Case, cases
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.store.verdict import Perceptron, VerdictModel
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.workers import map_on_workers

# What it costs to say yes wrongly, if a wrong no costs 1. Editions are far rarer in life than here.
COSTS = {"there": 1, "right": 2, "strokes": 4, "panel": 4, "colours": 2, "reflowed": 2}
COVERAGE = 0.91
HELD_OUT = 10


def fit_verdict(
    materials: Materials, params: PretrainingParams
) -> tuple[VerdictModel, dict[str, float]]:
    """With its figures on pictures that it was not fitted to."""
    count = params.verdict.pictures
    work = partial(cases, materials, params.seed)
    made = list(progress(map_on_workers(work, range(count), params.compute), "Measuring", count))
    held_out = [case for own in made[::HELD_OUT] for case in own]
    del made[::HELD_OUT]
    model = fitted([case for own in made for case in own], params.seed)
    return model, figures(model, held_out)


def fitted(made: Sequence[Case], seed: int) -> VerdictModel:
    torch.manual_seed(seed)
    return {question: _answering(question, made) for question in (*COSTS, "error")}


def figures(model: VerdictModel, made: Sequence[Case]) -> dict[str, float]:
    """For each kind of case the share that is aligned, and how often the error bar holds."""
    shares = defaultdict(list)
    for case in made:
        is_aligned = confidence_of(doubts_of(case.evidence, model)) >= SURE
        if case.truth.get("right"):
            shares["aligned_same"].append(is_aligned)
            holds = case.truth["error"] < model["error"](case.evidence["error"])
            shares[f"error_holds_{case.kind}"] += [holds] * is_aligned
        elif "right" in case.truth:
            shares["aligned_wrong"].append(is_aligned)
        elif case.kind.startswith("other"):
            shares[f"aligned_{case.kind}"].append(is_aligned)
    return {name: round(float(np.mean(own)), 4) for name, own in sorted(shares.items()) if own}


def _answering(question: str, made: Sequence[Case]) -> Perceptron:
    """A case may have a row of evidence for each spot. The worst one counts."""
    known = [
        (case.evidence[question], case.truth[question])
        for case in made
        if question in case.truth and case.evidence[question].size
    ]
    if question == "error":
        return fit_perceptron(known, _covering)
    return fit_perceptron(known, partial(yes_or_no, cost_of_yes=COSTS[question]))


def _covering(answers: Tensor, truth: Tensor) -> Tensor:
    return torch.maximum(COVERAGE * (truth - answers), (1 - COVERAGE) * (answers - truth))
