"""Trained networks to a bundle. Each ONNX file is checked against torch before it is kept."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from pipeline_core.engine.locate.cells import Cells
from pipeline_core.engine.runtime import Network
from pipeline_core.evaluate.calibration import calibrated
from pipeline_core.evaluate.methods import FirstTry
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.onnx_files import checked, export, in_torch
from pipeline_core.learn.common.weights import load_tensors, stored_conditions
from pipeline_core.learn.encoder.exporting import MOST_SCENES, export_encoder
from pipeline_core.learn.encoder.network import Encoder
from pipeline_core.learn.homonav.grid import GridNet
from pipeline_core.learn.homonav.training import grid_setup
from pipeline_core.learn.keypoints.network import KeypointNet
from pipeline_core.media.images import resize
from pipeline_core.store.bundle import ANCHORS
from pipeline_core.store.cache import Cache
from pipeline_core.store.model import (
    ENCODER,
    HOMONAV,
    KEYPOINTS,
    SPECIALISTS,
    TARGETS,
    KeypointSetup,
    shipped_model,
    write_model,
)
from pipeline_core.store.params import HomoNav
from pipeline_core.store.shards import Row
from pipeline_core.targets.target import Target, of_kind, save_targets
from pipeline_core.targets.template import Template

TOLERANCE = 2e-3
# A cell on the edge of a threshold, or between two equal anchors, may fall either way.
MOST_DIFFERING_VOTES = 0.02


def build_bundle(
    folder: Path,
    targets: list[Target],
    weights: Mapping[str, Path],
    scenes: Sequence[Row],
    made_from: Mapping[str, Any],
) -> dict[str, float]:
    """`weights` has the folders of "homonav" and "keypoints". Returns ONNX's differences."""
    homonav = HomoNav.model_validate(stored_conditions(weights["homonav"])["homonav"])
    model = replace(shipped_model(), made_from=made_from)
    exported: dict[str, tuple[bytes, float]] = {}
    if homonav.head == "encoder":
        encoder = Encoder()
        encoder.load_state_dict(load_tensors(weights["homonav"]))
        exported[ENCODER] = export_encoder(encoder, [row.image for row in scenes[:MOST_SCENES]])
        model = replace(model, calibration=encoder.calibrating(model.calibration))
    else:
        grid, sources = GridNet(homonav, len(targets)), {HOMONAV: weights["homonav"]}
        sources |= {
            f"{SPECIALISTS}/{s.name}": s for s in weights["homonav"].glob(f"{SPECIALISTS}/*")
        }
        images = [resize(row.image, (320 - 64 * i, 256)) for i, row in enumerate(scenes[:3])]
        for name, source in sources.items():
            grid.load_state_dict(load_tensors(source))
            exported[name] = export_grid(grid, images)
        model = replace(model, homonav=grid_setup(homonav, targets))
    if shapes := of_kind(targets, "shape"):
        network = KeypointNet.load(weights["keypoints"], len(shapes))
        side, identities = network.params.input_side, [shape.identity for shape in shapes]
        templates = [resize(Template.of(shape).image, (side, side)) for shape in shapes]
        exported[KEYPOINTS] = export_keypoints(network, templates)
        model = replace(model, keypoints=KeypointSetup(side, network.params.evened, identities))

    networks = {**model.networks, **{name: onnx for name, (onnx, _) in exported.items()}}
    aligner = FirstTry(targets, replace(model, networks=networks), 1, Cache(folder / ANCHORS))
    save_targets(targets, folder / TARGETS)
    write_model(calibrated(aligner, scenes), folder)
    return {name: difference for name, (_, difference) in exported.items()}


def export_grid(network: GridNet, images: Sequence[Array]) -> tuple[bytes, float]:
    """Returns the ONNX, and the share of its cells that differ."""
    outputs = [field.name for field in fields(Cells)]
    free_axes = {"image": [0, 1]} | {name: [0] for name in outputs}
    exported = Network(onnx := export(network, {"image": images[0]}, outputs, free_axes))
    differing = []
    for image in images:
        ours, theirs = _by_cell(in_torch(network, image)), _by_cell(exported(image))
        differing += [
            cell not in ours
            or cell not in theirs
            or np.abs(ours[cell] - theirs[cell]).max() > TOLERANCE
            for cell in ours.keys() | theirs.keys()
        ]
    return onnx, checked(HOMONAV, sum(differing) / max(100, len(differing)), MOST_DIFFERING_VOTES)


def export_keypoints(network: nn.Module, templates: Sequence[Array]) -> tuple[bytes, float]:
    """Returns the ONNX, and the largest difference in pixels."""
    images, shapes = np.stack(templates), np.arange(len(templates))
    inputs = {"images": images[:1], "shape": shapes[:1]}
    onnx = export(
        network, inputs, ["keypoints_xy"], {name: [0] for name in [*inputs, "keypoints_xy"]}
    )
    difference = in_torch(network, images, shapes)[0] - Network(onnx)(images, shapes)[0]
    return onnx, checked(KEYPOINTS, float(np.abs(difference).max()), 0.05)


def _by_cell(votes: Sequence[Array]) -> dict[tuple[float, ...], Array]:
    return dict(zip(map(tuple, votes[0]), np.column_stack(votes[1:]), strict=True))
