"""Make two front views of one surface alike in all but what has changed: bend, focus and light."""

import cv2
import numpy as np

from pipeline_core.engine.match.result import centred_from_pixels, resample
from pipeline_core.engine.match.warps import Spline, bending, lattice, spline_basis
from pipeline_core.engine.texture.patches import even_contrast
from pipeline_core.geometry.plane import Array, project
from pipeline_core.media.images import grey, resize, size_wh

CONTROLS = 5
STIFFNESS = 0.3
BLURS = (0.6, 0.9, 1.3, 1.8, 2.5)
# The share of the picture over which light may vary, in each round. The first rounds are stiff,
# so that a large change is set aside before it can be taken for light.
LIGHT_SHARES = (0.4, 0.4, 0.2, 0.1, 0.07)
LEAST_WEIGHT = 0.02
CELL_PX = 5


def unbent(after: Array, before: Array) -> Array:
    """`after`, moved onto `before` by a small spline."""
    first, second = (even_contrast(grey(picture)) for picture in (before, after))
    corners = cv2.goodFeaturesToTrack(first, 600, 0.05, 10)
    if corners is None:
        return after
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, corners, None, winSize=(17, 17), maxLevel=1
    )
    centred, half_px = centred_from_pixels(size_wh(before)), np.divide(size_wh(before), 2)
    basis = spline_basis(project(centred, corners[:, 0]), CONTROLS)
    offsets = (moved - corners)[:, 0]
    misfit, penalty = offsets, STIFFNESS * bending(CONTROLS) + 1e-2 * np.eye(CONTROLS**2)
    for scale_px in (3, 2, 1, 0.7):
        weighted = basis.T * (found[:, 0] / (1 + (misfit**2).sum(axis=1) / scale_px**2) ** 2)
        shifts = np.linalg.solve(weighted @ basis + penalty, weighted @ offsets)
        misfit = offsets - basis @ shifts
    spline = Spline(lattice(CONTROLS) + shifts / half_px)
    return resample(after, spline, size_wh(before), cv2.BORDER_REPLICATE)


def equally_sharp(first: Array, second: Array) -> tuple[Array, Array]:
    """Both slightly blurred, and the sharper one as much more as makes them most alike."""

    def blurred(picture: Array, sigma: float) -> Array:
        return cv2.GaussianBlur(picture.astype(np.float32), (0, 0), sigma)

    def detail(picture: Array, sigma: float) -> Array:
        levels = (blurred(grey(picture), sigma) - blurred(grey(picture), 5)).ravel()
        return levels / (np.linalg.norm(levels) + 1e-6)

    ours, theirs = (
        {sigma: detail(picture, sigma) for sigma in BLURS} for picture in (first, second)
    )
    choices = [(sigma, BLURS[0]) for sigma in BLURS] + [(BLURS[0], sigma) for sigma in BLURS[1:]]
    sigmas = max(choices, key=lambda pair: float(ours[pair[0]] @ theirs[pair[1]]))
    return blurred(first, np.hypot(sigmas[0], 0.7)), blurred(second, np.hypot(sigmas[1], 0.7))


def relit(source: Array, model: Array, seen: Array) -> tuple[Array, Array]:
    """`source` in the colours and light of `model`, and how much of its contrast that leaves it.

    First one colour map for the whole picture, then a gain and a veil that vary smoothly.
    """
    small_wh = (source.shape[1] // CELL_PX, source.shape[0] // CELL_PX)
    terms, theirs = _colour_terms(source), resize(model, small_wh)
    few = _colour_terms(resize(source, small_wh)).reshape(-1, terms.shape[2]).astype(float)
    usable = weights = resize(seen.astype(np.float32), small_wh) ** 4
    gain, veil = np.ones((*small_wh[::-1], 1)), np.zeros(3)
    for share in LIGHT_SHARES:
        weighted = few.T * (weights * gain[..., 0] ** 2).ravel()
        wanted = ((theirs - veil) / gain).reshape(-1, 3)
        colours = np.linalg.solve(weighted @ few + 0.02 * np.eye(few.shape[1]), weighted @ wanted)
        ours = (few @ colours).reshape(theirs.shape).astype(np.float32)
        gain, veil = _local_light(ours, theirs, weights, share)
        misfit = ((gain * ours + veil - theirs) ** 2).sum(axis=2)
        weights = usable / (1 + misfit / (6 * np.median(misfit[usable > 0.5]) + 30)) ** 2
    gain, veil = (np.atleast_3d(resize(field, size_wh(source))) for field in (gain, veil))
    return gain * (terms @ colours.astype(np.float32)) + veil, gain[..., 0]


def _colour_terms(picture: Array) -> Array:
    rgb = picture / 128 - 1
    return np.dstack(
        [rgb, rgb * rgb, rgb * np.roll(rgb, 1, axis=2), rgb**2 * rgb, np.ones_like(rgb[..., :1])]
    )


def _local_light(ours: Array, theirs: Array, weights: Array, share: float) -> tuple[Array, Array]:
    sigma = share * np.sqrt(weights.size)

    def smooth(field: Array) -> Array:
        return np.atleast_3d(cv2.GaussianBlur(field.astype(np.float32), (0, 0), sigma))

    # Where nothing is to be trusted, the light is taken to be unchanged.
    weight = weights[..., None] + LEAST_WEIGHT
    theirs = (weights[..., None] * theirs + LEAST_WEIGHT * ours) / weight
    total = smooth(weight)
    our_mean, their_mean, square, product = (
        smooth(weight * field) / total for field in (ours, theirs, ours * ours, ours * theirs)
    )
    spread, shared = (
        moment.sum(axis=2, keepdims=True) + 100
        for moment in (square - our_mean**2, product - our_mean * their_mean)
    )
    gain = (shared / spread).clip(0.1, 3)
    return gain, their_mean - gain * our_mean
