"""Measure a photo target's pose against the reference itself, from coarse to fine."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.proposal import Pose, Proposal
from pipeline_core.engine.texture.patches import WINDOW, Patches, even_contrast
from pipeline_core.geometry.fitting import jacobian, mean_deviation, near_identity
from pipeline_core.geometry.plane import Array, extent, from_affine, project, shift, stretch
from pipeline_core.media.images import grey, size_wh
from pipeline_core.media.pyramid import Pyramid

# The root of the rectified area at each level, and about how many patches are tracked there.
LEVELS = ((64, 64), (128, 128), (256, 200), (448, 300))
# Agreement is judged here: fine enough to tell look-alikes apart, coarse enough to survive blur.
JUDGED_LEVEL = 1
LEAST_CORRELATION = 0.55
TOLERANCE_PX = 1.5
LEAST_POINTS = 6
# In a blurred photo a finer level sees only noise, and a few chance matches fit all too well.
LEAST_FINE_POINTS = 24
SMALL_STEP = 0.04
EXACT_ENOUGH_PX = 0.15
# Neighbouring patches share their errors, so the fit is less sure than its residuals suggest.
ERROR_INFLATION = 2.0
# Every other pixel of the window is enough to correlate on.
WINDOW_XY = np.mgrid[-6:7:2, -6:7:2].reshape(2, -1).astype(np.float32)
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)


@dataclass(frozen=True)
class _Tracks:
    """Where a level's patches lie in the photo, when that is rectified by the current pose."""

    patches: Patches
    photo_from_level: Array
    in_frame: Array
    moved_xy: Array
    correlation: Array

    @property
    def matched(self) -> Array:
        return self.in_frame & (self.correlation > LEAST_CORRELATION)


class TextureRefiner:
    def __init__(self) -> None:
        self._patches = lru_cache(maxsize=512)(Patches.of)

    def refine(self, photo: Pyramid, guess: Proposal) -> Measurement | None:
        pose: Pose | None = guess
        if not guess.is_close:
            pose = _rough_step(self._track(photo, guess, 0, reach=1), guess)
            # A step that mends much is not exact.
            if pose and pose.distance(guess) > SMALL_STEP:
                pose = _rough_step(self._track(photo, pose, 0, reach=1), pose)
        if pose is None:
            return None
        finest_px = min(1.25 * extent(pose.corners_xy), 1.1 * extent(pose.target.corners_xy))
        fit = None
        for level in range(JUDGED_LEVEL, len(LEVELS) - guess.is_close):
            if fit is not None and (LEVELS[level][0] > finest_px or fit.error_px < EXACT_ENOUGH_PX):
                break
            tracks = self._track(photo, pose, level, reach=int(guess.is_close and fit is None))
            step = _exact_step(tracks, pose)
            if step is None:
                break
            pose, agrees, error_px = step
            if fit is None:
                unit_xy = (tracks.patches.points_xy + 0.5) / size_wh(tracks.patches.image)
                seen = tracks.in_frame
                fit = Measurement(pose, unit_xy[seen], agrees[seen], float(seen.mean()), error_px)
            elif agrees.sum() < LEAST_FINE_POINTS:
                break
            elif error_px < fit.error_px:
                fit = replace(fit, pose=pose, error_px=error_px)
        return fit

    def _track(self, photo: Pyramid, pose: Pose, level: int, reach: int) -> _Tracks:
        patches = self._patches(pose.target, *LEVELS[level])
        photo_from_level = pose.photo_from_target @ np.linalg.inv(patches.level_from_target)
        photo_xy = project(photo_from_level, patches.points_xy)
        in_frame = np.asarray(((photo_xy >= 0) & (photo_xy < photo.wh)).all(axis=1))
        if not in_frame.any():
            return _Tracks(patches, photo_from_level, in_frame, photo_xy, np.zeros(len(in_frame)))
        seen = even_contrast(grey(photo.view(photo_from_level, size_wh(patches.image))))
        moved_xy, found, _ = cv2.calcOpticalFlowPyrLK(
            patches.image,
            seen,
            patches.points_xy,
            None,
            winSize=WINDOW,
            maxLevel=reach,
            criteria=STOP,
        )
        correlation = _correlation(patches.image, patches.points_xy, seen, moved_xy) * found[:, 0]
        return _Tracks(patches, photo_from_level, in_frame, moved_xy, correlation)


def _correlation(first: Array, first_xy: Array, second: Array, second_xy: Array) -> Array:
    """The normalised cross-correlation of the windows round each pair of points."""
    a, b = _windows(first, first_xy), _windows(second, second_xy)
    ab, aa, bb = (np.einsum("ij,ij->i", *pair) for pair in ((a, b), (a, a), (b, b)))
    return ab / np.sqrt(aa * bb + 1)


def _windows(image: Array, points_xy: Array) -> Array:
    """(N, pixels), each less its mean."""
    x, y = (points_xy[:, axis, None] + WINDOW_XY[axis] for axis in (0, 1))
    windows = cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE).astype(
        np.float32
    )
    return windows - cv2.reduce(windows, 1, cv2.REDUCE_AVG)


def _moved(tracks: _Tracks, pose: Pose, correction: Array) -> Pose | None:
    moved = pose.moved(tracks.photo_from_level @ correction @ tracks.patches.level_from_target)
    return moved if moved.is_plausible else None


def _consensus(tracks: _Tracks, tolerance_px: float) -> Array | None:
    """The correction that most patches agree on. Few patches carry only an affine one."""
    matched = tracks.matched
    if matched.sum() < LEAST_POINTS:
        return None
    from_xy, to_xy = tracks.patches.points_xy[matched], tracks.moved_xy[matched]
    if matched.sum() >= 16:
        return cv2.findHomography(from_xy, to_xy, cv2.USAC_MAGSAC, tolerance_px, maxIters=300)[0]
    rows, _ = cv2.estimateAffine2D(from_xy, to_xy, ransacReprojThreshold=tolerance_px, maxIters=300)
    return None if rows is None else from_affine(rows)


def _rough_step(tracks: _Tracks, pose: Pose) -> Pose | None:
    correction = _consensus(tracks, TOLERANCE_PX)
    return None if correction is None else _moved(tracks, pose, correction)


def _exact_step(tracks: _Tracks, pose: Pose) -> tuple[Pose, Array, float] | None:
    """The new pose, which patches agree with it, and its error bar in photo pixels."""
    correction = _consensus(tracks, TOLERANCE_PX)
    if correction is None:
        return None
    patches, matched = tracks.patches, tracks.matched
    half = extent(patches.corners_xy) / 2
    centred = stretch(1 / half, 1 / half) @ shift(*-patches.corners_xy.mean(axis=0))
    # A patch that correlates less is noisier, in this ratio.
    correlation = tracks.correlation[matched].clip(max=0.97)
    firmness = patches.firmness[matched] * (correlation / (1 - correlation))[:, None, None]
    from_xy = project(centred @ correction, patches.points_xy[matched])
    to_xy = project(centred, tracks.moved_xy[matched])
    update, covariance = _weighted_homography(from_xy, to_xy, firmness, TOLERANCE_PX / half)
    correction = np.linalg.inv(centred) @ update @ centred @ correction
    moved = _moved(tracks, pose, correction)
    if moved is None:
        return None
    misfit = np.linalg.norm(project(correction, patches.points_xy) - tracks.moved_xy, axis=1)
    deviation = mean_deviation(project(centred, patches.corners_xy), covariance)
    error_px = ERROR_INFLATION * deviation * extent(moved.corners_xy) / 2
    return moved, matched & (misfit < TOLERANCE_PX), float(error_px)


def _weighted_homography(
    from_xy: Array, to_xy: Array, firmness: Array, tolerance: float
) -> tuple[Array, Array]:
    """A robust fit near the identity, and the covariance of its eight terms."""
    # Whitened by each patch's firmness, the problem is plain least squares with two rows a patch.
    root = np.linalg.cholesky(firmness + 1e-9 * np.eye(2)).swapaxes(1, 2)
    moves = np.concatenate([jacobian(from_xy), (to_xy - from_xy)[..., None]], axis=2)
    whitened, moves = (root @ moves).reshape(-1, 9), moves.reshape(-1, 9)
    terms = np.append(np.zeros(8), -1)
    for _ in range(3):
        squared, plain = ((rows @ terms) ** 2 for rows in (whitened, moves))
        squared, near = squared[::2] + squared[1::2], plain[::2] + plain[1::2] < tolerance**2
        ranked = np.sort(squared[near] if near.any() else squared)
        typical = ranked[len(ranked) // 2] + 1e-12
        normal = (whitened.T * (near / (1 + squared / (4 * typical))).repeat(2)) @ whitened
        inverse = np.linalg.inv(normal[:8, :8] + 1e-9 * np.eye(8))
        terms[:8] = inverse @ normal[:8, 8]
    # Four points fit any homography, and say nothing of its error.
    freedom = near.sum() / max(near.sum() - 4, 1e-3)
    return near_identity(terms[:8]), inverse * typical * freedom
