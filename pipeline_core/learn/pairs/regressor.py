"""The matching layer, the regressor and the grid loss."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.engine.match.warps import (
    IDENTITY,
    Transform,
    affine_basis,
    lattice,
    spline_basis,
)
from pipeline_core.errors import ParamsError
from pipeline_core.store.params import Matching

LOSS_GRID = lattice(20)
# The two unpadded convolutions take this many cells off each side.
CELLS_LOST = 10


def correlation(a: Tensor, b: Tensor) -> Tensor:
    """(B, G, G, C) each to (B, G, G, G²): at each cell of B, its likeness to every cell of A."""
    return functional.normalize((b @ a.flatten(1, 2).transpose(1, 2)[:, None]).relu(), dim=3)


MATCHING_LAYERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "correlation": correlation,
    "concatenation": lambda a, b: torch.cat([a, b], dim=3),
    "subtraction": lambda a, b: a - b,
}


class Regressor(nn.Module):
    identity: Tensor
    basis: Tensor

    def __init__(self, transform: Transform, matching: Matching, cells: int, channels: int) -> None:
        super().__init__()
        if cells <= CELLS_LOST:
            raise ParamsError(
                f"params.yaml: pairs.input_side gives {cells} cells a side, and the regressor "
                f"needs {CELLS_LOST + 1}. Raise it."
            )
        self.transform, self.match = transform, MATCHING_LAYERS[matching]
        depth = self.match(*torch.zeros(2, 1, cells, cells, channels)).shape[3]
        self.votes = nn.Sequential(
            *(nn.Conv2d(depth, 128, 7, bias=False), nn.BatchNorm2d(128), nn.ReLU()),
            *(nn.Conv2d(128, 64, 5, bias=False), nn.BatchNorm2d(64), nn.ReLU()),
            nn.Flatten(),
        )
        self.linear = nn.Linear(64 * (cells - CELLS_LOST) ** 2, IDENTITY[transform].size)
        nn.init.zeros_(self.linear.weight)
        basis = spline_basis(LOSS_GRID, 3) if transform == "spline" else affine_basis(LOSS_GRID)
        self.register_buffer("basis", torch.tensor(basis).float())
        self.register_buffer("identity", torch.tensor(IDENTITY[transform]).float())

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """Descriptors to the warp's parameters, (B, 2, 3 or 4 or 9), as a step from no movement."""
        votes = self.votes(self.match(a, b).permute(0, 3, 1, 2))
        return self.identity + self.linear(votes).view(-1, *self.identity.shape)

    def grid_loss(self, theta: Tensor, true_theta: Tensor) -> Tensor:
        """The mean squared distance between a grid's points under the two warps."""
        return (self._moved(theta) - self._moved(true_theta)).square().sum(2).mean()

    def _moved(self, theta: Tensor) -> Tensor:
        if self.transform != "homography":
            return self.basis @ theta.mT
        # The homography is a weighted blend of the four corners, with weights that keep them.
        corners, moved = (
            functional.pad(xy, (0, 0, 0, 1), value=1.0) for xy in (self.identity, theta)
        )
        # The forms with _ex do not wait for the device to check their results.
        to_corners, to_moved = (
            points[..., :3] * torch.linalg.solve_ex(points[..., :3], points[..., 3:]).result.mT
            for points in (corners, moved)
        )
        mapped = self.basis @ (to_moved @ torch.linalg.inv_ex(to_corners).inverse).mT
        return mapped[..., :2] / mapped[..., 2:].clamp(min=0.1)
