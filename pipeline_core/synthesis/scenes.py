"""A frozen scene: one target, or none, photographed in clutter."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from pipeline_core.geometry.plane import UNIT_CORNERS, Array, extent, project, resizing, stretch
from pipeline_core.media.images import encode, over, resize, scaled_wh
from pipeline_core.store.params import Synthesize
from pipeline_core.store.shards import Row
from pipeline_core.synthesis.augment import photograph
from pipeline_core.synthesis.clutter import clutter
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.poses import (
    dashcam_poses,
    fitting_size,
    log_uniform,
    random_occluders,
    wild_poses,
)
from pipeline_core.synthesis.roads import road, shadowed, wear
from pipeline_core.synthesis.stock import GROUND_WH, road_ground
from pipeline_core.targets.target import DASHCAM_STRETCH, Target


def scene(
    rng: np.random.Generator, target: Target | None, photos: Sequence[Path], params: Synthesize
) -> Row:
    wh = scaled_wh((1, 0.75), params.scene_side)
    ground = resize(clutter(rng, photos, scaled_wh(wh, 0.5), params.clutter_share), wh)
    if target is None:
        return Row(encode(photograph(rng, ground)[0], "JPEG"))
    is_shape, poses = target.kind == "shape", params.scenes
    if is_shape:
        ground = resize(road(rng, resize(ground, scaled_wh(wh, 0.5))), wh)

    size_px, aspect = wh[1] * log_uniform(rng, *poses.size, 1), np.array([target.aspect])
    centre_xy = (wh + rng.uniform(-1, 1, (1, 2)) * np.maximum(wh - 1.3 * size_px, 0)) / 2
    if is_shape and rng.random() < poses.dashcam:
        ahead_xy = np.array([[centre_xy[0, 0], DASHCAM_STRETCH * wh[1] * rng.uniform(0.55, 0.8)]])
        stretched = dashcam_poses(rng, ahead_xy, size_px.clip(max=0.3 * wh[1]), aspect)[0]
        scene_from_unit = stretch(1, 1 / DASHCAM_STRETCH) @ stretched
    else:
        size_px = fitting_size(size_px, aspect) if is_shape else size_px
        scene_from_unit = wild_poses(rng, centre_xy, size_px, aspect, poses)[0]
    scene_from_target = scene_from_unit @ np.linalg.inv(target.target_from_unit)
    scene_from_target /= scene_from_target[2, 2]
    layer = _layer(target, scene_from_target, wh)
    whole, left = int(layer[..., 3].sum()), layer[..., 3].copy()
    if is_shape:
        if rng.random() < poses.wear:
            layer[..., 3] = left = wear(rng, left, float(size_px[0]))
        picture = shadowed(rng, over(layer, ground))
    else:
        picture = over(layer, ground)
        for x, y, *half_size in random_occluders(rng, np.array([poses.occlusion]))[0]:
            if any(half_size):
                block_xy = project(scene_from_unit, (x, y) + (2 * UNIT_CORNERS - 1) * half_size)
                cv2.fillPoly(picture, [block_xy.astype(np.int32)], rng.integers(0, 256, 3).tolist())
                cv2.fillPoly(left, [block_xy.astype(np.int32)], [0])
    picture, blur_px = photograph(rng, picture)
    lost = 1 - int(left.sum()) / max(1, whole)
    return Row(encode(picture, "JPEG"), target.name, scene_from_target, blur_px, lost)


def background(rng: np.random.Generator, photos: Sequence[Path], params: Synthesize) -> Row:
    picture = clutter(rng, photos, GROUND_WH, params.clutter_share)
    return Row(encode(picture, "JPEG"))


def road_background(rng: np.random.Generator, photos: Sequence[Path]) -> Row:
    return Row(encode(road_ground(rng, Materials(photos, [], [])), "JPEG"))


def _layer(target: Target, scene_from_target: Array, wh: tuple[int, int]) -> Array:
    """The target as RGBA in the scene's frame."""
    colours = (
        np.full((*target.wh[::-1], 3), 235, np.uint8) if target.kind == "shape" else target.image
    )
    # Shrunk first, or the warp would alias.
    scale = min(
        1.0, 1.2 * extent(project(scene_from_target, target.corners_xy)) / extent(target.corners_xy)
    )
    small_wh = scaled_wh(target.wh, scale)
    scene_from_small = scene_from_target @ resizing(small_wh, target.wh)
    return np.dstack(
        [
            cv2.warpPerspective(resize(layer, small_wh), scene_from_small, wh, borderMode=border)
            for layer, border in (
                (colours, cv2.BORDER_REPLICATE),
                (target.mask, cv2.BORDER_CONSTANT),
            )
        ]
    )
