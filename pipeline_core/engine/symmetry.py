"""A target that looks the same when turned has several true poses. The most upright is given."""

from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose, Proposal
from pipeline_core.geometry.plane import Array, extent, from_affine, resizing, shift, stretch
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import grey, resize, scaled_wh, shrink_to, size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

ORDERS = (12, 8, 6, 5, 4, 3, 2)
LEAST_CORRELATION = 0.96
SOMEWHAT_ALIKE = 0.3
REFLECTED_PX = 192


@lru_cache(maxsize=1024)
def symmetries(target: Target) -> list[Array]:
    """The turns that leave it as it is, in its own pixels. The first is no turn."""
    small = shrink_to(target.mask if target.kind == "shape" else grey(target.image), 96)
    picture = small.astype(np.float32) - (0 if target.kind == "shape" else small.mean())
    ink = cv2.moments(small if target.kind == "shape" else np.ones_like(small))
    centre_xy = ink["m10"] / ink["m00"], ink["m01"] / ink["m00"]
    small_from_target = resizing(target.wh, size_wh(small))

    def turned(degrees: float) -> Array:
        return cv2.getRotationMatrix2D(centre_xy, degrees, 1)

    def correlation(degrees: float) -> float:
        moved = cv2.warpAffine(picture, turned(degrees), size_wh(small))
        norm = np.linalg.norm(picture) * np.linalg.norm(moved)
        return float((moved * picture).sum() / (norm + 1e-9))

    order = next((n for n in ORDERS if correlation(360 / n) > LEAST_CORRELATION), 1)
    return [
        np.linalg.inv(small_from_target)
        @ from_affine(turned(360 * step / order))
        @ small_from_target
        for step in range(order)
    ]


@lru_cache(maxsize=1024)
def mirrorings(target: Target) -> list[Array]:
    """The flips that leave a photo target somewhat as it is, in its own pixels."""
    small, (width, height) = resize(grey(target.image), (24, 24)), target.wh
    flips = {1: shift(width - 1, 0) @ stretch(-1, 1), 0: shift(0, height - 1) @ stretch(1, -1)}
    return [
        flip
        for axis, flip in flips.items()
        if cv2.matchTemplate(small, cv2.flip(small, axis), cv2.TM_CCOEFF_NORMED)[0, 0]
        > SOMEWHAT_ALIKE
    ]


def reflected(photo: Pyramid, pose: Pose, flip: Array) -> tuple[Pyramid, Proposal, Array]:
    """The mirror image of the photo round a pose, the flipped pose there, and the way back."""
    margin = 0.2 * extent(pose.corners_xy)
    box_xy = [pose.corners_xy.min(axis=0) - margin, pose.corners_xy.max(axis=0) + margin]
    (left, top), (right, bottom) = np.clip(box_xy, 0, np.subtract(photo.wh, 1))
    step = max(1.0, extent(pose.corners_xy) / REFLECTED_PX)
    photo_from_view = shift(right, top) @ stretch(-step, step)
    view = photo.view(photo_from_view, scaled_wh((right - left, bottom - top), 1 / step))
    view_from_target = np.linalg.inv(photo_from_view) @ pose.photo_from_target @ flip
    return Pyramid(view), Proposal(pose.target, Warp(view_from_target)), photo_from_view


def most_upright(pose: Pose) -> Pose:
    def uprightness(candidate: Pose) -> float:
        down_xy = (candidate.corners_xy[2:] - candidate.corners_xy[:2]).sum(axis=0)
        # The slight lean settles a target that lies on its side.
        return float((down_xy[1] + 0.1 * down_xy[0]) / np.linalg.norm(down_xy))

    turns = symmetries(pose.target)
    poses = (pose.moved(pose.photo_from_target @ turn) for turn in turns)
    return pose if len(turns) == 1 else max(poses, key=uprightness)
