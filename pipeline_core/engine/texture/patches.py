"""A photo target's reference as patches worth tracking, at each of the refiner's sizes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from pipeline_core.engine.texture.parts import Part
from pipeline_core.geometry.plane import Array, project, shift
from pipeline_core.media.images import size_wh

WINDOW = (13, 13)
# Every other pixel of the window is enough to correlate on.
WINDOW_XY = np.mgrid[-6:7:2, -6:7:2].reshape(2, -1).astype(np.float32)
# From those pixels to the differences between neighbours.
_STEPS = np.hstack(
    [
        np.diff(np.eye(49, dtype=np.float32).reshape(49, 7, 7), axis=n).reshape(49, -1)
        for n in (1, 2)
    ]
)
# Grey levels of contrast below which a patch is taken for noise and not amplified. A dark
# picture's floor is lower: this share of its own deviation.
NOISE_FLOOR, FLOOR_SHARE = 4.0, 0.15
CONTRAST_GAIN = 48
LEAST_CORNERNESS = 1.0
# A level too large to rectify whole is cut into tiles of this side, with four patches in each.
TILE_PX = 44


def even_contrast(grey_image: Array) -> Array:
    """The same local mean and contrast everywhere, which takes out shade, glare and exposure."""
    smooth = cv2.GaussianBlur(grey_image, (3, 3), 0.7).astype(np.float32)
    floor = min(max(FLOOR_SHARE * cv2.meanStdDev(smooth[::5, ::5])[1].item(), 1), NOISE_FLOOR)
    # In place, since fresh memory costs as much as these sums.
    contrast = cv2.blur(smooth, WINDOW)
    detail = cv2.subtract(smooth, contrast, smooth)
    contrast = cv2.blur(np.square(detail), WINDOW, contrast)
    np.add(contrast, floor**2, out=contrast)
    cv2.sqrt(contrast, contrast)
    return cv2.divide(detail, contrast, scale=CONTRAST_GAIN, dtype=cv2.CV_8S).view(np.uint8) ^ 128


def windows(image: Array, points_xy: Array) -> Array:
    """(N, pixels), each less its mean."""
    x, y = (points_xy[:, axis, None] + WINDOW_XY[axis] for axis in (0, 1))
    cut = cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE).astype(np.float32)
    return cut - cv2.reduce(cut, 1, cv2.REDUCE_AVG)


def roughness(cut: Array) -> Array:
    """For each window, how much its neighbouring pixels differ, over how much any of them do."""
    steps = cut @ _STEPS
    return np.vecdot(steps, steps) / (np.vecdot(cut, cut) + 1)


@dataclass(frozen=True)
class Softened:
    """A level as a photo with some blur would show it."""

    evened: Array
    windows: Array
    roughness: Array


@dataclass(frozen=True, eq=False)
class Patches:
    """A part at one size, whose pixel grid is the "level" frame.

    `rgb` is all of that frame, or tiles of it one below the other.
    """

    part: Part
    target_from_level: Array
    origins_xy: Array
    rgb: Array
    points_xy: Array
    # (N, 2, 2): how firmly each patch holds in each direction. An edge holds only across itself.
    firmness: Array
    _softened: dict[float, Softened] = field(default_factory=dict)

    @classmethod
    def of(cls, part: Part, size_px: float, count: int) -> "Patches":
        target_from_level, wh = part.frame(size_px, WINDOW[0] + 3)
        cell = max(4, round(np.sqrt(wh[0] * wh[1] / count)))
        return cls._chosen(part, target_from_level, np.zeros((1, 2)), wh, cell)

    @classmethod
    def round(cls, part: Part, size_px: float, target_xy: Array) -> "Patches":
        """In a tile round each point."""
        target_from_level, wh = part.frame(size_px, TILE_PX)
        origins_xy = project(np.linalg.inv(target_from_level), target_xy).round() - TILE_PX // 2
        origins_xy = np.unique(origins_xy.clip(0, np.subtract(wh, TILE_PX)), axis=0)
        return cls._chosen(part, target_from_level, origins_xy, (TILE_PX, TILE_PX), TILE_PX // 2)

    @classmethod
    def _chosen(
        cls, part: Part, target_from_level: Array, origins_xy: Array, wh: tuple[int, int], cell: int
    ) -> "Patches":
        rgb = _stacked(part.view, target_from_level, origins_xy, wh)
        image = even_contrast(part.levels(rgb))
        dx, dy = (cv2.Sobel(image, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0))
        xx, xy, yy = (cv2.blur(product, WINDOW) for product in (dx * dx, dx * dy, dy * dy))
        cornerness = (xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, xy)
        # The contrast at a tile's rim is evened with that of the next tile.
        rim = WINDOW[0] // 2 + 3 * (len(origins_xy) > 1)
        inner = np.pad(np.ones(np.subtract(wh[::-1], 2 * rim), np.float32), rim)
        cornerness *= np.tile(inner, (len(origins_xy), 1))
        x, y = _best_in_each_cell(cornerness, cell)
        if part.ground is not None:
            opaque = _stacked(part.opacity, target_from_level, origins_xy, wh) > 250
            within = _best_in_each_cell(
                cornerness * cv2.erode(opaque.view(np.uint8), np.ones(WINDOW)), cell
            )
            # A busy ground spoils the patches on the outline, but a logo has no others.
            x, y = within if len(within[0]) > 0.6 * len(x) else (x, y)
        structure = np.stack([xx[y, x], xy[y, x], xy[y, x], yy[y, x]], axis=1).reshape(-1, 2, 2)
        points_xy = np.column_stack([x, y]).astype(np.float32)
        return cls(
            part, target_from_level, origins_xy, rgb, points_xy, structure / CONTRAST_GAIN**2
        )

    def cut(self, view: Callable[[Array, tuple[int, int]], Array]) -> Array:
        """The like of `rgb` from another picture, of which `view` gives the target's frame."""
        return _stacked(view, self.target_from_level, self.origins_xy, self._tile_wh)

    def softened(self, blur_px: float) -> Softened:
        if blur_px not in self._softened:
            levels = self.part.levels(self.rgb)
            levels = cv2.GaussianBlur(levels, (0, 0), blur_px) if blur_px else levels
            cut = windows(evened := even_contrast(levels), self.points_xy)
            self._softened[blur_px] = Softened(evened, cut, roughness(cut))
        return self._softened[blur_px]

    @cached_property
    def level_from_target(self) -> Array:
        return np.linalg.inv(self.target_from_level)

    @cached_property
    def level_xy(self) -> Array:
        tile, y = np.divmod(self.points_xy[:, 1], self._tile_wh[1])
        return self.origins_xy[tile.astype(int)] + np.column_stack([self.points_xy[:, 0], y])

    @cached_property
    def target_xy(self) -> Array:
        return project(self.target_from_level, self.level_xy)

    @cached_property
    def across(self) -> Array:
        """(N, 2, 2): keeps of a shift what the patch can tell, and so drops one along an edge."""
        strengths, axes = np.linalg.eigh(self.firmness)
        kept = np.sqrt((4 * strengths / strengths[:, 1:]).clip(0.04, 1))
        return (axes * kept[:, None]) @ axes.swapaxes(1, 2)

    @cached_property
    def neighbours(self) -> Array:
        """(N, 2): for each patch, the nearest two that share no pixels with it."""
        x, y = (np.square(own[:, None] - own) for own in self.level_xy.T.astype(np.float32))
        apart = x + y
        apart[cv2.max(x, y) < WINDOW[0] ** 2] = np.inf
        nearest = apart.argmin(axis=1)
        apart[np.arange(len(apart)), nearest] = np.inf
        return np.column_stack([nearest, apart.argmin(axis=1)])

    @cached_property
    def root_firmness(self) -> Array:
        """(N, 2, 2): whitened by it, a patch's misfit is as sure in each direction."""
        return np.linalg.cholesky(self.firmness + 1e-9 * np.eye(2)).swapaxes(1, 2)

    @property
    def _tile_wh(self) -> tuple[int, int]:
        width, height = size_wh(self.rgb)
        return width, height // len(self.origins_xy)


def _stacked(
    view: Callable[[Array, tuple[int, int]], Array],
    target_from_level: Array,
    origins_xy: Array,
    wh: tuple[int, int],
) -> Array:
    return np.concatenate([view(target_from_level @ shift(*xy), wh) for xy in origins_xy])


def _best_in_each_cell(cornerness: Array, cell: int) -> tuple[Array, Array]:
    """Spread evenly, so that a busy banner cannot outvote the rest of the picture."""
    height, width = cornerness.shape
    padded = np.pad(cornerness, ((0, -height % cell), (0, -width % cell)))
    rows, columns = padded.shape[0] // cell, padded.shape[1] // cell
    cells = padded.reshape(rows, cell, columns, cell).swapaxes(1, 2).reshape(rows * columns, -1)
    kept = np.flatnonzero(cells.max(axis=1) > LEAST_CORNERNESS)
    best = cells.argmax(axis=1)[kept]
    return kept % columns * cell + best % cell, kept // columns * cell + best // cell
