"""Which photo targets could be taken for each other."""

from collections.abc import Sequence

import numpy as np

from pipeline_core.engine.proposal import Guess
from pipeline_core.engine.texture.patches import even_contrast
from pipeline_core.engine.texture.refine import TextureRefiner
from pipeline_core.geometry.plane import resizing
from pipeline_core.media.images import grey, resize
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.target import Target, of_kind

THUMBNAIL_WH = (32, 32)
# Only the nearest few by their thumbnails are compared in earnest.
CANDIDATES = 4
LEAST_CORRELATION = 0.15
LEAST_AGREEMENT = 0.25


def look_alikes(
    targets: Sequence[Target], among: Sequence[Target] | None = None
) -> dict[str, dict[str, float]]:
    """For each target that has any, the others in whose picture that share of its patches match."""
    others = of_kind(targets if among is None else among, "photo")
    refiner, found = TextureRefiner(), {}
    thumbnails = {target: _thumbnail(target) for target in {*of_kind(targets, "photo"), *others}}
    for target in of_kind(targets, "photo"):
        correlations = {
            o: thumbnails[target] @ thumbnails[o] for o in others if o.name != target.name
        }
        shares = {}
        for other in sorted(correlations, key=lambda o: -correlations[o])[:CANDIDATES]:
            if correlations[other] > LEAST_CORRELATION:
                guess = Guess(target, resizing(target.wh, other.wh), 0)
                fit = refiner.refine(Pyramid(other.image), guess)
                if fit and fit.agreement > LEAST_AGREEMENT:
                    shares[other.name] = fit.agreement
        if shares:
            found[target.name] = shares
    return found


def _thumbnail(target: Target) -> np.ndarray:
    levels = even_contrast(resize(grey(target.image), THUMBNAIL_WH)).ravel().astype(float)
    return (levels - levels.mean()) / (levels.std() * np.sqrt(levels.size) + 1e-6)
