"""A plain road as a dashcam sees it, drawn with none of the code that the networks learnt from."""

from functools import cache

import cv2
import numpy as np
from support import REPOSITORY

from pipeline_core.geometry.plane import box_corners, homography_between, project, resizing
from pipeline_core.media.images import read_rgb
from pipeline_core.targets.render import Source, render_target

WH, HORIZON, FOCAL_PX, HEIGHT_M, LANE_M = (800, 450), 170, 620, 1.5, 3.4
# From metres across and along the road.
FRAME_FROM_ROAD = np.array(
    [[FOCAL_PX, WH[0] / 2, 0], [0, HORIZON, FOCAL_PX * HEIGHT_M], [0, 1, 0]], float
)


@cache
def drawing(name):
    path = REPOSITORY / f"targets/{name}.svg"
    path = path if path.exists() else REPOSITORY / f"examples/markings/{name}.svg"
    return render_target(Source(path, name))


def lying(shape, across_m, ahead_m):
    """The corners in the frame of a marking whose middle is there."""
    width = min(2.6, 4.5 * shape.aspect)
    length = max(2.4, width / shape.aspect)
    offsets = box_corners(-width, length, width, -length) / 2
    return project(FRAME_FROM_ROAD, offsets + np.array([across_m, ahead_m]))


def dashcam_frame(markings, rng, left=1.0):
    """Each marking is a mask and its corners. `left` is about the share of paint that they keep."""
    fine_wh, fine_from_frame = (2 * WH[0], 4 * WH[1]), resizing((1, 1), (2, 4))
    paint = np.zeros(fine_wh[::-1], np.uint8)
    for across in LANE_M * np.array([-1.5, -0.5, 0.5, 1.5]):
        dashes = np.arange(2 + rng.uniform(0, 6), 60, 9)
        for near, far in (
            [(2, 90)] if abs(across) > LANE_M else zip(dashes, dashes + 3, strict=True)
        ):
            quad_xy = project(FRAME_FROM_ROAD, box_corners(across - 0.06, near, across + 0.06, far))
            cv2.fillConvexPoly(paint, np.int32(project(fine_from_frame, quad_xy)), 255)
    for mask, corners_xy in markings:
        patches = np.random.default_rng(0).random((24, 12), np.float32)
        patches = cv2.resize(patches, mask.shape[::-1], interpolation=cv2.INTER_CUBIC)
        worn = mask * (patches <= np.quantile(patches[mask > 127], left))
        own_xy = box_corners(-0.5, -0.5, mask.shape[1] - 0.5, mask.shape[0] - 0.5)
        matrix = fine_from_frame @ homography_between(own_xy, corners_xy)
        paint |= cv2.warpPerspective(worn, matrix, fine_wh)
    cover = cv2.resize(paint, WH, interpolation=cv2.INTER_AREA) / 255
    grey = rng.uniform(60, 110) + rng.uniform(70, 130) * cover + rng.normal(0, 5, cover.shape)
    frame = np.dstack([grey, grey, 1.04 * grey])
    scenery = read_rgb(REPOSITORY / f"backgrounds/{rng.choice(['hills', 'palace', 'stream'])}.jpg")
    frame[: HORIZON + 8] = cv2.resize(scenery, (WH[0], HORIZON + 8), interpolation=cv2.INTER_AREA)
    return np.uint8(cv2.GaussianBlur(frame, (0, 0), 0.6).clip(0, 255))
