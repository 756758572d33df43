"""The evidence on a spot that differs: are strokes gone, and do others of that ink stand there?

A cover has other colours, glare and wear only take ink away, and handwriting only adds some.
"""

from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.texture.comparison import CELL_PX, Comparison, Spot, shown
from pipeline_core.engine.texture.parts import Part
from pipeline_core.engine.texture.patches import WINDOW_XY
from pipeline_core.geometry.plane import Array, shift, stretch

SIDE, SURROUNDINGS = 32, 1.3
TERMS = 34
# In the spot's pixels: how far a stroke may lie from its place and be the same one.
NEAR, FAR = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)
RIM = np.pad(np.zeros((SIDE - 8,) * 2, bool), 4, constant_values=True).ravel()
COLOURS_PX = 96


def spot_evidence(compared: Comparison) -> Array:
    """(spots, TERMS)"""
    if not compared.spots:
        return np.zeros((0, TERMS))
    own, seen = map(np.array, zip(*(_cut(compared, one) for one in compared.spots), strict=True))
    expected = _recoloured(compared, own[..., :3])
    seen = np.where(own[..., 3:] > 0, seen, expected)
    context = np.array([_context(compared, spot) for spot in compared.spots])
    return np.column_stack([*_inks(expected, seen), context])


def _cut(compared: Comparison, spot: Spot) -> tuple[Array, Array]:
    """(pixels, 4) of the reference, with 0 last where it is not shown, and (pixels, 3) seen."""
    fit, wh = compared.fit, (SIDE, SIDE)
    step = SURROUNDINGS * spot.side_px / SIDE
    level_from_spot = shift(*spot.centre_xy - step * SIDE / 2) @ stretch(step, step)
    target_from_spot = fit.finest.tracks.patches.target_from_level @ level_from_spot
    # The same softness for both, whichever had more detail.
    own_px = np.hypot(fit.finest.tracks.blur_px, 0.5 / fit.finest.scale) / step
    own = cv2.GaussianBlur(fit.part.view(target_from_spot, wh), (0, 0), np.hypot(own_px, 0.5))
    seen = compared.photo.view_through(fit.pose.warp, target_from_spot, wh)
    seen = cv2.GaussianBlur(seen, (3, 3), 0.6)
    own = np.dstack([own, shown(fit, compared.photo, target_from_spot, wh)])
    return own.reshape(-1, 4).astype(np.float32), seen.reshape(-1, 3).astype(np.float32)


def _recoloured(compared: Comparison, own: Array) -> Array:
    """In the colours that the photo has at the nearest patches that agree."""
    fit = compared.fit
    target_from_view, reference = _colours(fit.part)
    seen = compared.photo.view_through(fit.pose.warp, target_from_view, reference.shape[1::-1])
    step = fit.first
    target_xy = step.tracks.patches.target_xy[step.agrees if step.agrees.any() else slice(None)]
    view_xy = np.float32((target_xy - target_from_view[:2, 2]) / np.diag(target_from_view)[:2])
    x, y = (view_xy[:, axis, None] + 0.6 * WINDOW_XY[axis] for axis in (0, 1))
    ours, theirs = (
        cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        for image in (reference, seen)
    )
    samples = np.dstack([ours, theirs, np.ones_like(x)])
    spots_xy = np.array([compared.in_target(spot.centre_xy) for spot in compared.spots])
    apart = np.linalg.norm(target_xy - spots_xy[:, None], axis=2) / target_from_view[0, 0]
    weights = 1 / (1 + (8 * apart / COLOURS_PX) ** 4)
    moments = (weights @ (samples.swapaxes(1, 2) @ samples).reshape(-1, 49)).reshape(-1, 7, 7)
    moments /= moments[:, 6:, 6:]
    mean = moments[:, 6:, :6]
    spread = moments[:, :6, :6] - mean.swapaxes(1, 2) @ mean
    # Colours that no patch shows are taken to have the gain of the rest.
    gain = np.sqrt((spread[:, 3:, 3:].sum(axis=(1, 2)) + 1) / (spread[:, :3, :3].sum((1, 2)) + 1))
    pull = 30 * np.eye(3)
    mixing = np.linalg.solve(
        spread[:, :3, :3] + pull, spread[:, :3, 3:] + gain[:, None, None] * pull
    )
    return np.float32(((own - mean[..., :3]) @ mixing + mean[..., 3:]).clip(0, 255))


@lru_cache(maxsize=128)
def _colours(part: Part) -> tuple[Array, Array]:
    target_from_view, wh = part.frame(COLOURS_PX, 8)
    return target_from_view, part.view(target_from_view, wh)


def _inks(expected: Array, seen: Array) -> list[Array]:
    """Colours are laid on the line from the reference's ground, at 0, to its ink, at 1."""
    centre = expected.mean(axis=1, keepdims=True)
    own, seen = expected - centre, seen - centre
    axis = np.linalg.eigh(own.swapaxes(1, 2) @ own)[1][:, :, 2:]
    axis *= np.where(np.median(own @ axis, axis=1, keepdims=True) > 0, -1, 1)
    along = np.stack([own @ axis, seen @ axis])[..., 0]
    off_line = np.sqrt(np.maximum(np.stack([own**2, seen**2]) @ np.ones(3) - along**2, 0))
    low, middle, high = np.sort(along)[..., [30, SIDE**2 // 2, -30]].transpose(2, 0, 1)
    contrast = high - low + 6
    ours, theirs = (along - low[0, :, None]) / contrast[0, :, None]
    # Each between its own ground and ink.
    tones = ((along - low[..., None]) / contrast[..., None]).clip(0, 1).astype(np.float32)
    is_alike = (np.abs(ours - theirs) < 0.25) & (off_line[1] < 0.25 * contrast[0, :, None])
    squares = tones.reshape(2, -1, SIDE, SIDE)
    edges = sum(np.abs(np.diff(squares, axis=axis)).mean(axis=(2, 3)) for axis in (2, 3))
    # One below the other, so that each filter is called once.
    first, second = squares.reshape(2, -1, SIDE)
    changes = [
        np.maximum(cv2.erode(one, reach) - other - 0.3, 0).reshape(len(own), -1).mean(axis=1) ** 0.5
        for reach in (NEAR, FAR)
        for one, other in ((first, second), (second, first))
    ]
    middles = (
        cv2.matchTemplate(b, a[4:-4, 4:-4], cv2.TM_CCOEFF_NORMED) for a, b in squares.swapaxes(0, 1)
    )
    in_place, shifted = np.array([(one[4, 4], one.max()) for one in middles]).T
    return [
        np.log(contrast[0]),
        np.log(contrast[1] / contrast[0]),
        *(np.log1p(4 * np.abs(end[1] - end[0]) / contrast[0]) for end in (low, middle, high)),
        *np.log(off_line.mean(axis=2) / contrast[0] + 0.03),
        *np.abs(tones - 0.5).mean(axis=2),
        np.abs(tones[0].mean(axis=1) - tones[1].mean(axis=1)),
        tones[0].mean(axis=1),
        np.log(edges[0] + 0.01),
        np.abs(np.log((edges[1] + 0.01) / (edges[0] + 0.01))),
        *changes,
        np.minimum(*changes[:2]),
        np.minimum(*changes[2:]),
        in_place,
        shifted,
        is_alike.mean(axis=1),
        is_alike[:, RIM].mean(axis=1),
    ]


def _context(compared: Comparison, spot: Spot) -> list[float]:
    fit, step = compared.fit, compared.fit.finest
    patches, size_px = step.tracks.patches, CELL_PX * np.sqrt(compared.differs.size)
    apart = np.hypot(*(patches.level_xy - spot.centre_xy).T) / spot.side_px
    near = step.tracks.in_frame / (1 + apart**2) ** 1.5
    to_edge_px = min(*spot.centre_xy, *(compared.own.shape[::-1] - spot.centre_xy))
    return [
        spot.density,
        np.log(spot.side_px * step.scale),
        np.log(spot.side_px / size_px),
        np.log1p(4 * step.tracks.blur_px / spot.side_px),
        near @ step.agrees / near.sum(),
        step.agreement,
        np.median(step.tracks.correlation[step.agrees]) if step.agrees.any() else 0,
        np.log(np.median(np.hypot(*step.told_xy[step.tracks.matched].T)) + 0.05),
        min(1, to_edge_px / spot.side_px),
        np.log1p(fit.pose.warp.bend.controls.size / 32) if fit.pose.warp.bend else 0,
        np.log1p(compared.differs.mean() / (spot.density * (spot.side_px / size_px) ** 2)),
    ]
