"""How good a reference is, and why."""

from collections.abc import Sequence

import cv2
import numpy as np

from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.symmetry import symmetries
from pipeline_core.engine.texture.parts import Part
from pipeline_core.engine.texture.patches import Patches
from pipeline_core.engine.texture.refine import FIRST, TextureRefiner
from pipeline_core.geometry.plane import extent
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target

SMALL_PX = 150
# Of the places where a patch could be, the share that has a corner to hold on to.
LEAST_TEXTURE = 0.4
FIRM_CORNER = 0.015
REPEAT_CORRELATION = 0.8
NEARLY_THE_SAME = 0.5


def weaknesses(target: Target, look_alikes: Sequence[Target]) -> list[str]:
    """None for a good reference. `look_alikes` are this target's."""
    found = []
    if (order := len(symmetries(target))) > 1:
        found.append(
            f"symmetric: it looks the same in {order} turns, and the most upright is given"
        )
    if target.kind == "shape":
        return found
    size_px, count = FIRST
    patches = Patches.of(Part(target), size_px, count)
    corners = np.linalg.eigvalsh(patches.firmness)[:, 0] > FIRM_CORNER
    if corners.sum() < LEAST_TEXTURE * count * (target.mask > 127).mean():
        found.append("little texture: include more of its surroundings, if they are in its plane")
    elif _repeats(patches):
        found.append("repeats: one part may be taken for another, so include its border")
    if extent(target.corners_xy) < SMALL_PX:
        found.append("few pixels: a closer picture would align more exactly")
    for other in look_alikes:
        laid_over = Proposal(target, Warp.between(target.corners_xy, other.corners_xy))
        fit = TextureRefiner().refine(Pyramid(other.image), laid_over)
        if fit and fit.agreement > NEARLY_THE_SAME:
            found.append(
                f"too like {other.name}: {fit.agreement:.0%} of it matches, "
                "so photos must show where they differ"
            )
    return found


def _repeats(patches: Patches) -> bool:
    """Whether the middle of the picture is found again somewhere else in it."""
    image = patches.softened(0).evened
    height, width = image.shape
    y, x = height // 3, width // 3
    matches = cv2.matchTemplate(image, image[y : 2 * y, x : 2 * x], cv2.TM_CCOEFF_NORMED)
    matches[max(0, y - 4) : y + 5, max(0, x - 4) : x + 5] = 0
    return bool(matches.max() > REPEAT_CORRELATION)
