"""High dynamic range video, as an ordinary screen shows it. The curves are ITU-R BT.2100's."""

from functools import cache

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array

# FFmpeg's codes of the two transfers.
PQ, HLG = 16, 18
PAPER_WHITE_NITS, HLG_PEAK_NITS = 203, 1000
# Light above this share of paper white is squeezed into what is left.
KNEE = 0.75
SRGB_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
# The levels of paper white, when light is held in 16 bits.
WHITE = 4096


def in_standard_range(rgb16: Array, transfer: int) -> Array:
    """8-bit sRGB."""
    light: Array = cv2.transform(_light(transfer)[rgb16], SRGB_FROM_BT2020)
    return _shown()[light]


@cache
def _light(transfer: int) -> Array:
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        ratio = (root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)
        nits = 1e4 * ratio ** (16384 / 2610)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = HLG_PEAK_NITS * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    return (nits * WHITE / PAPER_WHITE_NITS).round().clip(0, 2**16 - 1).astype(np.uint16)


@cache
def _shown() -> Array:
    light = np.arange(2**16) / WHITE
    excess = (light - KNEE).clip(0)
    light = light - excess + excess / (1 + excess / (1 - KNEE))
    levels = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * levels).round().astype(np.uint8)
