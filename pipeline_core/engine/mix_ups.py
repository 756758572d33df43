"""A photo that was mirrored or inverted on its way here. It is not aligned, but told why."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from pipeline_core.engine import reasons
from pipeline_core.engine.alignment import Alignment
from pipeline_core.geometry.plane import resizing, shift, stretch
from pipeline_core.media.images import size_wh
from pipeline_core.media.pyramid import Pyramid

SIDE = 800


def mixed_up(
    photo: Pyramid, glance: Callable[[Pyramid], Iterable[Alignment]]
) -> Iterator[Alignment]:
    """What aligns once the mix-up is undone, with its pose in the photo as it is."""
    small = photo.shrunk(SIDE)
    flip = shift(small.shape[1] - 1, 0) @ stretch(-1, 1)
    for reason, pixels, small_from_mended in (
        (reasons.MIRRORED, small[:, ::-1], flip),
        (reasons.NEGATIVE, ~small, np.eye(3)),
    ):
        photo_from_mended = resizing(size_wh(small), photo.wh) @ small_from_mended
        for found in glance(Pyramid(np.ascontiguousarray(pixels))):
            if found.verdict == "aligned":
                yield replace(
                    found.on_plane(photo_from_mended @ found.pose.photo_from_target),
                    reason=reason,
                    confidence=0.0,
                    error_px=found.error_px * photo.wh[0] / small.shape[1],
                    photo=photo,
                )
