"""The evidence on a spot that differs: are strokes gone, and do others of that ink stand there?

A cover has other colours, glare and wear only take ink away, and handwriting only adds some.
"""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.engine.texture.comparison import CELL_PX, Comparison, Spot
from pipeline_core.engine.texture.patches import WINDOW_XY
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import resize

SIDE, SURROUNDINGS = 26, 1.3
TERMS = 42
NO_SPOTS = np.zeros((0, TERMS))
# In the spot's pixels: how far a stroke may lie from its place and be the same one.
NEAR, FAR = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)
RIM = np.pad(np.zeros((SIDE - 8,) * 2, bool), 4, constant_values=True).ravel()


def spot_evidence(compared: Comparison) -> Array:
    """(spots, TERMS)"""
    if not compared.spots:
        return NO_SPOTS
    cuts = zip(*(_cut(compared, spot) for spot in compared.spots), strict=True)
    own, seen = (np.array(pixels, np.float32) for pixels in cuts)
    expected = _recoloured(compared, own[..., :3])
    seen = np.where(own[..., 3:] > 0, seen, expected)
    return np.column_stack(np.broadcast_arrays(*_inks(expected, seen), *_context(compared)))


def _cut(compared: Comparison, spot: Spot) -> tuple[Array, Array]:
    """(pixels, 4) of the reference, with 0 last where it is not shown, and (pixels, 3) seen."""
    tracks, wh, side = compared.fit.finest.tracks, (SIDE, SIDE), round(SURROUNDINGS * spot.side_px)
    most_xy = np.subtract(compared.own.shape[::-1], side)
    x, y = np.minimum(spot.centre_xy - side / 2, most_xy).clip(0).astype(int)
    box, cells = (np.s_[y // n : (y + side) // n, x // n : (x + side) // n] for n in (1, CELL_PX))
    own, seen = (resize(rgb[box], wh) for rgb in (tracks.patches.rgb, compared.seen_rgb))
    own = cv2.GaussianBlur(own, (0, 0), np.hypot(tracks.blur_px * SIDE / side, 0.5))
    is_shown = cv2.resize(compared.is_compared[cells].view(np.uint8), wh)
    return np.dstack([own, is_shown]).reshape(-1, 4), cv2.GaussianBlur(seen, (3, 3), 0.4).reshape(
        -1, 3
    )


def _recoloured(compared: Comparison, own: Array) -> Array:
    """In the colours that the photo has at the nearest patches that agree."""
    step = compared.fit.finest
    patches = step.tracks.patches
    level_xy = patches.points_xy[step.agrees if step.agrees.any() else slice(None)]
    x, y = (level_xy[:, axis, None] + WINDOW_XY[axis, ::2] for axis in (0, 1))
    reference = patches.rgb
    if step.tracks.blur_px:
        reference = cv2.GaussianBlur(reference, (0, 0), step.tracks.blur_px)
    ours, theirs = (
        cv2.remap(image, x, y, cv2.INTER_NEAREST) for image in (reference, compared.seen_rgb)
    )
    samples = np.dstack([ours, theirs, np.ones_like(x)])
    spots_xy = np.array([spot.centre_xy for spot in compared.spots])
    apart = np.linalg.norm(level_xy - spots_xy[:, None], axis=2) / np.sqrt(compared.own.size)
    weights = 1 / (1 + (8 * apart) ** 4)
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


def _inks(expected: Array, seen: Array) -> list[Array]:
    """Colours are laid on the line from the reference's ground, at 0, to its ink, at 1."""
    centre = expected.mean(axis=1, keepdims=True)
    own, seen = expected - centre, seen - centre
    axis = np.linalg.eigh(own.swapaxes(1, 2) @ own)[1][:, :, 2:]
    axis *= np.where(((own @ axis) ** 3).sum(axis=1, keepdims=True) < 0, -1, 1)
    along = np.stack([own @ axis, seen @ axis])[..., 0]
    off_line = np.sqrt(np.maximum(np.stack([own**2, seen**2]) @ np.ones(3) - along**2, 0))
    low, middle, high = np.sort(along)[..., [20, SIDE**2 // 2, -20]].transpose(2, 0, 1)
    contrast = high - low + 6
    ours, theirs = (along - low[0, :, None]) / contrast[0, :, None]
    # Each between its own ground and ink.
    tones = ((along - low[..., None]) / contrast[..., None]).clip(0, 1).astype(np.float32)
    is_alike = (np.abs(ours - theirs) < 0.25) & (off_line[1] < 0.25 * contrast[0, :, None])
    squares = tones.reshape(2, -1, SIDE, SIDE)
    edges = np.add(*(np.abs(np.diff(squares, axis=axis)).mean(axis=(2, 3)) for axis in (2, 3)))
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
        *_gone_and_new(ours, theirs),
    ]


def _gone_and_new(ours: Array, theirs: Array) -> list[Array]:
    """On the reference's scale of ink, in place and with a pixel's grace. An edition has both."""
    inks = [one.clip(0, 1).astype(np.float32).reshape(-1, SIDE) for one in (ours, theirs)]
    terms = []
    for first, second in (inks, [cv2.dilate(one, NEAR) for one in inks]):
        gone, new = (
            np.sqrt((excess - 0.15).clip(0).reshape(len(ours), -1).mean(axis=1))
            for excess in (inks[0] - second, inks[1] - first)
        )
        both = np.minimum(gone, new)
        terms += [gone, new, both, both / (gone + new + 0.02)]
    return terms


def _context(compared: Comparison) -> list[ArrayLike]:
    """How well the rest agrees, which says how much a difference means."""
    step, bend = compared.fit.finest, compared.fit.pose.warp.bend
    tracks, size_px = step.tracks, np.sqrt(compared.own.size)
    centre_xy, side_px, density = map(np.array, zip(*compared.spots, strict=True))
    apart_xy: Array = tracks.patches.level_xy - centre_xy[:, None]
    apart = np.linalg.norm(apart_xy, axis=2) / side_px[:, None]
    near = tracks.in_frame / (1 + apart**2) ** 1.5
    to_edge_px = np.minimum(centre_xy, compared.own.shape[::-1] - centre_xy).min(axis=1)
    return [
        density,
        np.log(side_px * step.scale),
        np.log(side_px / size_px),
        np.log1p(4 * tracks.blur_px / side_px),
        near @ step.agrees / near.sum(axis=1),
        step.agreement,
        np.median(tracks.correlation[tracks.matched]),
        np.log(np.median(np.hypot(*step.told_xy[tracks.matched].T)) + 0.05),
        np.minimum(1, to_edge_px / side_px),
        np.log1p(bend.controls.size / 32) if bend else 0,
        np.log1p(compared.differs.mean() / (density * (side_px / size_px) ** 2)),
    ]
