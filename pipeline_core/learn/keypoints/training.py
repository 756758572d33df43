"""Both stages of GeoTemplateKPNet's training. They differ in their rows and loss weights."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from pipeline_core.evaluate.keypoints import score_keypoints
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.onnx_files import in_torch
from pipeline_core.learn.keypoints.network import KeypointNet
from pipeline_core.learn.keypoints.objectives import Objective
from pipeline_core.media.drawing import with_keypoints
from pipeline_core.store.params import KeypointsStage1, KeypointTraining
from pipeline_core.store.shards import Row
from pipeline_core.targets.target import Target
from pipeline_core.targets.template import Template, keypoints_in


def new_keypoint_net(params: KeypointsStage1, shapes: int, session: Session) -> KeypointNet:
    torch.manual_seed(session.seed)
    network = KeypointNet(params, shapes)
    network.backbone.load_pretrained(session.backbone_folder)
    return network


def train_keypoints(
    network: KeypointNet,
    shapes: Sequence[Target],
    rows: Iterable[Row],
    validation: Iterable[Row],
    params: KeypointTraining,
    session: Session,
) -> None:
    templates, held_out = [Template.of(shape) for shape in shapes], list(validation)
    objective = Objective(network, params, templates, rows, session.device)

    def find(image: Array, shape: int) -> Array:
        def run(batch: Array) -> Array:
            return in_torch(network, batch, np.array([shape]))[0]

        return keypoints_in(image, run, network.params.input_side, network.params.evened)

    def validate() -> dict[str, float]:
        return score_keypoints(find, templates, held_out, cores=1).overall

    fit(network, objective, validate, params, session)
    images = [template.image for template in templates]
    session.show(
        "keypoints", [with_keypoints(im, find(im, shape)) for shape, im in enumerate(images)]
    )
