"""The evidence on a whole fit, for the verdict model to weigh."""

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


def whole_evidence(compared: Comparison) -> Array:
    fit = compared.fit
    size_px = extent(project(fit.pose.photo_from_target, fit.part.corners_xy))
    scales = edge_lengths(fit.pose.corners_xy) / (fit.pose.target.wh * 2)
    return np.array(
        [
            *_of_step(fit.first),
            *_of_step(fit.finest),
            *_of_bend(fit, size_px),
            *_of_differences(compared),
            np.log(fit.error_px / size_px + 1e-5),
            np.log(fit.last.error_in_view_px / size_px + 1e-5),
            np.log(least_error_px(fit) / size_px),
            np.log(np.clip(size_px, 16, 1000)),
            np.log(np.clip(fit.last.scale, 0.25, 4)),
            np.log(scales.min() / scales.max()),
            np.abs(np.log(scales[:2] / scales[2:])).max(),
            fit.share_in_frame / fit.part.share,
            fit.agreement,
            fit.colour_match,
        ],
        float,
    )


def least_error_px(fit: TextureFit) -> float:
    """What noise leaves open of its corners, and how far a bend takes them from the plane."""
    bent_xy = fit.pose.warp.to_photo(fit.pose.target.corners_xy)
    bent_px = np.hypot(*(bent_xy - fit.pose.corners_xy).T).mean()
    return float(np.linalg.norm([fit.error_px, bent_px, 0.02]))


def _of_step(step: Step) -> list[float]:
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
    return [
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
    ]


def _of_bend(fit: TextureFit, size_px: float) -> list[float]:
    """A surface bends everywhere. Print that has moved leaves flat pieces with a tear between."""
    bend, tracks = fit.pose.warp.bend, fit.finest.tracks
    if bend is None:
        return [0, 0, 0, 0, 0, 0]
    patches, matched = tracks.patches, tracks.matched
    photo_xy = tracks.pose.warp.to_photo(project(patches.target_from_level, tracks.moved_xy))
    pairs = patches.level_xy[matched], photo_xy[matched]
    _, flat = cv2.findHomography(*pairs, cv2.RANSAC, FLAT_PX * fit.finest.scale, maxIters=100)
    shifts_xy = bend.shifts(patches.target_xy)
    strains = np.linalg.norm(shifts_xy[:, None] - shifts_xy[patches.neighbours], axis=2) / (
        np.linalg.norm(patches.target_xy[:, None] - patches.target_xy[patches.neighbours], axis=2)
        + 1e-6
    )
    typical, most = np.percentile(strains, [50, 97])
    amplitude = np.hypot(*shifts_xy.T).mean() / extent(fit.part.corners_xy)
    return [
        1,
        np.log1p(300 * amplitude),
        np.log1p(30 * most),
        np.log((most + 0.002) / (typical + 0.002)),
        np.log(bend.controls.size / 50),
        0 if flat is None else flat.mean() * np.log1p(amplitude * size_px / fit.finest.scale),
    ]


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
