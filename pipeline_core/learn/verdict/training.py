"""Fit a network to made-up cases for each of the verdict model's questions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pipeline_core.console import progress
from pipeline_core.engine.texture.judge import SURE, confidence_of, doubts_of
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.verdict.cases import Case, cases
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.store.verdict import Perceptron, VerdictModel
from pipeline_core.synthesis.materials import Materials
from pipeline_core.workers import map_on_workers

HIDDEN, STEPS, MEMBERS = 32, 600, 3
DECAY, INPUT_NOISE = 1e-3, 0.2
# What it costs to say yes wrongly, if a wrong no costs 1. Editions are far rarer in life than here.
COSTS = {"there": 1, "right": 2, "strokes": 4, "panel": 4, "colours": 2, "reflowed": 2}
# Over all kinds of surface, so that it holds nearly nine times in ten for each.
COVERAGE = 0.94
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
            shares[f"error_holds_{case.kind}"] += [bool(holds)] * is_aligned
        elif "right" in case.truth:
            shares["aligned_wrong"].append(is_aligned)
        elif case.kind.startswith("other"):
            shares[f"aligned_{case.kind}"].append(is_aligned)
    return {name: round(float(np.mean(own)), 4) for name, own in sorted(shares.items()) if own}


def _answering(question: str, made: Sequence[Case]) -> Perceptron:
    """A case may have several rows of evidence, one for each spot. The worst one counts."""
    known = [
        (np.atleast_2d(case.evidence[question]), case.truth[question])
        for case in made
        if question in case.truth and case.evidence[question].size
    ]
    evidence = np.concatenate([rows for rows, _ in known])
    owner = torch.tensor([number for number, (rows, _) in enumerate(known) for _ in rows])
    truth = torch.tensor([float(value) for _, value in known])
    limits = np.percentile(evidence, [0.2, 99.8], axis=0)
    mean, deviation = evidence.mean(axis=0), evidence.std(axis=0) + 1e-3
    scaled = torch.tensor((evidence.clip(*limits) - mean) / deviation, dtype=torch.float32)
    members = [_member(question, scaled, owner, truth) for _ in range(MEMBERS)]
    # The mean of a few networks is one wider network.
    hidden, bias, out, out_bias = zip(*members, strict=True)
    weights = np.hstack(hidden) / deviation[:, None]
    return Perceptron(
        np.vstack([weights, np.hstack(bias) - mean @ weights]),
        np.append(np.vstack(out), np.sum(out_bias)) / MEMBERS,
        limits,
    )


def _member(question: str, evidence: Tensor, owner: Tensor, truth: Tensor) -> list[Array]:
    rows, terms = evidence.shape
    network = nn.Sequential(nn.Linear(terms, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))
    optimizer = torch.optim.Adam(network.parameters(), weight_decay=DECAY)
    noise = INPUT_NOISE * torch.randn(rows + STEPS, terms)
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = 0.04 * (1 - step / STEPS)
        optimizer.zero_grad()
        answers = network(evidence + noise[step : step + rows])[:, 0]
        worst = torch.zeros_like(truth).scatter_reduce(
            0, owner, answers, "amax", include_self=False
        )
        _loss(question, worst, truth).mean().backward()
        optimizer.step()
    return [tensor.detach().numpy().T for tensor in network.parameters()]


def _loss(question: str, answers: Tensor, truth: Tensor) -> Tensor:
    if question == "error":
        return torch.maximum(COVERAGE * (truth - answers), (1 - COVERAGE) * (answers - truth))
    return truth * softplus(-answers) + COSTS[question] * (1 - truth) * softplus(answers)
