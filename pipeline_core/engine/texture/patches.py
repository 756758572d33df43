"""A photo target's reference as patches worth tracking, at each of the refiner's sizes."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline_core.geometry.plane import Array, extent, project, resizing
from pipeline_core.media.images import grey, resize, scaled_wh
from pipeline_core.targets.target import Target

WINDOW = (13, 13)
# Grey levels of contrast below which a patch is taken for noise and not amplified.
NOISE_FLOOR = 4.0
CONTRAST_GAIN = 48
LEAST_CORNERNESS = 1.0


def even_contrast(grey_image: Array) -> Array:
    """The same local mean and contrast everywhere, which takes out shade, glare and exposure."""
    smooth = cv2.GaussianBlur(grey_image, (3, 3), 0.7).astype(np.float32)
    detail = smooth - cv2.blur(smooth, WINDOW)
    contrast = cv2.sqrt(cv2.blur(detail * detail, WINDOW) + NOISE_FLOOR**2)
    return cv2.addWeighted(detail / contrast, CONTRAST_GAIN, contrast, 0, 128, dtype=cv2.CV_8U)


@dataclass(frozen=True)
class Patches:
    """The reference at one size. Its pixel grid is the "level" frame."""

    image: Array
    level_from_target: Array
    corners_xy: Array
    points_xy: Array
    # (N, 2, 2): how firmly each patch holds in each direction. An edge holds only across itself.
    firmness: Array

    @classmethod
    def of(cls, target: Target, size_px: float, count: int) -> "Patches":
        wh = scaled_wh(target.wh, size_px / extent(target.corners_xy))
        wh = max(wh[0], WINDOW[0] + 3), max(wh[1], WINDOW[1] + 3)
        image = even_contrast(resize(grey(target.image), wh))
        dx, dy = (cv2.Sobel(image, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0))
        xx, xy, yy = (cv2.blur(product, WINDOW) for product in (dx * dx, dx * dy, dy * dy))
        cornerness = (xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, xy)
        opaque = (resize(target.mask, wh) > 250).astype(np.uint8)
        cornerness[cv2.erode(opaque, np.ones(WINDOW), borderValue=0) == 0] = 0
        x, y = _best_in_each_cell(cornerness, count)
        structure = np.stack([xx[y, x], xy[y, x], xy[y, x], yy[y, x]], axis=1).reshape(-1, 2, 2)
        level_from_target = resizing(target.wh, wh)
        corners_xy = project(level_from_target, target.corners_xy)
        points_xy = np.column_stack([x, y]).astype(np.float32)
        return cls(image, level_from_target, corners_xy, points_xy, structure / CONTRAST_GAIN**2)


def _best_in_each_cell(cornerness: Array, count: int) -> tuple[Array, Array]:
    """Spread evenly, so that a busy banner cannot outvote the rest of the picture."""
    height, width = cornerness.shape
    cell = max(4, round(np.sqrt(height * width / count)))
    padded = np.pad(cornerness, ((0, -height % cell), (0, -width % cell)))
    rows, columns = padded.shape[0] // cell, padded.shape[1] // cell
    cells = padded.reshape(rows, cell, columns, cell).swapaxes(1, 2).reshape(rows * columns, -1)
    kept = np.flatnonzero(cells.max(axis=1) > LEAST_CORNERNESS)
    best = cells.argmax(axis=1)[kept]
    return kept % columns * cell + best % cell, kept // columns * cell + best // cell
