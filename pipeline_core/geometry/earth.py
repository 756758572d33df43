"""Places on the earth, near enough to each other for it to be flat."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline_core.geometry.plane import Array

METRES_PER_DEGREE = 111_195


class Position(NamedTuple):
    """In degrees of WGS 84."""

    latitude: float
    longitude: float


def metres_from(origin: Position, positions: ArrayLike) -> Array:
    """(N, 2): how far east and north of the origin each lies."""
    north, east = (np.reshape(positions, (-1, 2)) - origin).T
    east = ((east + 180) % 360 - 180) * np.cos(np.radians(origin.latitude))
    return METRES_PER_DEGREE * np.column_stack([east, north])
