"""Every use of Albumentations. Each call is seeded, or workers would repeat each other."""

from functools import cache
from typing import Any

import albumentations as A  # noqa: N812
import numpy as np

from pipeline_core.geometry import Array
from pipeline_core.params import TemplateViews


def template_view(
    rng: np.random.Generator, template: Array, views: TemplateViews, is_test: bool
) -> tuple[Array, Array]:
    """A view and its exact `view_from_template`. Test views are affine and nothing else."""
    result = _apply(rng, _template_pipeline(views, is_test), template)
    applied = dict(result["applied_transforms"])
    return result["image"], applied["Affine"]["matrix"] if "Affine" in applied else np.eye(3)


def photograph(rng: np.random.Generator, scene: Array) -> Array:
    """Light, focus and noise. Nothing moves, so the scene's transform stays exact."""
    return _apply(rng, _camera_pipeline(), scene)["image"]


def _apply(rng: np.random.Generator, pipeline: A.Compose, image: Array) -> Any:
    pipeline.set_random_seed(int(rng.integers(2**31)))
    return pipeline(image=image)


@cache
def _template_pipeline(views: TemplateViews, is_test: bool) -> A.Compose:
    affine = A.Affine(
        scale=views.scale,
        translate_percent=(-views.translation, views.translation),
        rotate=(-views.rotation_degrees, views.rotation_degrees),
        shear=(-views.shear_degrees, views.shear_degrees),
        p=1.0 if is_test else views.geometric_share,
    )
    share = 0.0 if is_test else views.photometric_share
    photometric = [
        A.RandomBrightnessContrast(p=share),
        A.GaussNoise(std_range=(0.01, 0.08), p=share),
        A.Posterize(num_bits=(3, 6), p=share),
        A.Sharpen(p=share),
        A.AutoContrast(method="pil", p=share),
    ]
    return A.Compose([affine, *photometric], strict=True, save_applied_params=True)


@cache
def _camera_pipeline() -> A.Compose:
    steps = [
        A.RGBShift(15, 15, 15, p=0.7),
        A.RandomBrightnessContrast(0.15, 0.3, p=0.9),
        A.RandomGamma((70, 140), p=0.5),
        A.GaussianBlur(blur_limit=(9, 9), sigma_limit=(0.3, 1.6), p=0.8),
        A.GaussNoise(std_range=(0.005, 0.03), per_channel=False, p=0.7),
    ]
    return A.Compose(steps, strict=True)
