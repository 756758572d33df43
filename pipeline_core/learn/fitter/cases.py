"""Cases for the judge of shapes: what the search measures in fresh scenes, and the truth."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from pipeline_core.engine.measurement import Measurement
from pipeline_core.engine.proposal import Pose, by_place, is_same_object
from pipeline_core.engine.shape.fitter import ink_xy, target_from_box
from pipeline_core.engine.shape.locator import SpotLocator
from pipeline_core.engine.shape.measurer import ShapeMeasurer
from pipeline_core.engine.symmetry import symmetries
from pipeline_core.geometry.plane import Array, edge_lengths, extent, project
from pipeline_core.geometry.warp import Warp
from pipeline_core.learn.fitter.painting import Supply, painted
from pipeline_core.learn.fitter.trials import painted_from_drawing
from pipeline_core.media.images import decode, encode, resize, scaled_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import Model
from pipeline_core.synthesis.markings.designs import DRAWING, SIBLING, Design, random_design
from pipeline_core.synthesis.markings.streets import PLACES, Street, random_street
from pipeline_core.synthesis.materials import Materials
from pipeline_core.targets.target import Target

FRAME_WH = (512, 384)
# A user has drawn some of the designs that are on the street, and not the others.
SOUGHT, OTHERS = 10, 4
VERSION_ODDS = (0.5, 0.35, 0.15)
# A pose is right within a pixel and this share of the marking's length: if it is painted as it is
# drawn, and if by another painter.
TOLERANCES = (0.025, 0.07)
# Of the corners, as a share of the size, for another design of the same marking.
KIN_TOLERANCE = 0.25


class Case(NamedTuple):
    evidence: Array
    # One of the sought markings is there, and this is its name and its pose. The second is None
    # where the answer is neither right nor wrong.
    is_there: bool
    is_right: bool | None
    # The true error of its corners over the error bar, for paint that is laid as it is drawn.
    error_ratio: float | None = None


class _Truth(NamedTuple):
    pose: Pose
    version: int
    family: int


def some_cases(
    model: Model, rng: np.random.Generator, materials: Materials, frames: int
) -> list[Case]:
    designs = [random_design(rng, materials) for _ in range(SOUGHT + OTHERS)]
    shapes = [_as_target(design, str(index)) for index, design in enumerate(designs)]
    sought = {
        shape: int(d.families[DRAWING]) for shape, d in zip(shapes[:SOUGHT], designs, strict=False)
    }
    streets = [random_street(rng, materials, FRAME_WH) for _ in range(frames)]
    locator, measurer = SpotLocator(model, list(sought), 1), ShapeMeasurer(model, list(sought), 1)
    return [
        _case(measured, truths, sought)
        for photo, truths in _scenes(rng, streets, designs, shapes)
        for proposals in locator.propose(photo)
        for rivals in by_place(proposals)
        for measured in measurer.accounts(photo, rivals)
    ]


def _as_target(design: Design, name: str) -> Target:
    aspect = float(design.aspects[DRAWING])
    wh = scaled_wh((aspect, 1), 400 / max(aspect, 1))
    picture = encode(resize(design.masks[DRAWING], wh))
    return Target(name, name, "shape", wh, np.eye(3), None, lambda part: picture)


def _scenes(
    rng: np.random.Generator,
    streets: Sequence[Street],
    designs: Sequence[Design],
    shapes: Sequence[Target],
) -> Iterator[tuple[Pyramid, list[_Truth]]]:
    supply = Supply(designs, streets, torch.device("cpu"))
    torch.manual_seed(rng.integers(2**63))
    for street in range(len(streets)):
        design = torch.from_numpy(rng.integers(len(designs), size=PLACES))
        version = torch.from_numpy(rng.choice(3, PLACES, p=VERSION_ODDS))
        scene = painted(supply, torch.tensor([street]), design, version)
        frame_from_box = scene.frame_from_box @ painted_from_drawing(supply, design, version)
        truths = []
        for place in np.flatnonzero(scene.is_present):
            index, laid = int(design[place]), int(version[place])
            shape = shapes[index]
            warp = Warp(
                frame_from_box[place].double().numpy() @ np.linalg.inv(target_from_box(shape))
            )
            truths.append(_Truth(Pose(shape, warp), laid, int(designs[index].families[laid])))
        pixels = (255 * scene.frames[0]).round().byte().permute(1, 2, 0).numpy()
        yield Pyramid(decode(encode(pixels, "JPEG"))), truths


def _case(measured: Measurement, truths: Sequence[_Truth], sought: dict[Target, int]) -> Case:
    assert measured.paint is not None
    pose, evidence = measured.pose, measured.paint.evidence
    here = [truth for truth in truths if is_same_object(truth.pose, pose)]
    if not here:
        return Case(evidence, False, False)
    truth = min(here, key=lambda one: one.pose.distance(pose))
    if truth.pose.target is pose.target and truth.version != SIBLING:
        points_xy = project(target_from_box(pose.target), ink_xy(pose.target))
        turned = (
            truth.pose.moved(truth.pose.photo_from_target @ t) for t in symmetries(pose.target)
        )
        true = min(turned, key=pose.distance)
        off_px = np.hypot(*(pose.warp.to_photo(points_xy) - true.warp.to_photo(points_xy)).T).mean()
        is_right = bool(
            off_px < 1 + TOLERANCES[truth.version] * edge_lengths(true.corners_xy).max()
        )
        turned_xy = [np.roll(pose.corners_xy, turns, axis=0) for turns in (1, 2, 3)]
        apart_px = np.linalg.norm(turned_xy - true.corners_xy, axis=2).mean(axis=1).min()
        if apart_px < KIN_TOLERANCE * extent(true.corners_xy):
            return Case(evidence, True, None)  # It is nearly symmetric, as an 8 is.
        ratio = float(np.hypot(*(pose.corners_xy - true.corners_xy).T).mean() / measured.error_px)
        return Case(
            evidence, True, is_right, ratio if is_right and truth.version == DRAWING else None
        )
    if truth.family != sought[pose.target]:
        return Case(evidence, truth.family in sought.values(), False)
    # Another design of the same marking names it rightly, and no pose of it is the true one.
    is_as_good = truth.version != DRAWING or truth.pose.target not in sought
    is_in_place = truth.pose.distance(pose) < KIN_TOLERANCE
    return Case(evidence, True, True if is_as_good and is_in_place else None)
