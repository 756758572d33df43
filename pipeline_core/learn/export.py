"""Trained networks to a bundle. Each ONNX file is checked against torch before it is kept."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from pipeline_core.engine.locate.homonav import READERS
from pipeline_core.evaluate.calibration import calibrated
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.onnx_files import checked, export, in_torch
from pipeline_core.learn.common.weights import load_tensors, stored_conditions
from pipeline_core.learn.homonav.training import new_homonav
from pipeline_core.learn.keypoints.network import KeypointNet
from pipeline_core.media.images import resize
from pipeline_core.store.bundle import (
    KEYPOINTS,
    LOCATOR,
    SPECIALISTS,
    WEIGHTS,
    Bundle,
    InputSides,
    Thresholds,
    write_bundle,
)
from pipeline_core.store.params import BundleParams, HomoNav
from pipeline_core.store.shards import Row
from pipeline_core.targets.target import Target, of_kind
from pipeline_core.targets.template import Template

TOLERANCE = 2e-3
# A cell on the edge of a threshold, or between two equal anchors, may fall either way.
MOST_DIFFERING_VOTES = 0.02


def build_bundle(
    folder: Path,
    targets: list[Target],
    weights: Mapping[str, Path],
    scenes: Sequence[Row],
    params: BundleParams,
    made_from: Mapping[str, Any],
) -> dict[str, float]:
    """`weights` has the folders of "homonav" and "keypoints". Returns ONNX's differences."""
    homonav = HomoNav.model_validate(stored_conditions(weights["homonav"])["homonav"])
    keypoints = stored_conditions(weights["keypoints"])["keypoints_stage1"]
    keypoint_side = keypoints["input_side"]
    locator = new_homonav(homonav, len(targets))
    images = [resize(row.image, (320 - 64 * i, 256)) for i, row in enumerate(scenes[:3])]
    files = {LOCATOR: weights["homonav"]}
    files |= {
        f"{SPECIALISTS}/{s.name}.onnx": s for s in weights["homonav"].glob(f"{SPECIALISTS}/*")
    }
    differences = {"homonav": 0.0}
    for name, source in files.items():
        locator.load_state_dict(load_tensors(source))
        difference = export_locator(locator, homonav.head, folder / name, images)
        differences["homonav"] = max(differences["homonav"], difference)
    if shapes := of_kind(targets, "shape"):
        network = KeypointNet.load(weights["keypoints"], len(shapes))
        templates = [resize(Template.of(s).image, (keypoint_side, keypoint_side)) for s in shapes]
        differences["keypoints"] = export_keypoints(network, folder / KEYPOINTS, templates)

    # Kept so that a later training can start from this model.
    for name, source in weights.items():
        shutil.copytree(source, folder / WEIGHTS / name, ignore=shutil.ignore_patterns(SPECIALISTS))
    sides = InputSides(params.search_sides, homonav.input_side, keypoint_side, keypoints["evened"])
    bundle = Bundle(folder, targets, homonav.head, sides, Thresholds(), made_from)
    write_bundle(replace(bundle, thresholds=calibrated(bundle, scenes)))
    return differences


def export_locator(network: nn.Module, head: str, path: Path, images: Sequence[Array]) -> float:
    """Returns the share of votes that differ."""
    outputs = [field.name for field in fields(READERS[head])]
    free_axes = {"image": [0, 1]} | {name: [0] for name in outputs}
    exported = export(network, path, {"image": images[0]}, outputs, free_axes)
    differing = []
    for image in images:
        ours, theirs = _by_cell(in_torch(network, image)), _by_cell(exported(image))
        differing += [
            cell not in ours
            or cell not in theirs
            or np.abs(ours[cell] - theirs[cell]).max() > TOLERANCE
            for cell in ours.keys() | theirs.keys()
        ]
    return checked(path, sum(differing) / max(100, len(differing)), MOST_DIFFERING_VOTES)


def export_keypoints(network: nn.Module, path: Path, templates: Sequence[Array]) -> float:
    """Returns the largest difference in pixels."""
    images, shapes = np.stack(templates), np.arange(len(templates))
    inputs = {"images": images[:1], "shape": shapes[:1]}
    exported = export(
        network, path, inputs, ["keypoints_xy"], {name: [0] for name in [*inputs, "keypoints_xy"]}
    )
    difference = in_torch(network, images, shapes)[0] - exported(images, shapes)[0]
    return checked(path, float(np.abs(difference).max()), 0.05)


def _by_cell(votes: Sequence[Array]) -> dict[tuple[float, ...], Array]:
    return dict(zip(map(tuple, votes[0]), np.column_stack(votes[1:]), strict=True))
