"""When a plane leaves misfits that neighbours share, a smooth bend takes them up."""

from dataclasses import replace

import cv2
import numpy as np

from pipeline_core.engine.texture.parts import Part
from pipeline_core.engine.texture.steps import TOLERANCE_PX, Step, weights_of
from pipeline_core.geometry.bend import fit_bend
from pipeline_core.geometry.plane import Array, project
from pipeline_core.geometry.warp import Warp

# A shared misfit is worth a bend from so many pixels of the level, if the photo has as many, and
# the bend is then made fine enough to leave only so many.
BENT_FROM, LEFT_PX = 0.5, 0.2
# Fewer patches would be chance matches, which a bend would only make look good.
LEAST_MATCHED = 0.35
# The spline's cells a side grow in these steps, while each has so many patches.
CELLS, PATCHES_IN_CELL = (2, 4, 8, 14), 3
LEAST_PATCHES = 24
# As a share of the size: a lens or a slight curl leaves points so near to the plane of the rest.
NEAR_PLANE = 0.02


def shows_a_bend(step: Step) -> bool:
    matched = step.tracks.matched.sum()
    is_enough = matched >= max(LEAST_PATCHES, LEAST_MATCHED * step.tracks.in_frame.sum())
    return bool(is_enough) and step.shared_misfit * min(1, step.scale) > BENT_FROM


def with_bend(step: Step, part: Part) -> Step:
    """The plainest bend that leaves no shared misfit, on the plane that is then the best."""
    tracks, plane = step.tracks, step.pose.photo_from_target
    patches, matched = tracks.patches, tracks.matched
    target_xy, level_px = patches.target_xy, np.diag(patches.target_from_level)[:2]
    photo_xy = tracks.pose.warp.to_photo(project(patches.target_from_level, tracks.moved_xy))
    shifts_xy = project(np.linalg.inv(plane), photo_xy) - target_xy
    box_xy, bent, bend = part.corners_xy[::2], step, tracks.pose.warp.bend
    proportions = np.ptp(box_xy, axis=0) / np.sqrt(np.prod(np.ptp(box_xy, axis=0)))
    fewest = np.sqrt(np.prod(np.subtract(bend.controls.shape[:2], 3))) / 1.5 if bend else 0
    unit_xy = (target_xy[matched] - box_xy[0]) / np.ptp(box_xy, axis=0)
    sizes = [cells for cells in CELLS if _in_cell(unit_xy, cells) >= PATCHES_IN_CELL] or CELLS[:1]
    for cells in [cells for cells in sizes if cells >= fewest] or sizes[-1:]:
        columns, rows = np.ceil(cells * proportions**0.75).astype(int) + 3
        given = target_xy[matched], shifts_xy[matched], weights_of(tracks)
        misfit_xy = bent.misfit_xy[matched] * level_px
        bend = fit_bend(box_xy, (columns, rows), *given, misfit_xy, TOLERANCE_PX * level_px.mean())
        bent = replace(step, misfit_xy=(shifts_xy - bend.shifts(target_xy)) / level_px)
        if bent.shared_misfit < LEFT_PX:
            break
    assert bend is not None
    warp = _on_best_plane(Warp(plane, bend), target_xy[bent.agrees])
    pose = replace(step.pose, warp=warp) if warp else None
    return replace(bent, pose=pose) if pose and pose.is_plausible else step


def _in_cell(unit_xy: Array, cells: int) -> float:
    """The mean count in the cells that have any: much of a page may be blank."""
    return len(unit_xy) / len(np.unique((unit_xy * cells).astype(int) @ (1, cells)))


def _on_best_plane(warp: Warp, target_xy: Array) -> Warp | None:
    """The same map, on the plane that most of these points lie in: the rest may have moved."""
    assert warp.bend is not None
    if len(target_xy) < LEAST_PATCHES // 2:
        return None
    photo_xy = warp.to_photo(target_xy)
    plane, _ = cv2.findHomography(target_xy, photo_xy, cv2.LMEDS)
    if plane is not None:
        apart_px = np.hypot(*(project(plane, target_xy) - photo_xy).T)
        is_near = apart_px <= max(NEAR_PLANE * np.ptp(photo_xy, axis=0).mean(), np.median(apart_px))
        plane, _ = cv2.findHomography(target_xy[is_near], photo_xy[is_near])
    return None if plane is None else Warp.following(warp.to_photo, plane, warp.bend)
