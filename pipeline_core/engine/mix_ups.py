"""A photo that was mirrored or inverted on its way here. It is not aligned, but told why."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from pipeline_core.engine import reasons
from pipeline_core.engine.alignment import Alignment
from pipeline_core.geometry.plane import resizing, shift, stretch
from pipeline_core.media.pyramid import Pyramid

# The root of the area.
MOST_PX = 720


def mixed_up(
    photo: Pyramid, glance: Callable[[Pyramid], Iterable[Alignment]]
) -> Iterator[Alignment]:
    """What aligns once the mix-up is undone, with its pose in the photo as it is."""
    step = 1
    while np.sqrt(np.prod(photo.wh)) / step > MOST_PX and min(photo.wh) > 8 * step:
        step *= 2
    small = photo.level(step.bit_length() - 1)
    flip = shift(small.shape[1] - 1, 0) @ stretch(-1, 1)
    for reason, pixels, small_from_mended in (
        (reasons.MIRRORED, cv2.flip(small, 1), flip),
        (reasons.NEGATIVE, ~small, np.eye(3)),
    ):
        photo_from_mended = resizing((1, 1), (step, step)) @ small_from_mended
        for found in glance(Pyramid(pixels)):
            if found.verdict == "aligned":
                yield replace(
                    found.on_plane(photo_from_mended @ found.pose.photo_from_target),
                    reason=reason,
                    confidence=0.0,
                    error_px=found.error_px * step,
                    photo=photo,
                )
