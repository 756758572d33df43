"""A photo that was exposed for something brighter than its subject."""

import cv2
import numpy as np

from pipeline_core.media.pyramid import Pyramid

# Median levels. Below the last there is only noise to amplify.
MIDDLE, DARK, BLACK = 115, 51, 4


def brightened(photo: Pyramid) -> Pyramid | None:
    """As with a longer exposure, but with highlights that roll off. None unless it is dark."""
    median = np.median(photo.sampled())
    if not BLACK <= median < DARK:
        return None
    table = 255 * (1 - (1 - MIDDLE / 255) ** (np.arange(256) / median))
    return Pyramid(cv2.LUT(photo.pixels, table.astype(np.uint8)))
