"""The evidence on a whole fit, for the verdict model to weigh."""

from typing import NamedTuple

import cv2
import numpy as np

from pipeline_core.engine.texture.comparison import CELL_PX, Comparison
from pipeline_core.engine.texture.refine import TextureFit
from pipeline_core.engine.texture.steps import Step
from pipeline_core.geometry.plane import Array, edge_lengths, extent, project

# The part is cut into this many regions a side, to see where the agreement lies.
REGIONS = 4
# In a level's pixels: a patch this near to a plane lies in it.
FLAT_PX = 0.4


class _Agreement(NamedTuple):
    """Of one level's patches. Counts and sizes are logarithms."""

    agreement: float
    patches: float
    among_corners: float
    exact_corners: float
    regions_agreeing: float
    regions_touched: float
    unevenness: float
    hull: float
    among_matched: float
    showing_other_detail: float
    correlation: float
    misfit: float
    shared_misfit: float
    blur: float


def whole_evidence(compared: Comparison) -> dict[str, Array]:
    """For each question only what bears on it, so that few cases are enough to fit an answer."""
    fit = compared.fit
    size_px = extent(project(fit.pose.photo_from_target, fit.part.corners_xy))
    log_scales: Array = np.log(edge_lengths(fit.pose.corners_xy) / (fit.pose.target.wh * 2))
    first = _of_step(fit.first)
    finest = first if fit.finest is fit.first else _of_step(fit.finest)
    bend, differences = _of_bend(fit), _of_differences(compared)
    sizes = [
        np.log(fit.error_px / size_px + 1e-5),
        np.log(fit.last.error_in_view_px / size_px + 1e-5),
        np.log(fit.least_error_px / size_px),
        np.log(size_px),
        fit.share_in_frame,
    ]
    tilt = [-np.ptp(log_scales), abs(log_scales[:2] - log_scales[2:]).max()]
    pose = [*first, *finest, *bend, *differences[:3], *sizes, *tilt, fit.agreement]
    pose.append(fit.part.by_outlines)
    clarity = [finest.agreement, finest.correlation, finest.misfit]
    evidence = {
        "there": pose,
        "right": pose,
        "error": [
            *finest,
            *bend,
            *sizes,
            np.log(fit.last.scale),
            np.log(fit.last.shared_misfit + 0.05),
        ],
        "panel": [*differences, *clarity],
        "colours": [fit.colour_match, *clarity],
        "reflowed": [*_of_tear(fit), finest.agreement, _paper_share(fit)],
    }
    return {question: np.array(terms, float) for question, terms in evidence.items()}


def _of_step(step: Step) -> _Agreement:
    tracks, patches = step.tracks, step.tracks.patches
    agrees, seen = step.agrees[tracks.in_frame], tracks.in_frame
    level_xy = np.float32(patches.level_xy[seen])
    unit_xy = (level_xy - level_xy.min(axis=0)) / (np.ptp(level_xy, axis=0) + 1)
    region = (unit_xy * REGIONS).astype(int) @ (1, REGIONS)
    counts = np.bincount(region)
    regions = np.bincount(region, agrees)[counts > 0] / counts[counts > 0]
    hulls = [
        cv2.contourArea(cv2.convexHull(xy)) if len(xy) else 0 for xy in (level_xy[agrees], level_xy)
    ]
    # An edge agrees by chance far more often than a corner does.
    corners = np.linalg.det(patches.across[seen]) ** 2
    misfit_px = np.hypot(*step.told_xy[seen].T)
    return _Agreement(
        step.agreement,
        np.log1p(agrees.sum()),
        corners @ agrees / corners.sum(),
        np.log1p(corners @ (agrees & (misfit_px < FLAT_PX))),
        np.mean(regions >= 0.25),
        np.mean(regions > 0),
        regions.std(),
        hulls[0] / (hulls[1] + 1),
        agrees.sum() / tracks.matched.sum(),
        np.mean(~agrees & (tracks.contrast[seen] > 0.7)),
        tracks.correlation[seen] @ agrees / (agrees.sum() + 0.1),
        np.log(np.median(misfit_px[tracks.matched[seen]]) + 0.03),
        np.log(step.shared_misfit + 0.05),
        np.log1p(tracks.blur_px),
    )


def _of_bend(fit: TextureFit) -> list[float]:
    bend, patches = fit.pose.warp.bend, fit.finest.tracks.patches
    if bend is None:
        return [0, 0, 0, 0]
    shifts_xy = bend.shifts(patches.target_xy)
    moved, apart = (
        np.linalg.norm(xy[:, None] - xy[patches.neighbours], axis=2)
        for xy in (shifts_xy, patches.target_xy)
    )
    amplitude = np.hypot(*shifts_xy.T).mean() / extent(fit.part.corners_xy)
    strain = np.percentile(moved / (apart + 1e-6), 97)
    return [1, np.log1p(300 * amplitude), np.log1p(30 * strain), np.log(bend.controls.size / 32)]


def _of_tear(fit: TextureFit) -> list[float]:
    """A surface bends everywhere. Print that has moved leaves two flat pieces, a shift apart."""
    tracks = fit.finest.tracks
    patches, matched = tracks.patches, tracks.matched
    if fit.pose.warp.bend is None:
        return [0] * 6
    photo_xy = tracks.pose.warp.to_photo(project(patches.target_from_level, tracks.moved_xy))
    level_xy, photo_xy = patches.level_xy[matched], photo_xy[matched]
    plane, _ = cv2.findHomography(photo_xy, level_xy, cv2.USAC_MAGSAC, FLAT_PX, maxIters=300)
    if plane is None:
        return [0] * 6
    shifts_xy = project(plane, photo_xy) - level_xy
    apart_px = np.hypot(*shifts_xy.T)
    moved_xy = shifts_xy[apart_px > 4 * FLAT_PX][:: 1 + len(shifts_xy) // 200]
    flat, moved = np.mean(apart_px < FLAT_PX), np.mean(apart_px > 4 * FLAT_PX)
    alike = np.linalg.norm(moved_xy[:, None] - moved_xy, axis=2) < 1.5 * FLAT_PX
    together = alike.sum(axis=1).max(initial=0) / (len(moved_xy) + 5)
    between = np.mean(apart_px > 1.5 * FLAT_PX) - moved
    # Lines move down the page and words along it, while depth moves things any way.
    aside_px = np.abs(moved_xy).min(axis=1)
    square = (alike @ (aside_px < FLAT_PX).astype(int)).max(initial=0) / (len(moved_xy) + 5)
    torn = np.sqrt(moved) * np.array([np.sqrt(together), flat * square])
    return [flat, between, together, square, *torn]


def _paper_share(fit: TextureFit) -> float:
    """How much of the reference has its commonest tone. Print reflows, and a landscape does not."""
    counts = np.bincount(fit.first.tracks.patches.rgb[::2, ::2, 1].ravel() // 16, minlength=16)
    return float((counts[1:] + counts[:-1]).max() / counts.sum())


def _of_differences(compared: Comparison) -> list[float]:
    """A panel that was exchanged ends at lines which both pictures have, and a cover does not."""
    differs, detail = compared.differs, compared.own_detail & compared.is_compared
    gone, new = differs & compared.own_detail, differs & compared.seen_detail
    shares = [one.sum() / (detail.sum() + 1) for one in (gone, new, gone & new)]
    x, y, width, height = compared.panel
    if not width:
        return [*np.sqrt(shares), *[0] * 9]
    own, seen, box = compared.own, compared.seen, np.s_[y : y + height, x : x + width]
    left, top, right, bottom = (CELL_PX * n for n in (x, y, x + width, y + height))
    reach = round(np.sqrt(own.size) / 14)
    lines = [_line(own[:, left:right], seen[:, left:right], at, reach) for at in (top, bottom)]
    lines += [_line(own[top:bottom].T, seen[top:bottom].T, at, reach) for at in (left, right)]
    margins = x, y, differs.shape[1] - x - width, differs.shape[0] - y - height
    return [
        *np.sqrt(shares),
        np.sqrt(width * height / differs.size),
        differs[box].mean(),
        new[box].mean(),
        gone[box].mean(),
        *sorted(lines),
        min(margins) > 0,
    ]


def _line(own: Array, seen: Array, row: int, reach: int) -> float:
    """How much of the best row near there is a level edge in both pictures."""
    rows = np.s_[max(0, row - reach - 1) : row + reach + 2]
    first, second = (one[rows][2:] - one[rows][:-2].astype(np.int16) for one in (own, seen))
    return float(((np.abs(first) > 40) & (np.abs(second) > 40)).mean(axis=1).max())
