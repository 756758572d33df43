"""Every use of Albumentations. Each call is seeded, or workers would repeat each other."""

import sys
import threading
from functools import cache
from typing import Any

import numpy as np

from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import size_wh
from pipeline_core.store.params import TemplateViews
from pipeline_core.synthesis.roads import stray_paint, wear

# It loads torch if it can, which takes seconds, for two transforms that are not used here.
sys.modules.setdefault("albumentations.pytorch", None)  # type: ignore[arg-type]
import albumentations as A  # noqa: E402, N812

# Threads share the pipelines, and a pipeline holds its seed.
_SEEDED = threading.Lock()


def template_view(
    rng: np.random.Generator, template: Array, views: TemplateViews, is_test: bool
) -> tuple[Array, Array]:
    """A view and its exact `view_from_template`. Test views are affine and nothing else."""
    parts = (rng.random(4) < views.part_share) & (rng.random() < views.geometric_share) | is_test
    moved = _apply(rng, _affine_pipeline(views, *parts.tolist()), template)
    view, view_from_template = moved["image"], dict(moved["applied_transforms"])["Affine"]["matrix"]
    if is_test:
        return view, view_from_template
    if rng.random() < views.worn_share:
        strays = stray_paint(rng, size_wh(view)) * (rng.random() < 0.3)
        view = np.maximum(wear(rng, view, len(view) / 2), strays)
    return _apply(rng, _look_pipeline(views), view)["image"], view_from_template


def photograph(rng: np.random.Generator, scene: Array) -> tuple[Array, float]:
    """Light, focus and noise, with the blur's deviation. Nothing moves, so labels stay exact."""
    taken = _apply(rng, _camera_pipeline(), scene)
    kernel = np.ravel(
        dict(taken["applied_transforms"]).get("GaussianBlur", {"kernel": 1})["kernel"]
    )
    offsets = np.arange(len(kernel)) - len(kernel) // 2
    return taken["image"], float(np.sqrt(kernel @ offsets**2))


def _apply(rng: np.random.Generator, pipeline: A.Compose, image: Array) -> Any:
    with _SEEDED:
        pipeline.set_random_seed(int(rng.integers(2**31)))
        return pipeline(image=image)


@cache
def _affine_pipeline(
    views: TemplateViews, scale: bool, translate: bool, rotate: bool, shear: bool
) -> A.Compose:
    def either_way(most: float) -> tuple[float, float]:
        return -most, most

    affine = A.Affine(
        scale=views.scale if scale else 1.0,
        translate_percent=either_way(views.translation * translate),
        rotate=either_way(views.rotation_degrees * rotate),
        shear=either_way(views.shear_degrees * shear),
        p=1.0,
    )
    return A.Compose([affine], strict=True, save_applied_params=True)


@cache
def _look_pipeline(views: TemplateViews) -> A.Compose:
    share = views.photometric_share
    steps = [
        # With its defaults, as published, it moves pixels too little to spoil the transform.
        A.ElasticTransform(approximate=True, p=views.elastic_share),
        A.RandomBrightnessContrast(p=share),
        A.GaussNoise(std_range=(0.01, 0.08), p=share),
        A.Posterize(num_bits=(3, 6), p=share),
        A.Solarize(p=views.solarize_share),
        A.Sharpen(p=share),
        A.AutoContrast(method="pil", p=share),
    ]
    return A.Compose(steps, strict=True)


@cache
def _camera_pipeline() -> A.Compose:
    steps = [
        A.RGBShift(15, 15, 15, p=0.7),
        A.RandomBrightnessContrast(0.15, 0.3, p=0.9),
        A.RandomGamma((70, 140), p=0.5),
        A.GaussianBlur(blur_limit=(9, 9), sigma_limit=(0.3, 1.6), p=0.8),
        A.GaussNoise(std_range=(0.005, 0.03), per_channel=False, p=0.7),
    ]
    return A.Compose(steps, strict=True, save_applied_params=True)
