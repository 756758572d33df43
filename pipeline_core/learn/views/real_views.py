"""Training views cut from real pictures, the easy ones first."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from pipeline_core.geometry.plane import UNIT_CORNERS, Array, extent, from_affine, project, shift
from pipeline_core.learn.common.devices import on_device
from pipeline_core.learn.views.layout import SHAPE_SIZES, Layout
from pipeline_core.learn.views.lighting import relight
from pipeline_core.learn.views.painting import UNCLEAR, Batch
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.harvests import Harvested
from pipeline_core.synthesis.poses import log_uniform
from pipeline_core.targets.target import STRIDE, Target

# All frames are in use from this share of the training on.
ALL_FROM = 0.5
PHOTO_SIZES = (0.15, 0.9)
# A value of `Batch.owner`. Beside its labelled target a real picture may show any other.
UNLABELLED = UNCLEAR - 1


class RealViews:
    def __init__(
        self,
        frames: Sequence[Harvested],
        targets: Sequence[Target],
        share: float,
        wh: tuple[int, int],
        device: torch.device,
    ) -> None:
        """`share` is of a batch's views."""
        self.share = share
        self.frames = sorted(frames, key=lambda frame: frame.difficulty)
        self.targets, self.wh, self.device = targets, wh, device
        self.index_of = {target.name: index for index, target in enumerate(targets)}
        y, x = (np.mgrid[: wh[1] // STRIDE, : wh[0] // STRIDE] + 0.5) * STRIDE - 0.5
        self.cell_xy = np.stack([x, y], axis=2)

    def draw(
        self, rng: np.random.Generator, count: int, progress: float, first_row: int
    ) -> tuple[Batch, Layout]:
        """The layout's rows are numbered from `first_row`."""
        known = int(np.ceil(len(self.frames) * min(1, 0.2 + 0.8 * progress / ALL_FROM)))
        views = (self._view(rng, self.frames[i]) for i in rng.integers(known, size=count))
        images, is_seen, unit_xy, size_px, target, poses = map(np.array, zip(*views, strict=True))
        owner, never = first_row + 4 * np.arange(count), np.zeros(count, bool)
        batch = Batch(
            relight(rng, on_device(images.transpose(0, 3, 1, 2), self.device) / 255),
            on_device(
                np.where(is_seen, owner[:, None, None], UNLABELLED), self.device, torch.int64
            ),
            on_device(unit_xy, self.device),
        )
        is_shape = np.array([self.targets[index].kind == "shape" for index in target])
        columns = target, is_shape, never, never, ~never, size_px, poses, owner
        return batch, Layout(*(column.repeat(4, axis=0) for column in columns))

    def _view(
        self, rng: np.random.Generator, frame: Harvested
    ) -> tuple[Array, Array, Array, float, int, Array]:
        assert frame.row.image_from_target is not None
        index = self.index_of[str(frame.row.target)]
        target, picture = self.targets[index], Pyramid(frame.row.image)
        image_from_unit = frame.row.image_from_target @ target.target_from_unit
        corners_xy = project(image_from_unit, UNIT_CORNERS)
        low, high = SHAPE_SIZES if target.kind == "shape" else PHOTO_SIZES
        size_px = self.wh[1] * float(log_uniform(rng, low, high, 1)[0])
        turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-180, 180), extent(corners_xy) / size_px)
        centre_xy = np.multiply(self.wh, rng.uniform(0.3, 0.7, 2))
        image_from_view = shift(*corners_xy.mean(axis=0)) @ from_affine(turn) @ shift(*-centre_xy)
        view_from_unit = np.linalg.inv(image_from_view) @ image_from_unit

        cells = self.cell_xy.reshape(-1, 2)
        unit_xy, image_xy = (
            project(np.linalg.inv(view_from_unit), cells),
            project(image_from_view, cells),
        )
        seen = ((np.abs(unit_xy - 0.5) < 0.5) & (image_xy >= 0) & (image_xy < picture.wh)).all(
            axis=1
        )
        if target.kind == "shape":
            x, y = (unit_xy.clip(0, 0.999) * 8).astype(int).T
            seen &= cv2.resize(target.mask, (8, 8), interpolation=cv2.INTER_AREA)[y, x] > 20
        return (
            picture.view(image_from_view, self.wh, cv2.BORDER_CONSTANT),
            np.reshape(seen, self.cell_xy.shape[:2]).astype(bool),
            unit_xy.clip(0, 1).reshape(self.cell_xy.shape),
            size_px,
            index,
            view_from_unit,
        )
