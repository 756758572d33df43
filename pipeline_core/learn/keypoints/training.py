"""Both stages of GeoTemplateKPNet's training. They differ in their rows and loss weights."""

from collections.abc import Iterable, Sequence
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from pipeline_core.drawing import with_keypoints
from pipeline_core.evaluate.keypoints import score_keypoints
from pipeline_core.geometry import Array, resizing, shift
from pipeline_core.images import resize
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.weights import Start
from pipeline_core.learn.keypoints import losses
from pipeline_core.learn.keypoints.network import KeypointNet, moments
from pipeline_core.params import KeypointLosses, KeypointsStage1, KeypointTraining
from pipeline_core.shards import Row
from pipeline_core.targets.target import Target
from pipeline_core.targets.template import TEMPLATE_SIDE, Template

# Wide enough that the middle of a stroke scores clearly above its edge.
DEPTH_BLUR_PX = 4.0
CENTRED_FROM_PIXELS = shift(-0.5, -0.5) @ resizing((TEMPLATE_SIDE, TEMPLATE_SIDE), (2, 2))


def new_keypoint_net(
    params: KeypointsStage1, shapes: int, session: Session, start: Start | None = None
) -> KeypointNet:
    torch.manual_seed(session.seed)
    network = KeypointNet(params, shapes)
    if start:
        start.load_into(network)
    else:
        network.backbone.load_pretrained(session.backbone_folder)
    return network


def train_keypoints(
    network: KeypointNet,
    shapes: Sequence[Target],
    rows: Iterable[Row],
    validation: Iterable[Row],
    params: KeypointTraining,
    session: Session,
    start: Start | None = None,
) -> None:
    schedule = start.shortened(params) if start else params
    if schedule.steps == 0:
        return
    templates, held_out = [Template.of(shape) for shape in shapes], list(validation)
    shares = start.shares if start else np.ones(len(shapes))
    pairs = _Pairs(templates, rows, shares, network.params.input_side, session.device)

    @torch.no_grad()
    def find(image: Array, shape: int) -> Array:
        batch = torch.tensor(resize(image, (network.params.input_side,) * 2), device=session.device)
        return np.asarray(
            network(batch[None], torch.tensor([shape], device=session.device))[0].cpu()
        )

    def validate() -> dict[str, float]:
        return score_keypoints(find, templates, held_out, cores=1).overall

    fit(network, partial(pairs.losses, network, params.losses), validate, schedule, session)
    images = [template.image for template in templates]
    session.show(
        "keypoints", [with_keypoints(im, find(im, shape)) for shape, im in enumerate(images)]
    )


def _depth(mask: Array) -> Array:
    """1 deep in the ink, and falling without end outside, so that a stray keypoint comes back."""
    outside_px = cv2.distanceTransform((mask < 128).astype(np.uint8), cv2.DIST_L2, 5)
    blurred = cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), DEPTH_BLUR_PX)
    return np.asarray(blurred - outside_px / (2 * DEPTH_BLUR_PX))


class _Pairs:
    """Views from the shards, each with its template and the transform between the two."""

    def __init__(
        self,
        templates: Sequence[Template],
        rows: Iterable[Row],
        shares: Array,
        side: int,
        device: torch.device,
    ) -> None:
        def stack(pictures: Iterable[Array], to_side: int) -> Tensor:
            resized = [resize(picture, (to_side, to_side)) for picture in pictures]
            return torch.from_numpy(np.stack(resized)).to(device)

        index_of = {template.name: index for index, template in enumerate(templates)}
        images, shapes, transforms = [], [], []
        for row in rows:
            shapes.append(index_of[str(row.target)])
            images.append(resize(row.image, (side, side)))
            transforms.append(templates[shapes[-1]].image_from_template(row.image_from_target))
        centred = CENTRED_FROM_PIXELS @ np.array(transforms) @ np.linalg.inv(CENTRED_FROM_PIXELS)
        both_ways = np.stack([centred, np.linalg.inv(centred)])[..., :2, :]
        self.view_from_template, self.template_from_view = (
            torch.tensor(both_ways).float().to(device)
        )
        self.views, self.shapes = stack(images, side), torch.tensor(shapes, device=device)
        self.chances = shares[shapes] / shares[shapes].sum()
        masks = [template.image for template in templates]
        self.templates = stack(masks, side)
        self.masks = stack(masks, side // 2)[:, None] / 255
        self.depths = stack(map(_depth, masks), TEMPLATE_SIDE // 2)[:, None]

    def losses(
        self,
        network: KeypointNet,
        weights: KeypointLosses,
        rng: np.random.Generator,
        count: int,
        progress: float,
    ) -> dict[str, Tensor]:
        picked = torch.tensor(
            rng.choice(len(self.views), count, p=self.chances), device=self.views.device
        )
        shape = self.shapes[picked]
        # Each template goes through the network once, however many views it has in the batch.
        present, slot = shape.unique(return_inverse=True)
        heatmaps = network.heatmaps(
            torch.cat([self.views[picked], self.templates[present]]), torch.cat([shape, present])
        )
        points_xy, variance = moments(heatmaps)
        view_xy, template_xy = points_xy[:count], points_xy[count:].index_select(0, slot)
        template_from_view = self.template_from_view[picked]
        masks = losses.warp(self.masks[shape], template_from_view)
        both_xy = torch.cat([losses.transform(template_from_view, view_xy), template_xy])
        terms = {
            "equivariance": lambda: losses.equivariance(
                view_xy, template_xy, self.view_from_template[picked]
            ),
            "peakiness": lambda: losses.peakiness(variance),
            "mask_mass": lambda: losses.mask_mass(
                heatmaps, torch.cat([masks, self.masks[present]])
            ),
            "mask_depth": lambda: losses.mask_depth(both_xy, self.depths[shape.repeat(2)]),
            "spread": lambda: losses.spread(both_xy),
            "repulsion": lambda: losses.repulsion(both_xy),
            "reprojection": lambda: losses.reprojection(
                view_xy, template_xy, self.masks[shape], masks
            ),
        }
        return {
            name: (first + progress * (last - first)) * terms[name]()
            for name, (first, last) in weights
            if first or last
        }
