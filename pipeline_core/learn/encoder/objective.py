"""Each cell of a view is classified among the cells of all the batch's references, and nothing."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.geometry.plane import Array, shift
from pipeline_core.learn.common.devices import on_device
from pipeline_core.learn.encoder.network import Encoder
from pipeline_core.learn.views.layout import QUARTER_CENTRES, Layout
from pipeline_core.learn.views.painting import NOTHING, Batch
from pipeline_core.synthesis.poses import log_uniform, stretches, turn
from pipeline_core.targets.target import STRIDE

# How far a view may differ from the nearest of the references that the locator describes.
MOST_ZOOM, MOST_ROLL, MOST_SLANT, MOST_STRETCH = 1.35, np.radians(28), 0.55, 1.25
REFERENCE_PX = (20, 130)
POSITIVES, NEGATIVES = 44, 14  # For each view.
# At most this share of the references' cells lies on a target.
ANCHOR_SHARE = 0.45


def reference_layout(
    rng: np.random.Generator, views: Layout, aspect: Array, wh: tuple[int, int]
) -> Layout:
    """For each view's target, a flat pose near enough to be matched. `aspect` is each row's."""
    count, centred = len(aspect), views.frame_from_unit @ shift(0.5, 0.5)
    centred = centred / centred[:, 2:, 2:]
    seen = centred[:, :2, :2] - centred[:, :2, 2:] * centred[:, 2:, :2]
    size_px = np.sqrt(np.abs(np.linalg.det(seen)))
    size_px = (size_px * log_uniform(rng, 1 / MOST_ZOOM, MOST_ZOOM, count)).clip(*REFERENCE_PX)

    root = np.sqrt(aspect)
    (a, b), (c, d) = (seen * np.stack([1 / root, root], axis=1)[:, None]).transpose(1, 2, 0)
    roll = np.arctan2(c - b, a + d) + rng.uniform(-MOST_ROLL, MOST_ROLL, count)
    roll[views.is_stable] = 0
    root = np.where(views.is_ahead | views.is_stable & views.is_shape, _seen_root(rng, seen), root)
    lean = turn(roll * ~views.is_ahead)
    slant = seen[:, 0, 1] / seen[:, 1, 1].clip(1e-6) + rng.uniform(-MOST_SLANT, MOST_SLANT, count)
    lean[:, 0, 1] += slant.clip(-1.2, 1.2) * views.is_ahead

    place = stretches(size_px, size_px)
    is_alone = np.bincount(views.owner, minlength=count) == 1
    centre = np.where(is_alone[:, None], np.resize(QUARTER_CENTRES, (count, 2)), 0.5)
    slack_px = 4 + (size_px[:, None] - 0.75 * min(wh)).clip(0)
    place[:, :2, 2] = wh * centre + slack_px * rng.uniform(-1, 1, (count, 2))
    poses = place @ lean @ stretches(root, 1 / root) @ shift(-0.5, -0.5)
    return replace(
        views,
        present=np.ones(count, bool),
        size_px=size_px[views.owner],
        frame_from_unit=poses[views.owner],
    )


def _seen_root(rng: np.random.Generator, seen: Array) -> Array:
    """The root of the proportions that an upright target is seen with, roughly."""
    root = np.sqrt(np.abs(seen[:, 0, 0]) / np.abs(seen[:, 1, 1]).clip(1e-6))
    return root * log_uniform(rng, 1 / MOST_STRETCH, MOST_STRETCH, len(seen))


def matching_losses(
    network: Encoder, views: Batch, references: Batch, layout: Layout
) -> dict[str, Tensor]:
    """`layout` is that of the references."""
    count, device = len(views.images), views.images.device
    photos = functional.pad(views.images, (0, 0, 0, 0, 0, 1))
    descriptors, distinctness = network.cells(torch.cat([photos, references.images]))
    (seen, own), (seen_logit, own_logit) = (
        values.flatten(0, 2).chunk(2) for values in (descriptors, distinctness)
    )
    owner, anchor_owner = views.owner.flatten(), references.owner.flatten()
    corners, shares = _corners(views, references, layout)

    # A target's cells grow with the square of its size; its weight grows with the size.
    weight = (shares.sum(1) > 0.5) / on_device(layout.size_px, device)[owner.clamp(min=0)]
    positives = torch.multinomial(weight + 1e-12, POSITIVES * count, True)
    negatives = torch.multinomial((owner == NOTHING) + 1e-12, NEGATIVES * count, True)
    # A fixed number of anchors, so that no step waits for the device to count them.
    anchors = (anchor_owner < 0).byte().argsort(stable=True)[: int(ANCHOR_SHARE * len(own)) - 1]
    column = torch.zeros_like(anchor_owner)
    column[anchors] = torch.arange(1, len(anchors) + 1, device=device)
    labels, shares = column[corners[positives]], shares[positives]
    shares = shares * (labels > 0)
    shares = shares / shares.sum(1, keepdim=True).clamp(min=0.3)

    # Column 0 is "nothing". A constant joins the descriptors, so one product gives every logit.
    queries = functional.pad(seen[torch.cat([positives, negatives])], (0, 8), value=1 / 8)
    unused = -4.0 * (anchor_owner[anchors, None] < 0).expand(-1, 8)
    nothing = functional.pad(network.nothing.expand(1, 8), (own.shape[1], 0))
    keys = torch.cat([nothing, torch.cat([own[anchors], unused], dim=1)])
    logits = (queries * network.log_sharpness.exp()) @ keys.T
    if _repeats_targets(layout):
        # Another reference of the same target is neither right nor wrong.
        target = on_device(layout.target, device, torch.int64)
        rows, columns = owner[positives, None], anchor_owner[anchors]
        is_twin = (target[rows] == target[columns]) & (rows != columns)
        logits = logits.masked_fill(functional.pad(is_twin, (1, 0, 0, len(negatives))), -1e4)
    wanted = functional.pad(labels, (0, 0, 0, len(negatives)))
    on, off = logits.log_softmax(1).gather(1, wanted).split([len(positives), len(negatives)])

    is_told = (on.detach().exp() * (shares > 0)).sum(1).clamp(max=1)
    nearest = corners[positives].gather(1, shares.argmax(1, keepdim=True))[:, 0]
    told_logits = torch.cat([seen_logit[positives], own_logit[nearest]])
    return {
        "anchors": -(on * shares).sum(1).mean(),
        "nothing": -0.5 * off[:, 0].mean(),
        "distinctness": 0.3
        * functional.binary_cross_entropy_with_logits(told_logits, is_told.repeat(2)),
    }


def _corners(views: Batch, references: Batch, layout: Layout) -> tuple[Tensor, Tensor]:
    """For each cell of the views, the four reference cells round its point and their shares."""
    (_, rows, columns), device = views.owner.shape, views.owner.device
    owner = views.owner.reshape(-1, 1)
    affine = on_device(layout.frame_from_unit[:, :2], device)[owner[:, 0].clamp(min=0)]
    pixel_xy = (affine[..., :2] * views.unit_xy.reshape(-1, 1, 2)).sum(2) + affine[..., 2]
    cell_xy = ((pixel_xy + 0.5) / STRIDE - 0.5).clamp(-2, max(rows, columns) + 1)
    around_xy = cell_xy.floor()[:, None] + on_device([[0, 0], [1, 0], [0, 1], [1, 1]], device)
    shares = (1 - (around_xy - cell_xy[:, None]).abs()).prod(2)
    x, y = around_xy.long().unbind(2)
    is_inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows) & (owner >= 0)
    corners = ((owner // 4 * rows + y) * columns + x) * is_inside
    return corners, shares * (is_inside & (references.owner.flatten()[corners] == owner))


def _repeats_targets(layout: Layout) -> bool:
    """Among many made-up targets a repeat is too rare to pay for."""
    targets = layout.target[np.unique(layout.owner)]
    return len(np.unique(targets)) < 0.95 * len(targets)
