"""Measure a shape's pose: each outline point seeks the edge of the paint along its normal."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.engine.measurement import Measurement, Paint
from pipeline_core.engine.proposal import Pose, Proposal
from pipeline_core.engine.shape.outline import SIZE_PX
from pipeline_core.engine.shape.paint import PaintView
from pipeline_core.geometry.fitting import jacobian, mean_deviation, near_identity
from pipeline_core.geometry.plane import Array, edge_lengths, project
from pipeline_core.media.pyramid import Pyramid

# How far each round looks, in pixels of the outline's frame. The photo is rectified anew for
# the second series.
REACHES = ((14, 10, 8, 6, 4), (4, 3, 2, 1.5, 1.5))
CLOSE_REACHES = ((7, 5, 4), (3, 2))
STEPS = np.linspace(-1, 1, 21, dtype=np.float32)
# An edge counts from this share of the paint's contrast.
LEAST_STEP = 0.35
# The limits of half the length over which a step is measured, in pixels of the frame.
LEAST_SPAN, MOST_SPAN = 0.5, 5
# Perspective is trusted only as far as the edges insist on it.
STIFFNESS = np.diag([1, 1, 1, 1, 1, 1, 4, 4]) * 0.15 * (SIZE_PX / 2) ** 2
# Other designs of one marking differ by about this much, in pixels of the frame.
DESIGN_PX = 2.5
EXACT_PX = 0.8
# Bare ground inside a shape costs this much of what paint there earns.
WEAR_PRICE = 0.35
ERROR_INFLATION = 3.0


@dataclass(frozen=True)
class _Edges:
    points_xy: Array
    normals_xy: Array
    # Outwards along the normal, and the step there as a share of the paint's contrast.
    offsets: Array
    strengths: Array


def refine_outline(photo: Pyramid, guess: Proposal) -> Measurement | None:
    pose: Pose = guess
    for reaches in CLOSE_REACHES if guess.is_close else REACHES:
        view, moved = PaintView.of(photo, pose, is_fine=pose is not guess), np.eye(3)
        for reach in reaches:
            update, covariance = _update(view, _edges(view, moved, reach), reach)
            moved = update @ moved
        photo_from_target = view.photo_from_frame @ moved @ view.outline.frame_from_target
        pose = guess.moved(photo_from_target)
        if not pose.is_plausible:
            return None
    return _assess(photo, view, moved, pose, covariance)


def _edges(view: PaintView, moved: Array, reach: float) -> _Edges:
    outline = view.outline
    points_xy = project(moved, outline.points_xy)
    normals_xy = outline.normals_xy @ (moved[1::-1, 1::-1].T * [[1, -1], [-1, 1]])
    normals_xy /= np.hypot(*normals_xy.T)[:, None] + 1e-9
    spacing = reach * float(STEPS[1] - STEPS[0])
    # A step is measured over about two pixels of the photo, however stretched that is here.
    spans = view.blur_px.clip(max(LEAST_SPAN, spacing), MOST_SPAN)[:, None]
    along = np.hstack([reach * STEPS - spans, reach * STEPS + spans])
    zoomed_xy = ((points_xy + 0.5) * view.zoom - 0.5).astype(np.float32)
    x, y = (zoomed_xy[:, [i]] + np.float32(view.zoom * normals_xy[:, [i]]) * along for i in (0, 1))
    light = cv2.remap(view.light, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    steps = cv2.blur(np.subtract(*np.hsplit(light, 2)), (3, 1))
    column, row = points_xy.astype(int).clip(0, np.subtract(outline.wh, 1)).T
    steps = steps / (view.contrast * view.ground[row, column, None])

    best = (np.tanh(steps) * np.exp(-(STEPS**2))).argmax(axis=1).clip(1, len(STEPS) - 2)
    before, peak, after = (steps[np.arange(len(best)), best + i] for i in (-1, 0, 1))
    between = (0.5 * (after - before) / np.maximum(2 * peak - before - after, 1e-3)).clip(-2, 2)
    return _Edges(points_xy, normals_xy, reach * STEPS[best] + spacing * between, peak)


def _update(view: PaintView, edges: _Edges, reach: float) -> tuple[Array, Array]:
    """A robust point-to-line fit, and the covariance of its terms."""
    centred = view.outline.centred_from_frame
    moves = jacobian(project(centred, edges.points_xy))
    design = (edges.normals_xy[:, None] @ moves)[:, 0] * (SIZE_PX / 2)
    trust = ((edges.strengths - LEAST_STEP / 2) / LEAST_STEP).clip(0, 1)
    terms, residuals = np.zeros(8), edges.offsets
    for scale in (0.6 * reach, 0.3 * reach, 0.2 * reach):
        # Wear makes false edges inside the shape, and none outside.
        weights = trust / (1 + (residuals / np.where(residuals < 0, scale, 2 * scale)) ** 2) ** 2
        inverse = cv2.invert((design.T * weights) @ design + STIFFNESS)[1]
        terms = inverse @ (design.T @ (weights * edges.offsets))
        residuals = edges.offsets - design @ terms
    variance = (weights @ residuals**2 + 1) / (weights.sum() + 1e-3)
    return cv2.invert(centred)[1] @ near_identity(terms) @ centred, inverse * variance


def _assess(
    photo: Pyramid, view: PaintView, moved: Array, pose: Pose, covariance: Array
) -> Measurement | None:
    outline = view.outline
    tolerance = np.maximum(DESIGN_PX, view.blur_px)
    edges = _edges(view, moved, 2 * float(np.median(tolerance)))
    photo_xy = project(view.photo_from_frame, edges.points_xy)
    seen = ((photo_xy >= 0) & (photo_xy < photo.wh)).all(axis=1)
    if not seen.any():
        return None
    agrees = (edges.strengths > LEAST_STEP) & (np.abs(edges.offsets) < tolerance)

    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    paint = cv2.warpPerspective(view.paint, moved, outline.wh, flags=flags)
    ink = outline.mask.astype(np.float32) / 255
    # Against the ink as blurred as the paint is, or a thin stroke would always seem worn.
    sigma_x, sigma_y = np.hypot(0.7, 0.6 * np.hypot(*view.frame_per_photo.T)).clip(max=6)
    expected = cv2.GaussianBlur(ink, (0, 0), sigma_x, None, sigma_y)
    core = (ink > 0.5) & (expected > 0.7 * np.median(expected[ink > 0.5]))
    kept = ((paint / np.maximum(expected / expected.max(), 0.3) - 0.27) / 0.5).clip(0, 1)
    left = float(kept[core].mean())
    area_px = ink.sum() * abs(np.linalg.det(moved[:2, :2]) / np.linalg.det(view.frame_per_photo))
    met_xy = outline.points_xy[agrees] + outline.normals_xy[agrees]
    spill, stray = _beyond(
        paint, ink, met_xy, 1.5 * np.maximum(DESIGN_PX, (2 * sigma_x, 2 * sigma_y))
    )
    solidity = _solidity(ink > 0.5)
    measured = Paint(
        left=left,
        spill=spill,
        stray=stray,
        exact=float(
            np.mean(agrees & (np.abs(edges.offsets) < np.maximum(EXACT_PX, 0.6 * view.blur_px)))
        ),
        plainness=(_solidity((kept > 0.5) & (ink > 0.5)) - solidity) / (1.05 - solidity),
        likeness=_correlation(paint[outline.near], expected[outline.near]),
        clarity=view.contrast / (view.roughness + 0.01),
        mottle=view.mottle,
        explained_px=float(area_px * (left - WEAR_PRICE * (1 - left))),
        kept=kept,
        photo_from_map=view.photo_from_frame @ moved,
    )

    centred_xy = project(
        outline.centred_from_frame @ outline.frame_from_target, pose.target.corners_xy
    )
    # What no homography takes up is a difference of design, and the corners share it.
    misfit = float(np.median(np.abs(edges.offsets[agrees]))) if agrees.any() else DESIGN_PX
    deviation = ERROR_INFLATION * mean_deviation(centred_xy, covariance) * SIZE_PX / 2 + misfit
    scale = (edge_lengths(pose.corners_xy) / edge_lengths(centred_xy)).mean() / (SIZE_PX / 2)
    return Measurement(
        pose, outline.unit_xy[seen], agrees[seen], float(seen.mean()), deviation * scale, measured
    )


def _beyond(paint: Array, ink: Array, met_xy: Array, slack_xy: Array) -> tuple[float, float]:
    """Paint outside the shape over that inside: what is joined to it, and all of it."""
    solid = cv2.morphologyEx((paint > 0.65).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2)))
    # Sunlit ground can pass for paint, but an edge parts it from the shape.
    parted: Array = np.zeros_like(solid)
    parted[*met_xy.round().astype(int).T[::-1]] = 1
    solid[(cv2.dilate(parted, np.ones((5, 5))) > 0) & (ink < 0.5)] = 0
    count, labels = cv2.connectedComponents(solid)
    inside = np.bincount(labels[ink > 0.5], minlength=count)[1:]
    allowed = cv2.dilate(ink, np.ones(2 * slack_xy[::-1].astype(int) + 1)) > 0.5
    outside = np.bincount(labels[~allowed], minlength=count)[1:]
    return outside[inside > 0].sum() / (inside.sum() + 1), outside.sum() / (inside.sum() + 1)


def _correlation(first: Array, second: Array) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def _solidity(region: Array) -> float:
    """Its area over that of its convex hull."""
    pixels = region.astype(np.uint8)
    if not pixels.any():
        return 0.0
    hull = cv2.convexHull(cv2.findNonZero(pixels))
    return float(pixels.sum() / (cv2.contourArea(hull) + cv2.arcLength(hull, True) / 2 + 1))
