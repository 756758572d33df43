"""All the paint that hangs together with a shape, of which the shape may be only a part."""

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.shape.outline import zoomed_out
from pipeline_core.engine.shape.paint import BLACK_LEVEL, PaintView, without_strokes
from pipeline_core.geometry.plane import Array, shift
from pipeline_core.media.images import grey
from pipeline_core.media.pyramid import Pyramid

# The outline's frame is widened by this much of itself on each side, and seen at half its scale.
WIDENING = 0.75
# What wear may leave between two pieces of one marking.
GAP = np.ones((5, 5))


def joined_paint(photo: Pyramid, pose: Pose) -> tuple[Array, Array]:
    """The blob, and `photo_from_blob`."""
    view = PaintView.of(photo, pose)
    frame_wh = np.array(view.outline.wh)
    frame_from_blob = shift(*-WIDENING * frame_wh) @ zoomed_out(0.5)
    photo_from_blob = view.photo_from_frame @ frame_from_blob
    width, height = (frame_wh * (0.5 + WIDENING)).astype(int).tolist()
    light = grey(photo.view(photo_from_blob, (width, height))).astype(np.float32)
    if view.ceiling:
        light = (view.ceiling - light).clip(0)
    _, ground = without_strokes(light, 1.5 * view.outline.thickness_px + 4)
    rise = (light + BLACK_LEVEL) / (ground + BLACK_LEVEL) - 1
    is_paint = rise - np.median(rise[::3, ::3]) > 0.6 * view.contrast
    solid = cv2.morphologyEx(is_paint.astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2)))
    _, labels = cv2.connectedComponents(cv2.dilate(solid, GAP))

    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    ink = cv2.warpPerspective(view.outline.mask, frame_from_blob, (width, height), flags=flags)
    is_joined = is_paint & np.isin(labels, np.setdiff1d(labels[ink > 127], 0))
    return cv2.morphologyEx(is_joined.astype(np.float32), cv2.MORPH_CLOSE, GAP), photo_from_blob
