"""Pictures of more than 8 bits a channel: 16-bit scans, thermal frames, elevations."""

import numpy as np

from pipeline_core.geometry.plane import Array

# Cameras often store 12 bits in 16.
WHITES = (1, 255, 4095, 65535)
SAMPLED = 250_000


def eight_bits(deep: Array) -> Array:
    """From black to its white if it uses that range, and else stretched. NaN is a middle grey."""
    step = int(np.sqrt(deep.size / SAMPLED)) + 1
    values = _measured(deep[::step, ::step].astype(np.float64).ravel())
    low, middle, high = map(float, np.percentile(values, [0.1, 50, 99.9]))
    if low == high:
        low, high = values.min(), values.max()
    white = next((top for top in WHITES if values.max() <= top), values.max())
    if low >= 0 and (high - low > white / 2 or low == high):
        low, high = 0, white
    levels = np.nan_to_num(deep.astype(np.float32), copy=False, nan=middle)
    levels = (levels.clip(low, high) - np.float32(low)) * np.float32(255 / ((high - low) or 1))
    return levels.round().astype(np.uint8)


def _measured(values: Array) -> Array:
    """Without what stands for "no data": NaN, or one value far from all the others."""
    values = values[np.isfinite(values)]
    if not values.size:
        return np.zeros(1)
    inner = values[(values > values.min()) & (values < values.max())]
    if inner.size < values.size / 10 or not (reach := 2 * np.ptp(inner)):
        return values
    return values[(values > inner.min() - reach) & (values < inner.max() + reach)]
