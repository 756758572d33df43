"""A lens too mild for a bend still takes the corners off the plane that fits the patches."""

import cv2
import numpy as np

from pipeline_core.engine.texture.steps import ERROR_INFLATION, Step
from pipeline_core.geometry.fitting import jacobian
from pipeline_core.geometry.plane import Array, extent, project

LEAST_PATCHES = 20
PLANE_TERMS, LENS_TERMS = 8, 3


def off_plane_px(step: Step) -> float:
    """How far radial distortion moves the corners, in so far as it stands out from the noise."""
    pose, patches = step.pose, step.tracks.patches
    if pose.warp.bend or step.agrees.sum() < LEAST_PATCHES:
        return 0.0
    photo_from_level = pose.photo_from_target @ patches.target_from_level
    level_xy, told_xy = patches.level_xy[step.agrees], step.told_xy[step.agrees]
    photo_xy = project(photo_from_level, level_xy)
    misfits = (project(photo_from_level, level_xy + told_xy) - photo_xy).ravel()
    centre_xy, size_px = photo_xy.mean(axis=0), extent(pose.corners_xy)
    ways = _ways((np.concatenate([pose.corners_xy, photo_xy]) - centre_xy) / size_px)
    at_corners, rows = ways[:4], ways[4:].reshape(len(misfits), -1)
    normal, pull = rows.T @ rows + 1e-12 * np.eye(rows.shape[1]), rows.T @ misfits[:, None]
    terms, on_plane = (
        cv2.solve(normal[:count, :count], pull[:count])[1][:, 0]
        for count in (PLANE_TERMS + LENS_TERMS, PLANE_TERMS)
    )
    terms_of_lens = terms.copy()
    terms_of_lens[:PLANE_TERMS] -= on_plane
    explained, left = rows @ terms_of_lens, misfits - rows @ terms
    by_chance = LENS_TERMS * ERROR_INFLATION**2 * (left @ left) / len(left)
    real_share = max(0.0, 1 - by_chance / (explained @ explained + 1e-12))
    return float(np.hypot(*(at_corners @ terms_of_lens).T).mean() * np.sqrt(real_share))


def _ways(points_xy: Array) -> Array:
    """(N, 2, 11): how they move with a plane's terms, and with a lens's strength and centre."""
    ways = np.zeros((len(points_xy), 2, PLANE_TERMS + LENS_TERMS))
    squared = np.vecdot(points_xy, points_xy)
    ways[..., :PLANE_TERMS], ways[..., -3] = jacobian(points_xy), squared[:, None] * points_xy
    ways[:, 0, -2] = ways[:, 1, -1] = squared
    return ways
