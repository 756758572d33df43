"""Muon for the hidden weight matrices, and AdamW for the rest.

On short runs it reaches a lower loss than AdamW alone in the same time. The optimisers of torch
and timm orthogonalise in bfloat16, which on most CPUs costs more than the step itself.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from pipeline_core.store.params import Schedule, Tuning

MOMENTUM = 0.9
# Scales an orthogonal update to the size of AdamW's, so that one learning rate serves both.
ADAMW_RMS = 0.2
# Newton-Schulz coefficients that drive every singular value to about 1 (Jordan et al., 2024).
A, B, C = 3.4445, -4.7750, 2.0315


class Muon(torch.optim.AdamW):
    """With the schedule's optimizer set to adam, no matrix is orthogonalised."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        is_muon = schedule.optimizer == "muon"
        backbone_share = schedule.backbone_rate_share if isinstance(schedule, Tuning) else 0.0
        matrices = {
            module.weight
            for module in network.modules()
            if isinstance(module, nn.Conv2d) and module.groups == 1 and is_muon
        }
        groups = [
            {
                "params": [
                    parameter
                    for name, parameter in network.named_parameters()
                    if name.startswith("backbone.") == in_backbone
                    and (parameter in matrices) == orthogonal
                ],
                "rate_share": backbone_share if in_backbone else 1.0,
                "orthogonal": orthogonal,
            }
            for in_backbone in (True, False)
            for orthogonal in (True, False)
        ]
        betas = (0.9, 0.98 if is_muon else 0.999)
        super().__init__(groups, betas=betas, weight_decay=schedule.weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            # Small matrices cost more in calls than in arithmetic, so like ones go together.
            by_shape = defaultdict(list)
            for weight in group["params"] if group["orthogonal"] else []:
                if weight.grad is not None:
                    direction = self._direction(weight)
                    by_shape[direction.shape].append((weight, direction))
            for shape, alike in by_shape.items():
                weights, directions = zip(*alike, strict=True)
                size = group["lr"] * ADAMW_RMS * max(shape) ** 0.5
                for weight, update in zip(
                    weights, orthogonalised(torch.stack(directions)), strict=True
                ):
                    matrix = _as_matrix(weight)
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=size)
                    weight.grad = None  # So that AdamW passes it by.
        super().step()

    def _direction(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        state, gradient = self.state[weight], _as_matrix(weight.grad)
        if not state:
            state.update(momentum=torch.zeros_like(gradient), step=torch.zeros(()))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel, with its shorter side first."""
    matrix = kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


def orthogonalised(matrices: Tensor) -> Tensor:
    """(N, rows, columns), with no more rows than columns."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(4):
        gram = matrices @ matrices.mT
        cubic = torch.baddbmm(gram, gram, gram, beta=B, alpha=C)
        matrices = torch.baddbmm(matrices, cubic, matrices, beta=A)
    return matrices
