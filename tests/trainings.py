"""Each network's real training on the examples, for any device. Only pipeline_core is needed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
import timm

from pipeline_core.learn.fitter import training as fitter
from pipeline_core.learn.fitter.networks import ShapeNetworks
from pipeline_core.learn.fitter.painting import Supply
from pipeline_core.learn.homonav.training import HomoNavTraining
from pipeline_core.learn.keypoints.training import new_keypoint_net, train_keypoints
from pipeline_core.learn.pairs.training import build_pair_model
from pipeline_core.learn.views.painting import Grounds
from pipeline_core.store.harvests import Harvested
from pipeline_core.store.params import load_params
from pipeline_core.store.shards import read_rows
from pipeline_core.synthesis.clutter import find_photos
from pipeline_core.synthesis.markings.designs import random_design
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.sets import Synthesizer
from pipeline_core.targets.render import Source, render_target

REPOSITORY = Path(__file__).resolve().parents[1]
SMOKE, FULL, PAPER = (
    load_params(REPOSITORY / "params.yaml", name) for name in ("smoke", "full", "paper")
)
PHOTOS = find_photos(REPOSITORY / "backgrounds")


def changed(section, **changes):
    return section.model_copy(update=changes)


@dataclass
class Trainings:
    """`folder` gets untrained weights. As a session's `backbone_folder` it needs no hub."""

    folder: Path
    views_per_shape: int

    def __post_init__(self):
        files = [REPOSITORY / "targets" / name for name in ("astronaut.jpg", "arrow-left.svg")]
        self.targets = [render_target(Source(file, file.stem)) for file in files]
        sizes = {"stage1_per_shape": self.views_per_shape, "validation_scenes": 8}
        scenes = changed(SMOKE.synthesize.scenes, size=(0.4, 0.7), occlusion=0, wear=0, dashcam=0)
        sets = changed(SMOKE.synthesize, scenes=scenes, **sizes)
        Synthesizer(self.targets, PHOTOS, sets, 0).write(self.folder, SMOKE.compute)
        name = SMOKE.homonav.backbone
        weights = timm.create_model(name).state_dict()
        safetensors.torch.save_file(weights, self.folder / f"{name}.safetensors")

    def rows(self, name):
        return list(read_rows(self.folder / name))

    @cached_property
    def grounds(self):
        return Grounds(*([row.image for row in self.rows(n)] for n in ("backgrounds", "roads")))

    def homonav(self, session, params, with_real_views=True):
        scenes = [row for row in self.rows("validation_scenes") if row.target]
        real = [Harvested(row, "", 0, 0) for row in scenes if with_real_views]
        params = changed(params, steps_for_targets=None)
        return HomoNavTraining(self.targets, self.grounds, [], params, session, (), real).train()

    def keypoints(self, session, first, second=None):
        """With `second`, only that stage is trained."""
        network, sets = new_keypoint_net(first, 1, session), ("stage1", "test")
        rows = (self.rows(f"keypoints_{name}") for name in sets)
        train_keypoints(network, self.targets[1:], *rows, second or first, session)
        return network

    def pairs(self, session, params):
        (folder := self.folder / "pairs").mkdir(exist_ok=True)
        build_pair_model(folder, PHOTOS, changed(params, method="regressor"), session)
        return folder

    def fitter(self, session, schedule):
        rng, materials = np.random.default_rng(0), Materials.of_photos(PHOTOS)
        designs = [random_design(rng, materials) for _ in range(8)]
        supply = Supply(designs, [fitter.street(rng, materials) for _ in range(2)], session.device)
        fitter.train(networks := ShapeNetworks(), supply, schedule, session)
        return networks
