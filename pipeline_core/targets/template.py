"""GeoTemplateKPNet's picture of a shape: white on black, centred in a square."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.geometry import Array, resizing, shift
from pipeline_core.images import resize, scaled_wh
from pipeline_core.targets.target import Target

TEMPLATE_SIDE = 224
FILL = 0.85


@dataclass(frozen=True)
class Template:
    name: str
    image: Array
    template_from_target: Array

    @classmethod
    def of(cls, shape: Target) -> "Template":
        width, height = scaled_wh(shape.wh, FILL * TEMPLATE_SIDE / max(shape.wh))
        x, y = (TEMPLATE_SIDE - width) // 2, (TEMPLATE_SIDE - height) // 2
        image = np.zeros((TEMPLATE_SIDE, TEMPLATE_SIDE), np.uint8)
        image[y : y + height, x : x + width] = resize(shape.mask, (width, height))
        return cls(shape.name, image, shift(x, y) @ resizing(shape.wh, (width, height)))

    def image_from_template(self, image_from_target: Array | None) -> Array:
        assert image_from_target is not None, "every row of a shape has a transform"
        return image_from_target @ np.linalg.inv(self.template_from_target)

    def warped(self, image_from_template: Array) -> Array:
        return cv2.warpAffine(self.image, image_from_template[:2], self.image.shape)
