"""The last fraction of a pixel: each outline point seeks the edge of the paint along its normal."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.shape.fitter import Fitted
from pipeline_core.engine.shape.outline import SIZE_PX
from pipeline_core.engine.shape.paint import PaintView
from pipeline_core.engine.shape.wear import Wear, wear_of
from pipeline_core.geometry.fitting import jacobian, mean_deviation, near_identity
from pipeline_core.geometry.plane import Array, edge_lengths, project
from pipeline_core.media.pyramid import Pyramid

# How far each round looks, in pixels of the outline's frame.
REACH_IN_ERRORS, FIRST_REACH, LAST_REACHES = 3, (4, 14), (3, 2, 1.5)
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
ERROR_INFLATION = 3.0


@dataclass(frozen=True)
class Refined:
    pose: Pose
    # For each outline point that is in frame: where on the target, whether it meets an edge of
    # the paint as another design's would, and whether it meets one exactly.
    unit_xy: Array
    agrees: Array
    is_exact: Array
    share_in_frame: float
    error_px: float
    # The paint's contrast, in units of the ground's roughness.
    clarity: float
    wear: Wear


@dataclass(frozen=True)
class _Edges:
    points_xy: Array
    normals_xy: Array
    # Outwards along the normal, and the step there as a share of the paint's contrast.
    offsets: Array
    strengths: Array


def settle_outline(photo: Pyramid, fitted: Fitted) -> Pose | None:
    """From where the fitter left it, looking as far as that expects to be off."""
    first = np.clip(REACH_IN_ERRORS * fitted.error * SIZE_PX, *FIRST_REACH)
    view = PaintView.of(photo, fitted, fitted)
    pose = _moved(view, Pose(fitted.target, fitted.warp), np.geomspace(first, LAST_REACHES[0], 6))[
        0
    ]
    return pose if pose.is_plausible else None


def refine_outline(photo: Pyramid, settled: Pose, fitted: Fitted) -> Refined | None:
    """`fitted` is the fitter's look from the settled pose."""
    view = PaintView.of(photo, settled, fitted)
    pose, moved, covariance = _moved(view, settled, LAST_REACHES)
    return _assess(photo, view, moved, fitted, pose, covariance) if pose.is_plausible else None


def _moved(view: PaintView, pose: Pose, reaches: Iterable[float]) -> tuple[Pose, Array, Array]:
    """Also the move within the view, and the covariance of its last terms."""
    moved = np.eye(3)
    for reach in map(float, reaches):
        update, covariance = _update(view, _edges(view, moved, reach), reach)
        moved = update @ moved
    photo_from_target = view.photo_from_frame @ moved @ view.outline.frame_from_target
    return pose.moved(photo_from_target), moved, covariance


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
    photo: Pyramid, view: PaintView, moved: Array, fitted: Fitted, pose: Pose, covariance: Array
) -> Refined | None:
    outline = view.outline
    tolerance = np.maximum(DESIGN_PX, view.blur_px)
    edges = _edges(view, moved, 2 * float(np.median(tolerance)))
    photo_xy = project(view.photo_from_frame, edges.points_xy)
    seen = ((photo_xy >= 0) & (photo_xy < photo.wh)).all(axis=1)
    if not seen.any():
        return None
    agrees = (edges.strengths > LEAST_STEP) & (np.abs(edges.offsets) < tolerance)
    is_exact = agrees & (np.abs(edges.offsets) < np.maximum(EXACT_PX, 0.6 * view.blur_px))
    centred_xy = project(
        outline.centred_from_frame @ outline.frame_from_target, pose.target.corners_xy
    )
    # What no homography takes up is a difference of design, and the corners share it.
    misfit = float(np.median(np.abs(edges.offsets[agrees]))) if agrees.any() else DESIGN_PX
    deviation = ERROR_INFLATION * mean_deviation(centred_xy, covariance) * SIZE_PX / 2 + misfit
    scale = (edge_lengths(pose.corners_xy) / edge_lengths(centred_xy)).mean() / (SIZE_PX / 2)
    points = outline.unit_xy[seen], agrees[seen], is_exact[seen]
    clarity = view.contrast / (view.roughness + 0.01)
    return Refined(
        pose, *points, float(seen.mean()), deviation * scale, clarity, wear_of(view, moved, fitted)
    )
