"""Fit one of the judges' small networks to rows of evidence."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pipeline_core.geometry.plane import Array
from pipeline_core.store.verdict import Perceptron

HIDDEN, STEPS, MEMBERS = 16, 250, 3
DECAY, INPUT_NOISE = 1e-3, 0.2

# Of each case's answer and its truth.
Loss = Callable[[Tensor, Tensor], Tensor]


def yes_or_no(answers: Tensor, truth: Tensor, cost_of_yes: float = 1) -> Tensor:
    """A wrong no costs 1."""
    return truth * softplus(-answers) + cost_of_yes * (1 - truth) * softplus(answers)


def fit_perceptron(cases: Sequence[tuple[Array, float]], loss: Loss = yes_or_no) -> Perceptron:
    """Each case is its evidence and its truth. Of several rows of evidence, the highest counts."""
    rows = [np.atleast_2d(evidence) for evidence, _ in cases]
    evidence = np.concatenate(rows)
    owner = torch.tensor([number for number, own in enumerate(rows) for _ in own])
    truth = torch.tensor([float(value) for _, value in cases])
    limits = np.percentile(evidence, [0.2, 99.8], axis=0)
    mean, deviation = evidence.mean(axis=0), evidence.std(axis=0) + 1e-3
    scaled = torch.tensor((evidence.clip(*limits) - mean) / deviation, dtype=torch.float32)
    members = [_member(loss, scaled, owner, truth) for _ in range(MEMBERS)]
    # The mean of a few networks is one wider network.
    hidden, bias, out, out_bias = zip(*members, strict=True)
    weights = np.hstack(hidden) / deviation[:, None]
    return Perceptron(
        np.vstack([weights, np.hstack(bias) - mean @ weights]),
        np.append(np.vstack(out), np.sum(out_bias)) / MEMBERS,
        limits,
    )


def _member(loss: Loss, evidence: Tensor, owner: Tensor, truth: Tensor) -> list[Array]:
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
        loss(worst, truth).mean().backward()
        optimizer.step()
    return [tensor.detach().numpy().T for tensor in network.parameters()]
