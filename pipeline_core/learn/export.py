"""Trained networks to a bundle. Each ONNX file is checked against torch before it is kept."""

import shutil
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from pipeline_core.align.runtime import Network
from pipeline_core.align.votes import Votes
from pipeline_core.bundle import (
    KEYPOINTS,
    LOCATOR,
    WEIGHTS,
    Bundle,
    InputSides,
    Thresholds,
    write_bundle,
)
from pipeline_core.errors import TrainingError
from pipeline_core.geometry import Array
from pipeline_core.images import resize
from pipeline_core.learn.common.weights import load_tensors, stored_conditions
from pipeline_core.learn.homonav.training import new_homonav
from pipeline_core.learn.keypoints.network import KeypointNet
from pipeline_core.params import BundleParams, HomoNav
from pipeline_core.shards import Row
from pipeline_core.targets.target import Target, of_kind
from pipeline_core.targets.template import Template

TOLERANCE = 2e-3
# A cell on the edge of a threshold, or between two equal anchors, may fall either way.
MOST_DIFFERING_VOTES = 0.02


def build_bundle(
    folder: Path,
    targets: list[Target],
    weights: Mapping[str, Path],
    scenes: Iterable[Row],
    params: BundleParams,
    made_from: Mapping[str, Any],
) -> dict[str, float]:
    """`weights` has the folders of "homonav" and "keypoints". Returns ONNX's differences."""
    homonav = HomoNav.model_validate(stored_conditions(weights["homonav"])["homonav"])
    keypoint_side = stored_conditions(weights["keypoints"])["keypoints_stage1"]["input_side"]
    locator = new_homonav(homonav, len(targets))
    locator.load_state_dict(load_tensors(weights["homonav"]))
    images = [resize(row.image, (320 - 48 * i, 240)) for i, row in enumerate(islice(scenes, 3))]
    differences = {"homonav": export_locator(locator, folder / LOCATOR, images)}
    if shapes := of_kind(targets, "shape"):
        network = KeypointNet.load(weights["keypoints"], len(shapes))
        templates = [resize(Template.of(s).image, (keypoint_side, keypoint_side)) for s in shapes]
        differences["keypoints"] = export_keypoints(network, folder / KEYPOINTS, templates)

    # Kept so that a later training can start from this model.
    for name, source in weights.items():
        shutil.copytree(source, folder / WEIGHTS / name)
    sides = InputSides(params.search_sides, homonav.input_side, keypoint_side)
    write_bundle(Bundle(folder, targets, sides, Thresholds(), made_from))
    return differences


def export_locator(network: nn.Module, path: Path, images: Sequence[Array]) -> float:
    """Returns the share of votes that differ."""
    outputs = [field.name for field in fields(Votes)]
    exported = _export(network, path, {"image": images[0]}, outputs, {"image": [0, 1]})
    differing = []
    for image in images:
        ours, theirs = _by_cell(_in_torch(network, image)), _by_cell(exported(image))
        differing += [
            cell not in ours
            or cell not in theirs
            or np.abs(ours[cell] - theirs[cell]).max() > TOLERANCE
            for cell in ours.keys() | theirs.keys()
        ]
    return _checked(path, sum(differing) / max(100, len(differing)), MOST_DIFFERING_VOTES)


def export_keypoints(network: nn.Module, path: Path, templates: Sequence[Array]) -> float:
    """Returns the largest difference in pixels."""
    images, shapes = np.stack(templates), np.arange(len(templates))
    inputs = {"images": images[:1], "shape": shapes[:1]}
    exported = _export(network, path, inputs, ["keypoints_xy"], {"images": [0], "shape": [0]})
    difference = _in_torch(network, images, shapes)[0] - exported(images, shapes)[0]
    return _checked(path, float(np.abs(difference).max()), 0.05)


def _export(
    network: nn.Module,
    path: Path,
    inputs: Mapping[str, Array],
    outputs: Sequence[str],
    free_axes: dict[str, list[int]],
) -> Network:
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            tuple(map(torch.tensor, inputs.values())),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=free_axes | {name: [0] for name in outputs},
            dynamo=False,  # Tracing is several times faster, and the check guards its result.
        )
    return Network(path)


@torch.no_grad()
def _in_torch(network: nn.Module, *inputs: Array) -> list[Array]:
    outputs = network(*map(torch.tensor, inputs))
    return [tensor.numpy() for tensor in (outputs if isinstance(outputs, tuple) else [outputs])]


def _by_cell(votes: Sequence[Array]) -> dict[tuple[float, ...], Array]:
    return dict(zip(map(tuple, votes[0]), np.column_stack(votes[1:]), strict=True))


def _checked(path: Path, difference: float, most: float) -> float:
    if not difference <= most:
        raise TrainingError(
            f"{path.name} does not give torch's answers (off by {difference:.3g}). "
            "Install the versions in constraints.txt, or choose another backbone."
        )
    return difference
