"""Paint made-up designs on bare streets, wear them, and photograph the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline_core.learn.fitter.networks import square_xy
from pipeline_core.learn.fitter.tensors import (
    Dice,
    cut_out,
    each,
    from_evened,
    inverted,
    mapped,
    pixel_xy,
    sampled,
    stretches,
)
from pipeline_core.synthesis.markings.designs import SIDE, Design
from pipeline_core.synthesis.markings.streets import PLACES, Street

# A marking is blurred on a sheet with this margin, in the pixels of its design.
MARGIN_PX = 20
SHEET_SPAN = 1 + 2 * MARGIN_PX / SIDE


class Supply:
    """Designs and streets, on the device. The fields are those of `Design` and `Street`."""

    def __init__(
        self, designs: Sequence[Design], streets: Sequence[Street], device: torch.device
    ) -> None:
        def columns(rows: Sequence[tuple[object, ...]]) -> list[Tensor]:
            stacks = (torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True))
            return [(s.float() if s.is_floating_point() else s).to(device) for s in stacks]

        self.device = device
        self.masks, self.aspects, self.sheet_from_box, *rest = columns(designs)
        self.box_from_even, self.families, self.is_arrow = rest
        self.layers, self.frame_from_room, self.room_aspects, self.is_ahead = columns(streets)
        self.yellow = torch.tensor([1, 0.8, 0.3], device=device)


@dataclass(frozen=True)
class Scenes:
    """B frames, with PLACES markings each, of which some are absent."""

    frames: Tensor
    # (B, 1, H, W): all markings as they were laid, and where nothing hides the ground.
    laid: Tensor
    visible: Tensor
    # The rest is for each marking.
    design: Tensor
    version: Tensor
    is_present: Tensor
    # Enough of it can be seen to ask for it.
    is_clear: Tensor
    frame_from_box: Tensor
    frame_from_even: Tensor
    # (N, 2, SIDE, SIDE): as laid, and what is left.
    paint: Tensor


def painted(supply: Supply, street: Tensor, design: Tensor, version: Tensor) -> Scenes:
    """The streets with those indices, and PLACES designs for each."""
    layers, frame_from_room = _mirrored_at_random(supply, street)
    count, _, height, width = layers.shape
    ground, light, visible = layers[:, :3], layers[:, 3:4], (2 * layers[:, 4:]).clamp(max=1)
    dice, is_ahead = Dice(len(design), supply.device), supply.is_ahead[street]
    room_aspect = supply.room_aspects[street].flatten()
    is_present = room_aspect > 0
    size = _sized(supply.aspects[design, version], room_aspect, is_ahead.repeat_interleave(PLACES))
    frame_from_box = frame_from_room.flatten(0, 1) @ size
    laid = supply.masks[design, version][:, None] * each(is_present / 255)
    paint = torch.cat([laid, laid * _kept(dice, frame_from_box)], 1)

    box_xy = mapped(inverted(frame_from_box), pixel_xy(height, width, supply.device))
    strength = torch.where(dice.chance(0.2), dice.uniform(0.12, 0.5), dice.uniform(0.4, 1))
    sheets = _at_the_frames_sharpness(paint, frame_from_box)
    sheets[:, 1:] *= each(strength)
    seen = sampled(sheets, box_xy, SHEET_SPAN).view(count, PLACES, 2, height, width)
    all_laid, cover = (seen.sum(1).clamp(max=1) * visible).split(1, 1)
    dice = Dice(count, supply.device)
    colours = torch.lerp(ground, _paint_colour(dice, supply.yellow, is_ahead), cover)
    gain = _exposure(dice, _mean(ground[:, 1:2], visible))

    # What shows of each marking, judged at a few of its points.
    points_xy = mapped(frame_from_box, square_xy(SIDE // 4, 1, supply.device))
    ink, left = functional.avg_pool2d(paint, 4).split(1, 1)
    lit = light * each(gain)
    rise = (colours[:, 1:2] * lit).clamp(max=1) - (ground[:, 1:2] * lit).clamp(max=1)
    frame = torch.arange(count, device=supply.device).repeat_interleave(PLACES)
    rise, in_view = cut_out(torch.cat([rise.abs(), visible], 1), frame, points_xy).split(1, 1)
    x, y = points_xy.split(1, 1)
    in_view = in_view * ((x > 0) & (x < width) & (y > 0) & (y < height))
    area = frame_from_box[:, 2, None, :2] @ square_xy(SIDE // 4, 1, supply.device).flatten(1) + 1
    frame_from_even = from_evened(ink * in_view / area.view_as(ink) ** 3, points_xy)
    left_px = (left / area.view_as(ink) ** 3).mean((1, 2, 3)) * _area_px(frame_from_box)
    is_clear = (
        is_present
        & (_mean(in_view, ink) > 0.75)
        & (left.sum((1, 2, 3)) > 0.17 * ink.sum((1, 2, 3)))
        & (_mean(rise, left) > (0.55 / left_px.sqrt()).clamp(min=0.035))
        & (frame_from_even[:, 1, 1] > 1.4)
        & (frame_from_even[:, 0, 0] * frame_from_even[:, 1, 1] > 7)
    )

    is_dark_ink = each(dice.chance(0.14) & ~is_ahead)
    frames = _photographed(dice, torch.where(is_dark_ink, 1 - colours, colours), light, gain)
    markings = design, version, is_present, is_clear, frame_from_box, frame_from_even, paint
    return Scenes(frames, all_laid, visible, *markings)


def _area_px(frame_from_box: Tensor) -> Tensor:
    first, second, third = frame_from_box.unbind(1)
    return (torch.linalg.cross(first, second) * third).sum(1).abs()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((1, 2, 3)) / (weights.sum((1, 2, 3)) + 1e-3)


def _mirrored_at_random(supply: Supply, street: Tensor) -> tuple[Tensor, Tensor]:
    layers = supply.layers[street].permute(0, 3, 1, 2)
    is_mirrored = Dice(len(street), supply.device).chance(0.5)
    layers = torch.where(each(is_mirrored), layers.flip(3), layers).contiguous() / 255
    mirror = stretches(1 - 2.0 * is_mirrored, torch.ones_like(is_mirrored).float())
    frame_mirror = mirror.clone()
    frame_mirror[:, 0, 2] = is_mirrored * (layers.shape[3] - 1)
    return layers, frame_mirror[:, None] @ supply.frame_from_room[street] @ mirror[:, None]


def _sized(aspect: Tensor, room_aspect: Tensor, is_ahead: Tensor) -> Tensor:
    """`room_from_box`. What is painted for drivers is longer than any word is printed."""
    dice, room_aspect = Dice(len(aspect), aspect.device), room_aspect.clamp(min=0.01)
    longest = torch.maximum(dice.uniform(0.7, 1.6), room_aspect)
    for_drivers = torch.minimum(aspect * dice.log_uniform(0.5, 1.3), longest)
    ratio = torch.where(is_ahead, for_drivers, aspect) / room_aspect
    scale = dice.uniform(0.75, 1)
    return stretches(scale * ratio.clamp(max=1), scale / ratio.clamp(min=1))


def _kept(dice: Dice, frame_from_box: Tensor) -> Tensor:
    """What wear leaves: it takes patches, flecks, or the tracks of tyres."""
    width, height = frame_from_box[:, :2, :2].norm(dim=1).unbind(1)
    aspect = (width / height).clamp(0.1, 2) * torch.where(dice.chance(0.2), dice.uniform(2, 8), 1)

    def noise(across: Tensor) -> Tensor:
        """With that many features along the box's length."""
        zoom = stretches(across * aspect, across) / 64
        points_xy = (zoom[:, :2, :2] @ square_xy(SIDE, 2, dice.device).flatten(1)).mT
        grid = points_xy.reshape(-1, SIDE, SIDE, 2)
        return functional.grid_sample(dice.normal(1, 64, 64), grid, "bicubic", "reflection", False)

    field = noise(dice.log_uniform(3, 28))
    field = field + each(dice.uniform(0.15, 0.9)) * noise(dice.log_uniform(30, 110))
    field = (field - field.mean((2, 3), keepdim=True)) / field.std((2, 3), keepdim=True)
    lost = torch.where(dice.chance(0.33), dice.uniform(0.45, 0.78), dice.uniform(0.01, 0.45))
    softness = torch.where(dice.chance(0.5), 0.15, dice.uniform(0.15, 2))
    kept = (
        0.5 + (field - each(torch.special.erfinv(2 * lost - 1) * 2**0.5)) / each(softness)
    ).clamp(0, 1)
    return torch.maximum(kept, each(dice.chance(0.38)))


def _at_the_frames_sharpness(paint: Tensor, frame_from_box: Tensor) -> Tensor:
    """Blurred by a third of the frame's pixel, or a distant marking would alias."""
    linear = frame_from_box[:, :2, :2] - frame_from_box[:, :2, 2:] * frame_from_box[:, 2:, :2]
    (a, b), (c, d) = (row.unbind(1) for row in linear.unbind(1))
    sigmas = 0.33 * SIDE * torch.stack([b.hypot(d), a.hypot(c)]) / (a * d - b * c).abs()
    at = torch.arange(-MARGIN_PX, SIDE + MARGIN_PX, device=paint.device)
    kernels = (-0.5 * ((at[:, None] - at) / sigmas.clamp(0.3, 9)[..., None, None]) ** 2).softmax(-1)
    across, down = kernels[:, :, None, :, MARGIN_PX:-MARGIN_PX]
    return down @ paint @ across.mT


def _paint_colour(dice: Dice, yellow: Tensor, is_ahead: Tensor) -> Tensor:
    colour = torch.where(dice.chance(0.14)[:, None], yellow, 1) * (1 + 0.03 * dice.normal(3))
    any_colour = (0.85 + 0.3 * dice.normal(3)).clamp(0.1, 1)
    colour = torch.where((dice.chance(0.1) & ~is_ahead)[:, None], any_colour, colour)
    return each(colour * (dice.uniform(0.8, 1.1) + 0.4 * dice.uniform() ** 3)[:, None])


def _exposure(dice: Dice, ground_level: Tensor) -> Tensor:
    """A camera that exposes for dark trees or a bonnet burns the road nearly as white as paint."""
    usual = torch.where(dice.chance(0.2), dice.log_uniform(0.3, 1), dice.log_uniform(0.7, 1.5))
    burnt = dice.uniform(0.45, 0.88) / ground_level.clamp(min=0.2)
    return torch.where(dice.chance(0.22), burnt, usual)


def _photographed(dice: Dice, colours: Tensor, light: Tensor, gain: Tensor) -> Tensor:
    """Blue shade, a colour cast, a low sun's veil, a lens that blooms, sharpening and noise."""

    def smooth(field: Tensor) -> Tensor:
        return functional.interpolate(field, colours.shape[2:], mode="bilinear")

    def blurred(pictures: Tensor) -> Tensor:
        return functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)

    blueness = 1 - torch.arange(3, device=dice.device) * dice.uniform(0, 0.12)[:, None]
    cast = each(dice.uniform(0, 0.22)) * dice.normal(3, 1, 1)
    exposure = each(gain) * (cast + 0.13 * dice.normal(1, 3, 4)).exp()
    frames = colours * (1 - (1 - light) * each(blueness)) * smooth(exposure)
    veil = (0.25 * dice.normal(1, 3, 4) + 0.05).clamp(min=0) * each(dice.chance(0.15))
    frames = frames + smooth(veil + each(dice.uniform(-0.05, 0.05)))
    frames = torch.lerp(frames, blurred(frames), each(dice.uniform(-0.6, 1).clamp(min=0)))
    frames = frames.clamp(0, 1)
    soft = blurred(frames)
    # Cameras keep less detail in colour than in brightness.
    detail = (frames - soft).mean(1, keepdim=True) * each(dice.uniform(0.2, 1.7))
    grey = soft.mean(1, keepdim=True)
    frames = torch.lerp(grey, soft, each(dice.uniform(-0.1, 1.5).clamp(min=0))) + detail
    frames = frames.clamp(0, 1) ** each(dice.log_uniform(0.7, 1.5))
    noise = torch.randn_like(grey) * each(0.03 * dice.uniform() ** 3 + 0.002)
    return (frames + noise).clamp(0, 1)
