"""OpenCV's calibration files, in YAML, XML or JSON."""

from pathlib import Path

import cv2
import numpy as np

from pipeline_core.errors import FormatError
from pipeline_core.files import read_text
from pipeline_core.geometry.camera import Camera
from pipeline_core.geometry.plane import Array

# As OpenCV's samples and tutorials name them, in lower case and without underscores.
MATRIX = ("cameramatrix", "k", "mtx", "intrinsics")
DISTORTION = ("distortioncoefficients", "distcoeffs", "distcoeff", "dist", "d")
SIDES = ("imagewidth", "imageheight")
WAY_OUT = "Give a file that cv2.FileStorage wrote, with a 3x3 camera_matrix."


def read_camera(path: Path) -> Camera:
    text = read_text(path).lstrip()
    try:
        # ROS writes the same keys without OpenCV's header.
        text = text if text.startswith(("%", "<", "{")) else f"%YAML:1.0\n{text}"
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        keys = storage.root().keys()
        nodes = {key.lower().replace("_", ""): storage.getNode(key) for key in keys}
        matrix, distortion, width, height = (
            next((_numbers(nodes[name]) for name in names if name in nodes), np.zeros(0))
            for names in (MATRIX, DISTORTION, SIDES[:1], SIDES[1:])
        )
    except (cv2.error, SystemError, ValueError) as error:
        raise FormatError(f"{path} is not a calibration file. {WAY_OUT}") from error
    if matrix.size != 9 or not np.isfinite(matrix).all() or min(matrix[0], matrix[4]) <= 0:
        raise FormatError(f"{path} has no camera matrix with a focal length. {WAY_OUT}")
    if "fisheyemodel" in nodes and nodes["fisheyemodel"].real():
        raise FormatError(f"{path} is of OpenCV's fisheye model. Calibrate with its usual one.")
    if distortion.size not in (0, 4, 5, 8, 12, 14) or not np.isfinite(distortion).all():
        raise FormatError(f"{path} needs 4, 5, 8, 12 or 14 distortion coefficients, or none.")
    if not np.isfinite([*width, *height]).all():
        raise FormatError(f"{path} has an image_width or image_height that is not a number.")
    wh = (int(width[0]), int(height[0])) if width.any() and height.any() else None
    return Camera(matrix.reshape(3, 3), distortion if distortion.size else np.zeros(5), wh)


def _numbers(node: cv2.FileNode) -> Array:
    """Of a matrix, of lists within lists, or of one number."""
    if node.isMap():
        return _numbers(node.getNode("data"))
    if node.isSeq():
        return np.concatenate([[], *(_numbers(node.at(index)) for index in range(node.size()))])
    return np.array([node.real() if node.isReal() or node.isInt() else np.nan])
