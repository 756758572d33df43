"""Training pairs from any photos: B is a known warp of A."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.console import progress
from pipeline_core.engine.match.warps import IDENTITY, Transform, cell_centres, warp_from
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.devices import on_device
from pipeline_core.learn.pairs.descriptors import Descriptors
from pipeline_core.media.images import read_rgb, resize
from pipeline_core.synthesis.poses import turn

# A is this much of the photo, so that B has something to show beyond A's edges.
CENTRAL_SHARE = 9 / 16
CONTROL_REACH = 0.4


def random_thetas(rng: np.random.Generator, transform: Transform, count: int) -> Array:
    """In the ranges of the authors' implementation."""
    if transform != "affine":
        shape = (count, *IDENTITY[transform].shape)
        return IDENTITY[transform] + rng.uniform(-CONTROL_REACH, CONTROL_REACH, shape)
    roll, axis = (turn(np.radians(rng.uniform(-most, most, count))) for most in (15, 30))
    scales = np.ones((count, 3, 1))
    scales[:, :2, 0] = rng.uniform(0.75, 1.25, (count, 2))
    thetas = (roll @ axis.swapaxes(1, 2) @ (scales * axis))[:, :2]
    thetas[:, :, 2] = rng.uniform(-0.25, 0.25, (count, 2))
    return thetas


def _grids(transform: Transform, thetas: Array, side: int, device: torch.device) -> Tensor:
    """(B, side, side, 2): where each pixel of B lies in A."""
    nodes = min(side, 31)
    b_xy = cell_centres(nodes) * (1 - 1 / side) / (1 - 1 / nodes)
    coarse = np.stack([warp_from(transform, theta)(b_xy).T for theta in thetas])
    grids = on_device(coarse, device).unflatten(2, (nodes, nodes))
    fine = functional.interpolate(grids, side, mode="bilinear", align_corners=True)
    return fine.permute(0, 2, 3, 1)


def _sample(pictures: Tensor, grids: Tensor, padding: str) -> Tensor:
    return functional.grid_sample(pictures, grids, padding_mode=padding, align_corners=False)


def _chosen(rng: np.random.Generator, items: Tensor, count: int) -> Tensor:
    return items[on_device(rng.integers(len(items), size=count), items.device, torch.int64)]


def _read(photos: Sequence[Path], side: int, device: torch.device) -> Tensor:
    pictures = [resize(read_rgb(photo), (side, side)) for photo in progress(photos, "Reading")]
    return torch.from_numpy(np.stack(pictures)).to(device).permute(0, 3, 1, 2)


class PixelPairs:
    """As published: both images of every pair go through the backbone."""

    def __init__(
        self, photos: Sequence[Path], descriptors: Descriptors, side: int, device: torch.device
    ) -> None:
        self.descriptors, self.side = descriptors, side
        self.photos = _read(photos, round(side / CENTRAL_SHARE), device)

    def __call__(
        self, rng: np.random.Generator, transform: Transform, thetas: Array
    ) -> tuple[Tensor, Tensor]:
        """The descriptors of A and of B, (B, C, G, G) each."""
        photos = _chosen(rng, self.photos, len(thetas)) / 255
        still = np.broadcast_to(IDENTITY[transform], thetas.shape)
        a, b = (
            self.descriptors.grids(_sample(photos, CENTRAL_SHARE * grids, "reflection"))
            for grids in (_grids(transform, t, self.side, photos.device) for t in (still, thetas))
        )
        return a, b


class DescriptorPairs:
    """Each photo goes through the backbone once, and its descriptors are warped.

    That is a hundred times cheaper. The two sides would match too well, so each is blurred into
    other photos, loses channels, and may keep only an ellipse in common, as two objects would.
    """

    def __init__(
        self, photos: Sequence[Path], descriptors: Descriptors, side: int, device: torch.device
    ) -> None:
        batches = _read(photos, side, device).split(4)
        self.grids = torch.cat(
            [descriptors.grids(b / 255) for b in progress(batches, "Describing")]
        )
        cells = self.grids.shape[2]
        self.cells_xy = on_device(cell_centres(cells), device).view(1, cells, cells, 2)

    def __call__(
        self, rng: np.random.Generator, transform: Transform, thetas: Array
    ) -> tuple[Tensor, Tensor]:
        count, source = len(thetas), self._drawn(rng, len(thetas))
        in_a = _grids(transform, thetas, source.shape[2], source.device)
        centre_xy, radius_xy = (
            on_device(rng.uniform(*span, (count, 1, 1, 2)), source.device)
            for span in ((-0.3, 0.3), (0.5, 1.5))
        )

        def disguised(grid: Tensor, a_xy: Tensor) -> Tensor:
            shared = (((a_xy - centre_xy) / radius_xy).square().sum(3) < 1) & (
                a_xy.abs().amax(3) < 1
            )
            foreign = on_device(rng.uniform(0.2, 0.9, (count, 1, 1, 1)), grid.device)
            kept = on_device(rng.random((*grid.shape[:2], 1, 1)) < 0.6, grid.device)
            mixed = grid * kept * shared[:, None] + foreign * self._drawn(rng, count)
            return functional.normalize(mixed)

        # Clamped to the outer cells' centres, since MPS has no "border" padding.
        edge = 1 - 1 / source.shape[2]
        moved = _sample(source, in_a.clamp(-edge, edge), "zeros")
        return disguised(source, self.cells_xy), disguised(moved, in_a)

    def _drawn(self, rng: np.random.Generator, count: int) -> Tensor:
        grids = _chosen(rng, self.grids, count)
        return (grids.mT if rng.random() < 0.5 else grids).rot90(int(rng.integers(4)), (2, 3))
