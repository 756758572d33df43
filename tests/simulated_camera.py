"""A pinhole camera before a wall, which does as it is told and knows nothing else."""

import cv2
import numpy as np

from pipeline_core.apps.guide.guidance import CURES
from pipeline_core.geometry.plane import box_corners

FRAME_WH, FOCAL_PX = (640, 480), 560
INTRINSICS = np.array([[FOCAL_PX, 0, 319.5], [0, FOCAL_PX, 239.5], [0, 0, 1]])
# The camera's own axes, x right, y down and z ahead: three of moving, and three of turning.
AXES = np.array([[1, 0, 0], [0, 1, 0], [0, 0, -1], [0, 0, 1], [0, 1, 0], [-1, 0, 0]])
LARGEST_STEP = 0.04


class Camera:
    """The target is 1 high, at the origin. Like a person, it slows down when it has overshot."""

    def __init__(self, rng, aspect, degrees=None):
        """`degrees` is how it is turned about x, y and z. Without them it stands anywhere."""
        self.rng = rng
        self.corners = np.c_[box_corners(-aspect / 2, -0.5, aspect / 2, 0.5), np.zeros(4)]
        turn = rng.uniform(-1, 1, 3) * (0.5, 0.5, 0.6) if degrees is None else np.radians(degrees)
        self.wall_from_camera = cv2.Rodrigues(turn)[0]
        off_axis = np.r_[rng.uniform(-0.2, 0.2, 2), 1]
        away = rng.uniform(1.5, 3) if degrees is None else rng.uniform(2.2, 2.6)
        self.position = -away * max(1, aspect / 1.3) * self.wall_from_camera @ off_axis
        self.steps, self.signs = np.full(6, LARGEST_STEP), np.zeros(6)

    @property
    def corners_xy(self):
        seen = (self.corners - self.position) @ self.wall_from_camera @ INTRINSICS.T
        return seen[:, :2] / seen[:, 2:]

    def obey(self, instruction):
        for way, pair in enumerate(CURES):
            if instruction in pair:
                sign = 2 * pair.index(instruction) - 1
                self.steps[way] *= 0.5 if sign == -self.signs[way] else 1.15
                self.steps, self.signs[way] = self.steps.clip(0.003, LARGEST_STEP), sign
                step = sign * self.steps[way] * (AXES[way] + self.rng.normal(0, 0.1, 3))
                if way < 3:
                    self.position = self.position + self.wall_from_camera @ step
                else:
                    self.wall_from_camera = self.wall_from_camera @ cv2.Rodrigues(step)[0]
