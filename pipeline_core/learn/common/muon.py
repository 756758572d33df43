"""Muon for the hidden weight matrices, and AdamW for the rest.

On short runs it reaches a lower loss than AdamW alone in the same time. The optimisers of torch
and timm orthogonalise in bfloat16, which on most CPUs costs more than the step itself.
"""

from typing import Any

import torch
from torch import Tensor, nn

from pipeline_core.params import Schedule

MOMENTUM = 0.9
# Scales an orthogonal update to the size of AdamW's, so that one learning rate serves both.
ADAMW_RMS = 0.2
# Newton-Schulz coefficients that drive every singular value to about 1 (Jordan et al., 2024).
A, B, C = 3.4445, -4.7750, 2.0315


class Muon(torch.optim.AdamW):
    """With the schedule's optimizer set to adam, no matrix is orthogonalised."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        is_muon = schedule.optimizer == "muon"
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
                "rate_share": schedule.backbone_rate_share if in_backbone else 1.0,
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
            for weight in group["params"] if group["orthogonal"] else []:
                if weight.grad is not None:
                    self._orthogonal_step(weight, group["lr"], group["weight_decay"])
                    weight.grad = None  # So that AdamW passes it by.
        super().step()

    def _orthogonal_step(self, weight: Tensor, rate: float, decay: float) -> None:
        state = self.state[weight]
        if not state:
            state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        assert weight.grad is not None
        state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
        update = orthogonalised(weight.grad.lerp(state["momentum"], MOMENTUM).flatten(1))
        weight.mul_(1 - rate * decay)
        weight.add_(
            update.reshape(weight.shape), alpha=-rate * ADAMW_RMS * max(update.shape) ** 0.5
        )


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=B, alpha=C), matrix, beta=A)
    return matrix
