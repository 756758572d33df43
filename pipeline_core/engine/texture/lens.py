"""A lens too mild for a bend still takes the corners off the plane that fits the patches."""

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
    rows, at_corners = (_ways((xy - centre_xy) / size_px) for xy in (photo_xy, pose.corners_xy))
    rows = rows.reshape(len(misfits), -1)
    terms = np.linalg.lstsq(rows, misfits)[0]
    on_plane = np.linalg.lstsq(rows[:, :PLANE_TERMS], misfits)[0]
    terms_of_lens = terms - np.append(on_plane, np.zeros(LENS_TERMS))
    explained, left = rows @ terms_of_lens, misfits - rows @ terms
    by_chance = LENS_TERMS * ERROR_INFLATION**2 * (left @ left) / len(left)
    real_share = max(0.0, 1 - by_chance / (explained @ explained + 1e-12))
    return float(np.hypot(*(at_corners @ terms_of_lens).T).mean() * np.sqrt(real_share))


def _ways(points_xy: Array) -> Array:
    """(N, 2, 11): how they move with a plane's terms, and with a lens's strength and centre."""
    squared = (points_xy * points_xy).sum(axis=1)[:, None, None]
    centre = np.broadcast_to(np.eye(2), (len(points_xy), 2, 2))
    return np.dstack([jacobian(points_xy), squared * np.dstack([points_xy, centre])])
