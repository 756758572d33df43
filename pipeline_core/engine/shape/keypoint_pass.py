"""GeoTemplateKPNet on a photo: the paint round a guess is made to look like a template."""

import cv2
import numpy as np

from pipeline_core.engine.proposal import Guess
from pipeline_core.engine.runtime import Network
from pipeline_core.engine.shape.paint import PaintView
from pipeline_core.geometry.plane import Array, fit_affine, project, shift, stretch
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import KEYPOINTS, Bundle
from pipeline_core.targets.target import Target, of_kind
from pipeline_core.targets.template import TEMPLATE_SIDE, Template, keypoints_in

# The middle of the scales that the network is trained on.
SCALE = 0.8
_CENTRE = (TEMPLATE_SIDE - 1) / 2
CROP_FROM_TEMPLATE = shift(_CENTRE, _CENTRE) @ stretch(SCALE, SCALE) @ shift(-_CENTRE, -_CENTRE)


class KeypointPass:
    def __init__(self, bundle: Bundle, threads: int | None = None) -> None:
        self._network, self._sides = Network(bundle.folder / KEYPOINTS, threads), bundle.sides
        self._shapes = [shape.name for shape in of_kind(bundle.targets, "shape")]
        self._learnt: dict[Target, tuple[Array, Array]] = {}

    def find(self, image: Array, shape: int) -> Array:
        """(K, 2) keypoints in a picture of a template's size."""

        def run(batch: Array) -> Array:
            return self._network(batch, np.array([shape]))[0]

        return keypoints_in(image, run, self._sides.keypoints, self._sides.keypoints_evened)

    def on_target(self, shape: Target) -> Array:
        return self._of(shape)[1]

    def focus(self, photo: Pyramid, guess: Guess) -> Guess | None:
        view, (crop_from_target, target_xy) = PaintView.of(photo, guess), self._of(guess.target)
        crop_from_frame = crop_from_target @ np.linalg.inv(view.outline.frame_from_target)
        paint = cv2.convertScaleAbs((view.paint - 0.25).clip(0), alpha=500)
        crop = cv2.warpPerspective(paint, crop_from_frame, (TEMPLATE_SIDE, TEMPLATE_SIDE))
        crop_xy = self.find(crop, self._shapes.index(guess.target.name))
        correction = fit_affine(target_xy, project(np.linalg.inv(crop_from_target), crop_xy))
        moved = Guess(guess.target, guess.photo_from_target @ correction, guess.support)
        return moved if moved.is_plausible else None

    def _of(self, shape: Target) -> tuple[Array, Array]:
        """`crop_from_target`, and the keypoints in the target's own pixels."""
        if shape not in self._learnt:
            template = Template.of(shape)
            template_xy = self.find(template.image, self._shapes.index(shape.name))
            self._learnt[shape] = (
                CROP_FROM_TEMPLATE @ template.template_from_target,
                project(np.linalg.inv(template.template_from_target), template_xy),
            )
        return self._learnt[shape]
