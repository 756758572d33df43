"""From tracked patches to a better pose."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.texture.parts import Part
from pipeline_core.engine.texture.tracks import LEAST_POINTS, Tracks
from pipeline_core.geometry.fitting import deviations, jacobian, near_identity
from pipeline_core.geometry.plane import Array, extent, from_affine, project, shift, stretch

TOLERANCE_PX = 1.5
# Neighbouring patches share their errors, so the fit is less sure than its residuals suggest.
ERROR_INFLATION = 2.0
# In standard errors: neighbours' misfits that are more alike than this are no accident.
SIGNIFICANT = 3.0
_RIDGE = 1e-9 * np.eye(8)


@dataclass(frozen=True, eq=False)
class Step:
    tracks: Tracks
    pose: Pose
    # How far each patch lies from where the pose has it, in the level's pixels.
    misfit_xy: Array
    # What noise leaves open, in the photo's pixels: at the target's corners, and at the part's.
    error_px: float
    error_in_view_px: float
    # The photo's pixels in one of the level's.
    scale: float

    @cached_property
    def told_xy(self) -> Array:
        """The misfits, less what lies along an edge."""
        return np.einsum("nij,nj->ni", self.tracks.patches.across, self.misfit_xy)

    @cached_property
    def agrees(self) -> Array:
        return self.tracks.matched & (np.hypot(*self.told_xy.T) < TOLERANCE_PX)

    @cached_property
    def agreement(self) -> float:
        return float(self.agrees.sum() / self.tracks.in_frame.sum())

    @cached_property
    def shared_misfit(self) -> float:
        """What neighbours' misfits have in common, which noise would not: in the level's pixels."""
        matched, neighbours = self.tracks.matched, self.tracks.patches.neighbours
        told_xy = self.told_xy / np.maximum(np.hypot(*self.told_xy.T) / 3, 1)[:, None]
        products = np.einsum("nk,njk->nj", told_xy, told_xy[neighbours])
        products = products[matched[:, None] & matched[neighbours]]
        if products.sum() <= SIGNIFICANT * np.sqrt(products @ products):
            return 0.0
        return float(np.sqrt(products.mean()))


def weights_of(tracks: Tracks) -> Array:
    """(N, 2, 2), for the matched patches."""
    return tracks.patches.firmness[tracks.matched] * _clarity(tracks)


def _clarity(tracks: Tracks) -> Array:
    """(N, 1, 1). A patch that correlates less is noisier, in this ratio."""
    correlation = np.minimum(tracks.correlation[tracks.matched], 0.97)
    return (correlation / (1 - correlation))[:, None, None]


def rough_step(tracks: Tracks | None) -> Pose | None:
    if tracks is None or (correction := _consensus(tracks)) is None:
        return None
    return _moved(tracks, correction)


def exact_step(tracks: Tracks | None, part: Part) -> Step | None:
    """Its pose is a plane, even if the tracks were made through a bend."""
    if tracks is None or (correction := _consensus(tracks)) is None:
        return None
    patches, matched, target = tracks.patches, tracks.matched, part.target
    level_from_target = patches.level_from_target
    corners_xy = project(level_from_target, part.corners_xy)
    half = extent(corners_xy) / 2
    centred = stretch(1 / half, 1 / half) @ shift(*-corners_xy.mean(axis=0))
    from_xy = project(centred @ correction, patches.level_xy[matched])
    to_xy = project(centred, tracks.moved_xy[matched])
    root = patches.root_firmness[matched] * np.sqrt(_clarity(tracks))
    update, covariance = _weighted_homography(from_xy, to_xy, root, TOLERANCE_PX / half)
    correction = np.linalg.inv(centred) @ update @ centred @ correction
    if (moved := _moved(tracks, correction)) is None:
        return None
    half_px = extent(project(moved.photo_from_target, part.corners_xy)) / 2
    both_xy = np.concatenate([target.corners_xy, part.corners_xy])
    errors = deviations(project(centred @ level_from_target, both_xy), covariance).tolist()
    at_corners, in_view = (ERROR_INFLATION * half_px * fmean(e) for e in (errors[:4], errors[4:]))
    misfit_xy = tracks.moved_xy - project(correction, patches.level_xy)
    return Step(tracks, moved, misfit_xy, at_corners, in_view, half_px / half)


def _moved(tracks: Tracks, correction: Array) -> Pose | None:
    pose, patches = tracks.pose, tracks.patches
    in_target = patches.target_from_level @ correction @ patches.level_from_target
    moved = pose.moved(pose.photo_from_target @ in_target)
    return moved if moved.is_plausible else None


def _consensus(tracks: Tracks) -> Array | None:
    """The correction that most patches agree on. Few patches carry only an affine one."""
    matched = tracks.matched
    if matched.sum() < LEAST_POINTS:
        return None
    from_xy, to_xy = tracks.patches.level_xy[matched], tracks.moved_xy[matched]
    if np.count_nonzero(np.hypot(*(to_xy - from_xy).T) < TOLERANCE_PX / 2) > 0.7 * len(to_xy):
        return np.eye(3)
    if matched.sum() >= 16:
        return cv2.findHomography(from_xy, to_xy, cv2.USAC_MAGSAC, TOLERANCE_PX, maxIters=300)[0]
    rows, _ = cv2.estimateAffine2D(from_xy, to_xy, ransacReprojThreshold=TOLERANCE_PX, maxIters=300)
    return None if rows is None else from_affine(rows)


def _weighted_homography(
    from_xy: Array, to_xy: Array, root: Array, tolerance: float
) -> tuple[Array, Array]:
    """A robust fit near the identity, and the covariance of its eight terms."""
    # Whitened by the root of each patch's weights, it is plain least squares with two rows a patch.
    moves = np.concatenate([jacobian(from_xy), (to_xy - from_xy)[..., None]], axis=2)
    whitened, moves = (root @ moves).reshape(-1, 9), moves.reshape(-1, 9)
    terms = np.array([0.0] * 8 + [-1.0])
    for _ in range(3):
        squared, plain = ((rows @ terms) ** 2 for rows in (whitened, moves))
        squared, near = squared[::2] + squared[1::2], plain[::2] + plain[1::2] < tolerance**2
        ranked = np.sort(squared[near] if near.any() else squared)
        typical = ranked[len(ranked) // 2] + 1e-12
        normal = (whitened.T * (near / (1 + squared / (4 * typical))).repeat(2)) @ whitened
        inverse = cv2.invert(normal[:8, :8] + _RIDGE)[1]
        terms[:8] = inverse @ normal[:8, 8]
    # Four points fit any homography, and say nothing of its error.
    freedom = near.sum() / max(near.sum() - 4, 1e-3)
    return near_identity(terms[:8]), inverse * typical * freedom
