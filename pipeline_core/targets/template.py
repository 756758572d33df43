"""GeoTemplateKPNet's picture of a shape: white on black, centred in a square."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array, from_evened, project, resizing, shift
from pipeline_core.media.images import resize, scaled_wh
from pipeline_core.targets.target import Target

TEMPLATE_SIDE = 224
FILL = 0.85
# In standard deviations of the ink.
FRAMED_SPAN = 6.0


def framed(image: Array, is_evened: bool) -> tuple[Array, Array]:
    """A picture of a template's size as the network sees it, and `image_from_framed`.

    Evened, the ink fills the frame however small or thin it is, which leaves less to learn.
    """
    if not is_evened:
        return image, np.eye(3)
    ink = cv2.threshold(image, 127, 0, cv2.THRESH_TOZERO)[1]
    image_from_framed = from_evened(ink, TEMPLATE_SIDE, FRAMED_SPAN)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, image_from_framed[:2], image.shape, flags=flags), image_from_framed


def keypoints_in(
    image: Array, network: Callable[[Array], Array], side: int, is_evened: bool
) -> Array:
    """(K, 2). `network` takes a batch of pictures of that `side`."""
    picture, image_from_framed = framed(image, is_evened)
    return project(image_from_framed, network(resize(picture, (side, side))[None])[0])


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
