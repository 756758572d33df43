"""A batch of views to weighted loss terms: repaired, or as printed."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pipeline_core.geometry.plane import Array, resizing, shift
from pipeline_core.learn.common.devices import on_device
from pipeline_core.learn.keypoints import losses, printed
from pipeline_core.learn.keypoints.network import KeypointNet, moments, spatial_softmax
from pipeline_core.media.images import resize
from pipeline_core.store.params import KeypointTraining
from pipeline_core.store.shards import Row
from pipeline_core.synthesis.poses import turn
from pipeline_core.targets.template import TEMPLATE_SIDE, Template, framed

# Wide enough that the middle of a stroke scores clearly above its edge.
DEPTH_BLUR_PX = 4.0
# A batch keeps to a few shapes, since each template in it costs as much as a view.
VIEWS_PER_TEMPLATE = 4
CENTRED_FROM_PIXELS = shift(-0.5, -0.5) @ resizing((TEMPLATE_SIDE, TEMPLATE_SIDE), (2, 2))

Terms = dict[str, Callable[[], Tensor]]


def _depth(mask: Array) -> Array:
    """1 deep in the ink, and falling without end outside, so that a stray keypoint comes back."""
    outside_px = cv2.distanceTransform((mask < 128).astype(np.uint8), cv2.DIST_L2, 5)
    blurred = cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), DEPTH_BLUR_PX)
    return np.asarray(blurred - outside_px / (2 * DEPTH_BLUR_PX))


def _second_moves(rng: np.random.Generator, count: int, is_affine: bool) -> Array:
    """`source_from_moved`, (N, 2, 3), for Eq. 4. The paper gives no ranges of its own for it."""
    moves = turn(np.radians(rng.uniform(-15, 15, count)))
    if is_affine:
        moves[:, :2] += rng.uniform(-1, 1, (count, 2, 3)) * (0.15, 0.15, 0.1)
    return moves[:, :2]


class Objective:
    """Views from the shards, each with its template and the transform between the two."""

    def __init__(
        self,
        network: KeypointNet,
        params: KeypointTraining,
        templates: Sequence[Template],
        rows: Iterable[Row],
        device: torch.device,
    ) -> None:
        def stack(pictures: Iterable[Array], to_side: int) -> Tensor:
            resized = [resize(picture, (to_side, to_side)) for picture in pictures]
            return torch.from_numpy(np.stack(resized)).to(device)

        self.network, self.params, side = network, params, network.params.input_side
        index_of = {template.name: index for index, template in enumerate(templates)}
        is_evened = network.params.evened
        masks, template_from_framed = zip(
            *(framed(template.image, is_evened) for template in templates), strict=True
        )
        images, shapes, transforms = [], [], []
        for row in rows:
            shapes.append(shape := index_of[str(row.target)])
            picture, image_from_framed = framed(row.image, is_evened)
            images.append(resize(picture, (side, side)))
            moved = templates[shape].image_from_template(row.image_from_target)
            transforms.append(
                np.linalg.inv(image_from_framed) @ moved @ template_from_framed[shape]
            )
        centred = CENTRED_FROM_PIXELS @ np.array(transforms) @ np.linalg.inv(CENTRED_FROM_PIXELS)
        both_ways = np.stack([centred, np.linalg.inv(centred)])[..., :2, :]
        self.view_from_template, self.template_from_view = on_device(both_ways, device)
        self.views = stack(images, side)
        self.rows_of = [np.flatnonzero(np.equal(shapes, shape)) for shape in range(len(templates))]
        self.templates = stack(masks, side)
        self.masks = stack(masks, side // network.heads.heatmap_stride)[:, None] / 255
        self.depths = stack(map(_depth, masks), TEMPLATE_SIDE // 2)[:, None]

    def __call__(self, rng: np.random.Generator, count: int, progress: float) -> dict[str, Tensor]:
        few = rng.integers(len(self.rows_of), size=math.ceil(count / VIEWS_PER_TEMPLATE))
        shown = np.resize(few, count)
        picked = self._indices([rng.choice(self.rows_of[shape]) for shape in shown])
        masks = losses.warp(self.masks[self._indices(shown)], self.template_from_view[picked])
        if self.network.params.objective == "printed":
            terms = self._printed(picked, shown, masks, rng)
            weights = dict(self.params.printed_losses)
        else:
            terms = self._repaired(picked, shown, masks)
            weights = {
                name: a + progress * (b - a) for name, (a, b) in self.params.losses if a or b
            }
        return {name: weight * terms[name]() for name, weight in weights.items() if weight}

    def _indices(self, values: ArrayLike) -> Tensor:
        return on_device(values, self.views.device, torch.int64)

    def _repaired(self, picked: Tensor, shown: Array, masks: Tensor) -> Terms:
        # Each template goes through the network once, however many views it has in the batch.
        count, (distinct, slots) = len(picked), np.unique(shown, return_inverse=True)
        shape, present, slot = map(self._indices, (shown, distinct, slots))
        images = torch.cat([self.views[picked], self.templates[present]])
        of_shape = torch.from_numpy(np.concatenate([shown, distinct]))
        heatmaps = spatial_softmax(self.network.heatmaps(images, of_shape))
        points_xy, variance = moments(heatmaps)
        view_xy, template_xy = points_xy[:count], points_xy[count:].index_select(0, slot)
        both_xy = torch.cat(
            [losses.transform(self.template_from_view[picked], view_xy), template_xy]
        )
        return {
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

    def _printed(
        self, picked: Tensor, shown: Array, masks: Tensor, rng: np.random.Generator
    ) -> Terms:
        images, shape = self.views[picked, None].float(), torch.from_numpy(shown)
        heatmaps = self.network.heatmaps(images[:, 0], shape)

        def points_of(maps: Tensor) -> Tensor:
            return moments(spatial_softmax(maps))[0]

        @cache
        def moved(is_affine: bool) -> tuple[Tensor, Tensor, Tensor]:
            source_from_moved = on_device(_second_moves(rng, len(picked), is_affine), images.device)
            pictures = losses.warp(images, source_from_moved)
            return pictures, self.network.heatmaps(pictures[:, 0], shape), source_from_moved

        def equivariance(is_affine: bool) -> Tensor:
            return printed.equivariance(moved(is_affine)[1], heatmaps, moved(is_affine)[2])

        def reprojection() -> Tensor:
            pictures, moved_heatmaps, _ = moved(True)
            moved_xy, source_xy = points_of(moved_heatmaps), points_of(heatmaps)
            return losses.reprojection(moved_xy, source_xy, images / 255, pictures / 255)

        return {
            "equivariance_rotation": lambda: equivariance(False),
            "equivariance_affine": lambda: equivariance(True),
            "mask": lambda: printed.mask(heatmaps, masks),
            "peakiness": lambda: printed.peakiness(heatmaps),
            "repulsion": lambda: printed.repulsion(points_of(heatmaps), heatmaps.shape[-1]),
            "reprojection": reprojection,
        }
