"""The dense head: every cell says which target it sees, and which point of it.

Each target carries a lattice of anchors, and a cell is classified among all anchors and the
background. A cheap objectness test goes first, so that only likely cells meet the large classifier.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.engine.locate.votes import STRIDE
from pipeline_core.learn.common.backbones import Backbone, Neck
from pipeline_core.learn.common.devices import mixed_precision
from pipeline_core.learn.homonav.views import Batch
from pipeline_core.store.params import HomoNav

LEAST_OBJECTNESS = 0.15
# With many targets, some of the cells first choose which of them the rest need be tested for.
SHORTLIST, SHORTLIST_FROM, ONE_CELL_IN = 16, 32, 5
POSITIVES_PER_VIEW = 64
NEGATIVES_PER_VIEW = 16


def _halved(images: Tensor) -> Tensor:
    # The same as average pooling, which ONNX Runtime does slowly on three channels.
    return functional.interpolate(images, scale_factor=0.5, mode="bilinear")


def even_light(images: Tensor) -> Tensor:
    """Even out local mean and contrast, so that no training is spent on ignoring them."""
    coarse = _halved(images)
    mean, square = (
        functional.avg_pool2d(_halved(_halved(x)), 5, 1, 2, count_include_pad=False)
        for x in (coarse, coarse * coarse)
    )
    gain = 0.25 * ((square - mean * mean).mean(1, keepdim=True) + 0.002).rsqrt()
    # A little of the mean stays, since colour helps to name a small target.
    offset = 0.45 + 0.3 * (mean - 0.45) - gain * mean
    gain, offset = (
        functional.interpolate(x, scale_factor=8.0, mode="bilinear") for x in (gain, offset)
    )
    return torch.addcmul(offset, images, gain)


class DenseNet(nn.Module):
    anchor_xy: Tensor
    neighbours: Tensor

    def __init__(self, params: HomoNav, targets: int) -> None:
        super().__init__()
        width, lattice = params.width, params.lattice
        self.lattice, self.targets = lattice, targets
        self.backbone = Backbone(params.backbone, strides=(STRIDE, 16))
        self.neck = Neck(self.backbone.channels, width)
        self.objectness = nn.Linear(width, 1)
        self.embedding = nn.Sequential(
            nn.Linear(width, 2 * width), nn.LayerNorm(2 * width), nn.ReLU()
        )
        self.background = nn.Parameter(torch.zeros(1, 2 * width))
        self.anchors_per_target = nn.Parameter(0.04 * torch.randn(targets, lattice**2, 2 * width))
        steps = torch.cartesian_prod(torch.arange(lattice), torch.arange(lattice)).flip(1).float()
        self.register_buffer("anchor_xy", steps / (lattice - 1))
        self.register_buffer("neighbours", (torch.cdist(steps, steps) < 1.5).float())

    def cells(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) to (B, H/8, W/8, width)."""
        images = even_light(images)
        with mixed_precision(images.device):
            features: Tensor = self.neck(self.backbone(images))
        return features.float().permute(0, 2, 3, 1)

    def classify(self, cells: Tensor) -> Tensor:
        """(N, width) to logits: first the background, then each target's anchors."""
        return self._logits(self.embedding(cells), self.anchors_per_target)

    def _logits(self, embedded: Tensor, anchors: Tensor) -> Tensor:
        return functional.linear(embedded, torch.cat([self.background, anchors.flatten(0, 1)]))

    def _shortlist(self, embedded: Tensor) -> Tensor:
        if self.targets <= SHORTLIST_FROM:
            return torch.arange(self.targets, device=embedded.device)
        probability = self._logits(embedded[::ONE_CELL_IN], self.anchors_per_target).softmax(1)[
            :, 1:
        ]
        # A row of zeros keeps the sums defined when no cell is likely.
        mass = (
            functional.pad(probability, (0, 0, 0, 1)).view(-1, self.targets, self.lattice**2).sum(2)
        )
        return mass.square().sum(0).topk(SHORTLIST).indices

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One uint8 image, (H, W, 3), to votes: `image_xy`, `target`, `unit_xy`, `confidence`."""
        cells = self.cells(image.permute(2, 0, 1)[None].float() / 255)[0]
        likely = (self.objectness(cells)[..., 0].sigmoid() > LEAST_OBJECTNESS).nonzero()
        embedded = self.embedding(cells[likely[:, 0], likely[:, 1]])
        shortlist = self._shortlist(embedded)
        probability = self._logits(embedded, self.anchors_per_target[shortlist]).softmax(1)[:, 1:]
        best, per_target = probability.argmax(1), self.lattice**2
        target = best // per_target
        own = target[:, None] * per_target + torch.arange(per_target, device=image.device)
        near_best = probability.gather(1, own) * self.neighbours[best - target * per_target]
        confidence = near_best.sum(1)
        unit_xy = near_best @ self.anchor_xy / (confidence[:, None] + 1e-9)
        image_xy = likely[:, [1, 0]].float() * STRIDE + (STRIDE - 1) / 2
        return image_xy, shortlist[target], unit_xy, confidence

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        cells = self.cells(batch.images).flatten(0, 2)
        target, views = batch.target.flatten(), len(batch.images)
        seen = target >= 0
        # A target's cells grow with the square of its size; its weight grows with the size.
        weight = torch.where(seen, batch.images.shape[2] / 2 / batch.size_px.flatten(), 1.0)
        objectness = self.objectness(cells)[:, 0]

        positives = torch.multinomial(weight * seen + 1e-12, POSITIVES_PER_VIEW * views, True)
        negatives = (
            objectness.masked_fill(seen, -torch.inf).topk(NEGATIVES_PER_VIEW * views).indices
        )
        chosen = torch.cat([positives, negatives])
        log_probability = self.classify(cells.index_select(0, chosen)).log_softmax(1)
        classes, shares = self.labels(target[chosen], batch.unit_xy.flatten(0, 2)[chosen])
        return {
            "objectness": 2
            * functional.binary_cross_entropy_with_logits(objectness, seen.float(), weight),
            "anchors": -(log_probability.gather(1, classes) * shares).sum(1).mean(),
        }

    def labels(self, target: Tensor, unit_xy: Tensor) -> tuple[Tensor, Tensor]:
        """The four anchors round each point and their bilinear shares, both (N, 4)."""
        position = unit_xy * (self.lattice - 1)
        low = position.floor().clamp(max=self.lattice - 2)
        corners = low[:, None] + low.new_tensor([[0, 0], [1, 0], [0, 1], [1, 1]])
        shares = (1 - (corners - position[:, None]).abs()).prod(2)
        anchor = (corners[..., 1] * self.lattice + corners[..., 0]).long()
        classes = 1 + target[:, None] * self.lattice**2 + anchor
        return classes * (target[:, None] >= 0), shares
