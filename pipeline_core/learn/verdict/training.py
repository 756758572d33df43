"""Fit the verdict model's two networks to made-up cases."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pipeline_core.console import progress
from pipeline_core.engine.texture.judge import Answers
from pipeline_core.engine.texture.strokes import TERMS
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.verdict.cases import Case, cases
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.store.verdict import Perceptron, VerdictModel
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.workers import map_on_workers

HIDDEN, STEPS, MEMBERS = 24, 400, 3
DECAY, INPUT_NOISE = 2e-4, 0.1
COVERAGE = 0.91
# What it costs to say yes wrongly, if a wrong no costs 1. Editions are far rarer in life than here.
COSTS = torch.tensor([3.0, 3.0, 3.0, 3.0, 3.0])
SPOT_COST = 3.0
HELD_OUT = 8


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
    truth = torch.tensor([case.truth for case in made], dtype=torch.float32)
    whole = _fitted(np.array([case.whole for case in made]), truth.shape[1], _whole_loss(truth))
    known = [(case.spots[own], case.is_replaced[own]) for case in made if (own := _known(case))]
    owner = torch.tensor([number for number, (spots, _) in enumerate(known) for _ in spots])
    is_edition = torch.tensor([labels[0] == 1 for _, labels in known])
    spots = np.concatenate([np.zeros((0, TERMS)), *(spots for spots, _ in known)])
    return VerdictModel(whole, _fitted(spots, 1, _spot_loss(owner, is_edition)))


def figures(model: VerdictModel, made: Sequence[Case]) -> dict[str, float]:
    """For each kind of case the share that is aligned, and how often the error bar holds."""
    shares: dict[str, list[bool]] = {}
    for case in made:
        answers = Answers(*model.whole(case.whole))
        doubts = [-answers.right, *answers[2:-1], model.spot(case.spots).max(initial=-np.inf)]
        is_aligned = np.logaddexp(0, doubts).sum() < np.log(2)
        if case.truth.right == 1:
            shares.setdefault("aligned_same", []).append(is_aligned)
            holds = case.truth.log_error < answers.log_error
            shares.setdefault(f"error_holds_{case.kind}", []).extend([holds] * int(is_aligned))
        elif case.truth.right == 0:
            shares.setdefault("aligned_wrong", []).append(is_aligned)
        elif case.kind not in ("flat", "lens", "bent", "wrong"):
            shares.setdefault(f"aligned_{case.kind}", []).append(is_aligned)
    return {name: round(float(np.mean(own)), 4) for name, own in sorted(shares.items()) if own}


def _known(case: Case) -> list[int]:
    return np.flatnonzero(np.isfinite(case.is_replaced)).tolist()


def _whole_loss(truth: Tensor) -> Callable[[Tensor], Tensor]:
    is_known, truth = truth.isfinite(), truth.nan_to_num()

    def loss(answers: Tensor) -> Tensor:
        logits, is_true = answers[:, :-1], truth[:, :-1]
        entropy = is_true * softplus(-logits) + COSTS * (1 - is_true) * softplus(logits)
        over = truth[:, -1:] - answers[:, -1:]
        pinball = torch.maximum(COVERAGE * over, (COVERAGE - 1) * over)
        return (
            (torch.cat([entropy, pinball], 1) * is_known).sum(0) / is_known.sum(0).clamp(1)
        ).sum()

    return loss


def _spot_loss(owner: Tensor, is_edition: Tensor) -> Callable[[Tensor], Tensor]:
    """A photo is judged by its worst spot."""

    def loss(logits: Tensor) -> Tensor:
        worst = torch.zeros(len(is_edition)).scatter_reduce(
            0, owner, logits[:, 0], "amax", include_self=False
        )
        return torch.where(is_edition, softplus(-worst), SPOT_COST * softplus(worst)).mean()

    return loss


def _fitted(evidence: Array, outputs: int, loss: Callable[[Tensor], Tensor]) -> Perceptron:
    """The mean of a few networks, which is one wider network. It takes the evidence unscaled."""
    mean, deviation = evidence.mean(axis=0), evidence.std(axis=0) + 1e-3
    scaled = torch.tensor((evidence - mean) / deviation, dtype=torch.float32)
    noise = INPUT_NOISE * torch.randn(len(scaled) + STEPS, len(mean))
    layers = []
    for _ in range(MEMBERS):
        first, second = nn.Linear(len(mean), HIDDEN), nn.Linear(HIDDEN, outputs)
        optimizer = torch.optim.Adam(
            [*first.parameters(), *second.parameters()], weight_decay=DECAY
        )
        for step in range(STEPS):
            optimizer.param_groups[0]["lr"] = 0.03 * (1 - step / STEPS)
            optimizer.zero_grad()
            loss(second(first(scaled + noise[step : step + len(scaled)]).relu())).backward()
            optimizer.step()
        tensors = first.weight, first.bias, second.weight, second.bias
        layers.append([tensor.detach().numpy().T for tensor in tensors])
    hidden, bias, out, out_bias = zip(*layers, strict=True)
    weights = np.hstack(hidden) / deviation[:, None]
    return Perceptron(
        np.vstack([weights, np.hstack(bias) - mean @ weights]),
        np.vstack([*out, np.sum(out_bias, axis=0)]) / MEMBERS,
    )
