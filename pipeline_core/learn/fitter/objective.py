"""The losses of the spotter and the fitter, on the same freshly painted scenes."""

import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.engine.shape.crops import BOX_PX, CELL_PX, CROP_PX, LOG_ERROR_OFFSET
from pipeline_core.learn.fitter.networks import (
    CELLS,
    Fitter,
    Fitting,
    ShapeNetworks,
    Spots,
    near_ink,
    square_xy,
)
from pipeline_core.learn.fitter.painting import Scenes, Supply, painted
from pipeline_core.learn.fitter.tensors import (
    Dice,
    cut_out,
    each,
    inverted,
    mapped,
    pixel_xy,
    sampled,
)
from pipeline_core.learn.fitter.trials import Trials, roughly, trials
from pipeline_core.synthesis.markings.designs import DRAWING
from pipeline_core.synthesis.markings.streets import PLACES

Terms = dict[str, Tensor]
# A marking's deviation along its length, in pixels. A longer one is left to a coarser view.
LONG_PX, TOO_LONG_PX = 50, 70
# A pose this far off, as a share of the box, can be called neither right nor wrong.
ASTRAY = 0.3


def random_scenes(supply: Supply, count: int) -> Scenes:
    dice = Dice(count * PLACES, supply.device)
    pick = dice.uniform()
    version = (pick > 0.47).long() + (pick > 0.8)
    street = Dice(count, supply.device).index(len(supply.layers))
    return painted(supply, street, dice.index(len(supply.masks)), version)


def losses_and_scores(
    networks: ShapeNetworks, supply: Supply, count: int, rests: int
) -> tuple[Terms, Terms]:
    """The fitter starts from a rough pose, and then again from where `rests` more steps take it.
    In use it takes several, and so comes to rest on whatever looks most like the drawing."""
    scenes = random_scenes(supply, count)
    spots = networks.spotter(scenes.frames.contiguous(memory_format=torch.channels_last))
    losses, is_bare = _spotter_losses(spots, scenes)
    asked = trials(supply, scenes, spots, is_bare)
    lesson = _Lesson(networks.fitter, supply, scenes, asked)
    error = roughly(len(asked.frame), supply.device)
    fitting = lesson.look(error)
    first, _ = lesson.losses(error, fitting)
    error = _moved(error, fitting)
    for _ in range(rests):
        with torch.no_grad():
            error = _moved(error, lesson.look(error))
    last, scores = lesson.losses(error, lesson.look(error))
    return losses | {name: first[name] + last[name] for name in last}, scores


def _moved(error: Tensor, fitting: Fitting) -> Tensor:
    error = error @ fitting.correction.detach()
    return (error / error[:, 2:, 2:].clamp(min=0.3)).nan_to_num().clamp(-3, 3)


def _spotter_losses(spots: Spots, scenes: Scenes) -> tuple[Terms, Tensor]:
    count, _, rows, columns = spots.cells.shape
    cell_xy = CELL_PX * pixel_xy(rows, columns, spots.cells.device) + (CELL_PX - 1) / 2
    root, centre_xy = scenes.frame_from_even[:, :2, :2], scenes.frame_from_even[:, :2, 2]
    deviation_xy = root.norm(dim=2)
    offset_xy = centre_xy[..., None, None] - cell_xy

    def by_frame(maps: Tensor) -> Tensor:
        return maps.view(count, PLACES, *maps.shape[1:])

    # Never narrower than a cell, so that the smallest marking has a peak.
    peak = (-0.5 * (offset_xy / each((0.3 * deviation_xy).clamp(min=4))).square().sum(1)).exp()
    peak = peak / peak.amax((1, 2), keepdim=True).clamp(min=0.05)
    fits = ((TOO_LONG_PX - deviation_xy.norm(dim=1)) / (TOO_LONG_PX - LONG_PX)).clamp(0, 1)
    peak = peak * (fits * scenes.is_clear)[:, None, None]
    reach = (offset_xy / each(2.3 * deviation_xy + CELL_PX)).square().sum(1) < 1
    is_near = by_frame(reach & scenes.is_present[:, None, None])
    is_unclear = by_frame(reach & (scenes.is_present & ~scenes.is_clear)[:, None, None]).any(1)
    heat, logits = by_frame(peak).amax(1), spots.cells[:, 0]
    surprise = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    markings = scenes.is_clear.sum() + 1

    slant = root[:, 0, 1] / deviation_xy[:, 0]
    ellipse = torch.cat([deviation_xy.log(), slant[:, None]], 1)
    said = spots.cells[:, None]
    off_centre = (said[:, :, 1:3] * CELL_PX - by_frame(offset_xy)) / by_frame(
        each(deviation_xy + 2)
    )
    miss = off_centre.abs().sum(2) + (said[:, :, 3:] - by_frame(each(ellipse))).abs().sum(2)
    weights = by_frame(peak / (peak.sum((1, 2), keepdim=True) + 0.1))

    # Each marking counts about the same, whatever its size.
    rarity = 30 / (root[:, 0, 0] * root[:, 1, 1]).clamp(15, 300) * scenes.is_clear
    emphasis = (0.15 + (is_near * by_frame(rarity[:, None, None])).amax(1)) * ~is_unclear
    paint = functional.binary_cross_entropy_with_logits(spots.paint, scenes.laid, reduction="none")
    losses = {
        "centres": 0.5 * (surprise * ~is_unclear).sum() / markings,
        "ellipses": 2 * (miss * weights).sum() / markings,
        "silhouettes": (functional.avg_pool2d(paint, CELL_PX)[:, 0] * emphasis).sum() / markings,
    }
    return losses, ~is_near.any(1)


class _Lesson:
    """An `error` takes a guess's box to the true one's."""

    def __init__(self, fitter: Fitter, supply: Supply, scenes: Scenes, asked: Trials) -> None:
        self._fitter, self._scenes, self._asked = fitter, scenes, asked
        boxes = functional.avg_pool2d(supply.masks[asked.design, DRAWING][:, None] / 255, 2)
        self._drawings = functional.pad(boxes, [(CROP_PX - BOX_PX) // 2] * 4)
        self._crop_xy = square_xy(CROP_PX, CROP_PX / BOX_PX, supply.device)
        self._cell_xy = square_xy(CELLS, CROP_PX / BOX_PX, supply.device)
        on_ink = near_ink(self._drawings)
        self._on_ink = on_ink / on_ink.sum((1, 2, 3), keepdim=True).clamp(min=1)
        # Only the trials of a marking's own drawing, which come first, have paint to find.
        self._own = slice(6 * len(scenes.frames))

    def look(self, error: Tensor) -> Fitting:
        points_xy = mapped(self._asked.frame_from_box @ error, self._crop_xy)
        crops = cut_out(self._scenes.frames, self._asked.frame, points_xy.nan_to_num())
        return self._fitter(crops, self._drawings)

    def losses(self, error: Tensor, fitting: Fitting) -> tuple[Terms, Terms]:
        true_xy = mapped(inverted(error), self._cell_xy).nan_to_num().clamp(-2, 2)
        is_astray = self._distance(true_xy, self._cell_xy) > ASTRAY
        is_same = self._asked.is_same
        share = (is_same & ~is_astray) / ((is_same & ~is_astray).sum() + 1)
        miss = (fitting.flow + self._cell_xy - true_xy).abs()
        flow = miss / fitting.log_spread.exp() + fitting.log_spread + 4 * miss
        left_over = self._distance(mapped(fitting.correction, self._cell_xy), true_xy)
        log_left_over = (left_over + 0.002).log()

        same, exact, log_error = fitting.verdict.unbind(1)
        is_exact = self._scenes.version[self._asked.marking] == DRAWING
        surprise = functional.binary_cross_entropy_with_logits
        losses = {
            "flow": 0.8 * (flow * self._on_ink).sum((1, 2, 3)) @ share,
            "pose": 1.2 * (left_over + 0.005).log() @ share,
            "paint": 10 * self._paint_loss(error, fitting) @ share[self._own],
            "same": 6 * surprise(same, is_same.float(), (~(is_same & is_astray)).float()),
            "exact": surprise(exact, is_exact.float(), reduction="none") @ share,
            "error": 0.5 * (log_error - LOG_ERROR_OFFSET - log_left_over.detach()).abs() @ share,
        }
        scores = {
            "accepted": ((same > 0) & is_same).sum() / is_same.sum(),
            "wrongly_accepted": ((same > 0) & ~is_same).sum() / (~is_same).sum(),
            "error": (log_left_over @ (share * is_exact) / (share * is_exact).sum()).exp(),
        }
        return losses, scores

    def _distance(self, first_xy: Tensor, second_xy: Tensor) -> Tensor:
        squares = (first_xy - second_xy).clamp(-2, 2).square().sum(1, keepdim=True)
        return ((squares + 1e-8).sqrt() * self._on_ink).sum((1, 2, 3))

    def _paint_loss(self, error: Tensor, fitting: Fitting) -> Tensor:
        scenes, own = self._scenes, self._own
        marking, pose = self._asked.marking[own], self._asked.frame_from_box[own] @ error[own]
        box_xy = mapped(inverted(scenes.frame_from_box[marking]) @ pose, self._crop_xy)
        paint = sampled(functional.avg_pool2d(scenes.paint[marking], 2, 1), box_xy.nan_to_num(), 1)
        # What a car hides is not worn away.
        frame_xy = mapped(pose, self._crop_xy).nan_to_num()
        visible = cut_out(
            functional.pad(scenes.visible, [1] * 4), self._asked.frame[own], frame_xy + 1
        )
        truth = (paint * visible).clamp(0, 1)
        surprise = functional.binary_cross_entropy_with_logits
        return surprise(fitting.paint[own], truth, reduction="none").mean((1, 2, 3))
