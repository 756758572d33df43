"""GeoTemplateKPNet's test: align each template to its affine views. Every pair counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pipeline_core.evaluate.cores import on_each_core
from pipeline_core.geometry.plane import Array, fit_affine, project
from pipeline_core.store.shards import Row
from pipeline_core.targets.template import Template

# From a template-sized image and its shape's index to (K, 2) keypoints.
KeypointFinder = Callable[[Array, int], Array]
# From a shape's index and a view to `view_from_template`, if one is found.
TemplateAligner = Callable[[int, Array], Array | None]
Scores = dict[str, float]

# Keypoints this close to one line fix no affine map.
LEAST_SPREAD_PX = 1.0


class Pair(NamedTuple):
    shape: int
    row: Row
    scores: Scores


@dataclass(frozen=True)
class PairScores:
    pairs: list[Pair]

    @property
    def overall(self) -> Scores:
        keys = self.pairs[0].scores
        return {key: float(np.mean([pair.scores[key] for pair in self.pairs])) for key in keys}

    @property
    def per_shape(self) -> dict[str, Scores]:
        by_shape = defaultdict(list)
        for pair in self.pairs:
            by_shape[str(pair.row.target)].append(pair)
        return {name: PairScores(pairs).overall for name, pairs in by_shape.items()}

    def worst(self, count: int) -> list[Pair]:
        return sorted(self.pairs, key=lambda pair: -pair.scores["are"])[:count]


def reconstruction_error(
    template: Template, view: Array, view_from_template: Array | None
) -> float:
    """The paper's ARE (Eq. 13), except that a missing or collapsed transform counts as 1."""
    if view_from_template is None or np.linalg.det(view_from_template) < 0.01:
        return 1.0
    warped = template.warped(view_from_template)
    inside = warped > 127
    if not inside.any():
        return 1.0
    return float(np.mean((cv2.absdiff(warped, view)[inside] / 255) ** 2))


def score_keypoints(
    find: KeypointFinder,
    templates: Sequence[Template],
    rows: Iterable[Row],
    cores: int | None = None,
) -> PairScores:
    on_templates = [find(template.image, shape) for shape, template in enumerate(templates)]

    def score(shape: int, view: Array, true_from_template: Array) -> Scores:
        template, template_xy, view_xy = templates[shape], on_templates[shape], find(view, shape)
        inside = _on_ink(template.warped(true_from_template), view_xy)
        spans_plane = _spans_plane(template_xy) and _spans_plane(view_xy)
        estimate = fit_affine(template_xy, view_xy) if spans_plane else None
        offsets = view_xy - project(true_from_template, template_xy)
        return {
            "inside_mask_rate": 100 * float(inside.mean()),
            "success_rate": 100.0 * bool(inside.all() and spans_plane),
            "are": reconstruction_error(template, view, estimate),
            "error_px": float(np.linalg.norm(offsets, axis=1).mean()),
        }

    return _score_pairs(score, templates, rows, cores)


def score_template_aligner(
    align: TemplateAligner, templates: Sequence[Template], rows: Iterable[Row]
) -> PairScores:
    def score(shape: int, view: Array, _: Array) -> Scores:
        estimate = align(shape, view)
        return {
            "success_rate": 100.0 * (estimate is not None),
            "are": reconstruction_error(templates[shape], view, estimate),
        }

    return _score_pairs(score, templates, rows)


def _score_pairs(
    score: Callable[[int, Array, Array], Scores],
    templates: Sequence[Template],
    rows: Iterable[Row],
    cores: int | None = None,
) -> PairScores:
    index_of = {template.name: index for index, template in enumerate(templates)}

    def pair(row: Row) -> Pair:
        shape = index_of[str(row.target)]
        view_from_template = templates[shape].image_from_template(row.image_from_target)
        return Pair(shape, row, score(shape, row.image, view_from_template))

    return PairScores(on_each_core(pair, rows, cores))


def _on_ink(mask: Array, points_xy: Array) -> Array:
    x, y = points_xy.round().astype(int).clip(0, len(mask) - 1).T
    return mask[y, x] > 127


def _spans_plane(points_xy: Array) -> bool:
    return bool(np.linalg.eigvalsh(np.cov(points_xy.T, bias=True))[0] > LEAST_SPREAD_PX**2)
