"""Where a level's patches lie in the photo, when that is rectified by the present pose."""

from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from pipeline_core.engine.proposal import Pose
from pipeline_core.engine.texture.patches import WINDOW, Patches, even_contrast, roughness, windows
from pipeline_core.geometry.plane import Array
from pipeline_core.media.pyramid import Pyramid

LEAST_CORRELATION = 0.55
LEAST_POINTS = 6
# The reference is blurred by the first of these at which it is about as rough as the photo.
BLURS_PX, AS_ROUGH = (0.0, 1.0, 1.8, 3.0), 0.85
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)
# Lucas-Kanade then spares a last pass over each patch.
SKIP_ERRORS = cv2.OPTFLOW_LK_GET_MIN_EIGENVALS


@dataclass(frozen=True, eq=False)
class Tracks:
    patches: Patches
    pose: Pose
    in_frame: Array
    # In the level's frame.
    moved_xy: Array
    correlation: Array
    # The photo's evened contrast at each patch over the reference's. Little shows a plain cover.
    contrast: Array
    blur_px: float
    # The photo, cut as `patches.rgb` is.
    rgb: Array
    evened: Array

    @cached_property
    def matched(self) -> Array:
        return self.in_frame & (self.correlation > LEAST_CORRELATION)


def track(photo: Pyramid, pose: Pose, patches: Patches, reach: int) -> Tracks | None:
    """`reach` is how many halvings Lucas-Kanade starts above the level."""
    photo_xy, points_xy = pose.warp.to_photo(patches.target_xy), patches.points_xy
    in_frame = np.asarray(((photo_xy >= 0) & (photo_xy < photo.wh)).all(axis=1))
    if in_frame.sum() < LEAST_POINTS:
        return None
    rgb = patches.cut(partial(photo.view_through, pose.warp))
    evened = even_contrast(patches.part.levels(rgb))
    rough = roughness(windows(evened, points_xy))[in_frame]
    for blur_px in BLURS_PX:
        own = patches.softened(blur_px)
        if np.count_nonzero(rough > AS_ROUGH * own.roughness[in_frame]) >= len(rough) / 2:
            break
    moved_xy, found, _ = cv2.calcOpticalFlowPyrLK(
        own.evened, evened, points_xy, None, None, None, WINDOW, reach, STOP, SKIP_ERRORS
    )
    a, b = own.windows, windows(evened, moved_xy)
    ab, aa, bb = (np.vecdot(*pair) for pair in ((a, b), (a, a), (b, b)))
    correlation, contrast = found[:, 0] * ab / np.sqrt(aa * bb + 1), np.sqrt(bb / (aa + 1))
    level_xy = patches.level_xy + (moved_xy - points_xy)
    return Tracks(patches, pose, in_frame, level_xy, correlation, contrast, blur_px, rgb, evened)
