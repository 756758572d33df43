"""What the fitter is asked in training: a drawing and a rough pose, as a search would offer."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.engine.shape.crops import CELL_PX, SILHOUETTE_SPAN
from pipeline_core.learn.fitter.networks import Spots, square_xy
from pipeline_core.learn.fitter.painting import Scenes, Supply
from pipeline_core.learn.fitter.tensors import (
    Dice,
    affine,
    cut_out,
    from_evened,
    inverted,
    mapped,
    sampled,
    turns,
)
from pipeline_core.synthesis.markings.designs import DRAWING, SIBLING
from pipeline_core.synthesis.markings.streets import PLACES

SILHOUETTE_PX = 24
# Another design that correlates better than this may be the same marking.
MOST_ALIKE = 0.94


class Trials(NamedTuple):
    frame: Tensor
    design: Tensor
    # Where the drawing belongs, or would if this were that marking.
    frame_from_box: Tensor
    # The marking that is there, if any.
    marking: Tensor
    is_same: Tensor


def trials(supply: Supply, scenes: Scenes, spots: Spots, is_bare: Tensor) -> Trials:
    """For each frame: six of markings with their own drawing, and four that should be refused.
    `is_bare` marks the spotter's cells that are far from any marking."""
    count = len(scenes.frames)
    rivals = _Rivals(supply, 24 * count)
    parts = (
        _own(supply, scenes, 6 * count),
        _look_alikes(supply, scenes, rivals, 2 * count),
        _false_spots(spots, is_bare, rivals, 2 * count),
    )
    return Trials(*map(torch.cat, zip(*parts, strict=True)))


def roughly(count: int, device: torch.device) -> Tensor:
    """Errors of a first guess, in the box's frame. Perspective is the least known."""
    dice = Dice(count, device)
    terms = dice.normal(3, 3) * dice.uniform(0.01, 0.17)[:, None, None]
    terms[:, :2, 2] *= 0.6
    terms[:, 2, 1] *= 1.7
    terms[:, 2, 2] = 0
    return torch.eye(3, device=device) + terms.clamp(-0.5, 0.5)


def painted_from_drawing(supply: Supply, design: Tensor, version: Tensor) -> Tensor:
    """Between their boxes. Another painter's version lies where its ink is spread alike."""
    return supply.box_from_even[design, version] @ inverted(supply.box_from_even[design, DRAWING])


def _own(supply: Supply, scenes: Scenes, count: int) -> Trials:
    marking = torch.multinomial(scenes.is_clear + 1e-9, count, True)
    design, version = scenes.design[marking], scenes.version[marking]
    sheets = supply.sheet_from_box
    in_place = inverted(sheets[design, version]) @ sheets[design, DRAWING]
    by_moments = painted_from_drawing(supply, design, version)
    stays = (version == SIBLING) & Dice(count, supply.device).chance(0.5)
    pose = scenes.frame_from_box[marking] @ torch.where(stays[:, None, None], in_place, by_moments)
    return Trials(marking // PLACES, design, pose, marking, version != SIBLING)


class _Rivals:
    """Random drawings at random turns, from which a silhouette picks its best as a search does."""

    def __init__(self, supply: Supply, count: int) -> None:
        self.dice = dice = Dice(count, supply.device)
        self.design = dice.index(len(supply.masks))
        upright = 0.2 * dice.normal() + torch.pi * dice.chance(0.25)
        self.angle = torch.where(dice.chance(0.5), upright, dice.uniform(-torch.pi, torch.pi))
        self.box_from_even = supply.box_from_even[self.design, DRAWING] @ turns(self.angle)
        masks = supply.masks[self.design, DRAWING][:, None] / 255
        self.silhouettes = _described(sampled(masks, _even_xy(self.box_from_even), 1))
        self.is_arrow = supply.is_arrow[self.design]

    def best(self, likeness: Tensor) -> tuple[Tensor, Tensor]:
        """Designs and `even_from_box`. Many users have nothing but arrows to choose from."""
        only_arrows = Dice(len(likeness), likeness.device).chance(0.5)[:, None]
        luck = 0.12 * torch.rand_like(likeness)
        pick = (likeness + luck + (only_arrows & self.is_arrow)).argmax(1)
        return self.design[pick], inverted(self.box_from_even[pick])


def _look_alikes(supply: Supply, scenes: Scenes, rivals: _Rivals, count: int) -> Trials:
    marking = torch.multinomial(scenes.is_clear + 1e-9, count, True)
    which = scenes.design[marking], scenes.version[marking]
    box_from_even = supply.box_from_even[which]
    silhouettes = _described(sampled(scenes.paint[marking, :1], _even_xy(box_from_even), 1))
    likeness = silhouettes @ rivals.silhouettes.T
    is_kin = supply.families[which][:, None] == supply.families[rivals.design, DRAWING]
    may_be_right = (is_kin & (rivals.angle.abs() < 1)) | (likeness > MOST_ALIKE)
    design, even_from_box = rivals.best(likeness - 9 * may_be_right)
    # A search also stops at a part of a marking, such as one letter of a word.
    dice = Dice(count, supply.device)
    less, zero = dice.uniform(0.3, 0.6) * dice.chance(0.2), torch.zeros_like(likeness[:, 0])
    x, y = (1.8 * less * dice.uniform(-1, 1) for _ in range(2))
    part = affine(1 - less, zero, x, zero, 1 - less * dice.uniform(), y)
    pose = scenes.frame_from_box[marking] @ box_from_even @ part @ even_from_box
    return Trials(marking // PLACES, design, pose, marking, torch.zeros_like(marking).bool())


def _false_spots(spots: Spots, is_bare: Tensor, rivals: _Rivals, count: int) -> Trials:
    cells = spots.cells.detach()
    rows, columns = cells.shape[2:]
    odds = (cells[:, 0].sigmoid() + 2e-4) * is_bare + 1e-12
    pick = torch.multinomial(odds.flatten(), count, True)
    frame, row, column = pick // (rows * columns), pick // columns % rows, pick % columns
    wide, tall = cells[frame, 3:5, row, column].exp().clamp(2.5, 45).unbind(1)
    x, y, zero = CELL_PX * (column + 0.5), CELL_PX * (row + 0.5), torch.zeros_like(wide)
    paint = spots.paint.detach().sigmoid()
    points_xy = _even_xy(affine(wide, zero, x, zero, tall, y))
    frame_from_even = from_evened(cut_out(paint, frame, points_xy) ** 2, points_xy)
    silhouettes = _described(cut_out(paint, frame, _even_xy(frame_from_even)))
    design, even_from_box = rivals.best(silhouettes @ rivals.silhouettes.T)
    return Trials(frame, design, frame_from_even @ even_from_box, frame * PLACES, zero.bool())


def _even_xy(from_even: Tensor) -> Tensor:
    return mapped(from_even, square_xy(2 * SILHOUETTE_PX, SILHOUETTE_SPAN, from_even.device))


def _described(pictures: Tensor) -> Tensor:
    levels = functional.avg_pool2d(pictures, 2).flatten(1)
    return functional.normalize(levels - levels.mean(1, keepdim=True))
