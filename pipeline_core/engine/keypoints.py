"""GeoTemplateKPNet's keypoints on the shapes that it has learnt."""

from functools import cache

import numpy as np

from pipeline_core.engine.runtime import Network
from pipeline_core.geometry.plane import Array, project
from pipeline_core.store.model import KEYPOINTS, Model
from pipeline_core.targets.target import Target
from pipeline_core.targets.template import Template, keypoints_in


class Keypoints:
    def __init__(self, model: Model, threads: int | None = None) -> None:
        assert model.keypoints is not None
        self._setup = model.keypoints
        self._network = cache(lambda: Network(model.networks[KEYPOINTS], threads))
        self.on_target = cache(self._on_target)

    def find(self, image: Array, shape: int) -> Array:
        """(K, 2) keypoints in a picture of a template's size."""

        def run(batch: Array) -> Array:
            return self._network()(batch, np.array([shape]))[0]

        return keypoints_in(image, run, self._setup.side, self._setup.is_evened)

    def _on_target(self, shape: Target) -> Array | None:
        """In the target's own pixels."""
        if shape.identity not in self._setup.identities:
            return None
        template = Template.of(shape)
        template_xy = self.find(template.image, self._setup.identities.index(shape.identity))
        return project(np.linalg.inv(template.template_from_target), template_xy)
