"""The exported encoder: a picture's cells, each as a unit vector."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from pipeline_core.engine.locate.views import REFERENCE_GREY, View
from pipeline_core.engine.runtime import Network
from pipeline_core.geometry.plane import Array
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import ENCODER, Model
from pipeline_core.targets.target import STRIDE


@dataclass(frozen=True)
class Described:
    view: View
    vectors: Array  # (rows, columns, 64)
    # (rows, columns): the logit that the cell can be told from all others.
    distinctness: Array


class Encoder:
    def __init__(self, model: Model, threads: int | None) -> None:
        self._network = Network(model.networks[ENCODER], threads)
        self.digest, self.calibration = model.encoder_digest, model.calibration

    def photo(self, photo: Pyramid, view: View) -> Described:
        marked = cv2.cvtColor(photo.view(view.source_from_view, view.wh), cv2.COLOR_RGB2RGBA)
        # A photo's fourth channel is 0. This is four times as fast as writing every fourth byte.
        marked.view("<u4")[:] &= 0xFFFFFF
        return Described(view, *self._network(marked))

    def reference(self, rgba: Array, view: View, is_shape: bool) -> Described:
        """`rgba` is that view of it, with its colours multiplied by its opacity."""
        ground = np.array([*[0 if is_shape else REFERENCE_GREY] * 3, 128]) / 255
        mixing = np.column_stack([np.eye(4)[:, :3], np.eye(4)[:, 3] - ground, 255 * ground])
        return Described(view, *self._network(cv2.transform(rgba, mixing)))

    def chance(self, similarity: Array) -> Array:
        """That a match is right, if it has only "nothing" to beat."""
        logit = 0.5 * self.calibration.sharpness * (similarity - self.calibration.nothing)
        return 1 / (1 + np.exp(-logit))


@lru_cache(maxsize=256)
def cell_centres(rows: int, columns: int) -> Array:
    """(rows, columns, 2), in pixels."""
    xy = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows)))
    return ((xy + 0.5) * STRIDE - 0.5).astype(np.float32)
