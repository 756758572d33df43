"""Planemark and its peers, in the forms that the scorers take."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from pipeline_core.engine.alignment import Alignment
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.locate.features import (
    TOLERANCE_PX,
    FeatureKind,
    Features,
    features_in,
    fit_pose,
)
from pipeline_core.engine.proposal import Pose
from pipeline_core.errors import FormatError
from pipeline_core.evaluate.examples import Example, labelled_examples
from pipeline_core.evaluate.keypoints import TemplateAligner
from pipeline_core.evaluate.locator import passes_alone
from pipeline_core.evaluate.metrics import Answer, Method, run_methods
from pipeline_core.geometry.plane import Array, from_affine, project, resizing, shift, stretch
from pipeline_core.media.images import grey, resize, shrink_to, size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.targets.labelled import LabelledSet
from pipeline_core.targets.target import Target, of_kind
from pipeline_core.targets.template import Template

PEERS: tuple[FeatureKind, ...] = ("sift", "orb")
PEER_SIDE = 1024
PEER_INLIERS = 12


def planemark(finder: Finder) -> Method:
    def answer(pixels: Array, _: Example) -> list[Answer]:
        return [Answer(a.target, a.corners, a.reason or "") for a in finder.align(pixels)]

    return answer


class FirstTry(Finder):
    """Without the slower looks. Some need no encoder, and so would hide a ruined one."""

    def try_harder(self, photo: Pyramid, found: list[Alignment]) -> list[Alignment]:
        return found


def in_two_tries(finder: FirstTry, is_worth_two: Callable[[Example], bool]) -> Method:
    def answer(pixels: Array, example: Example) -> list[Answer]:
        found = finder.search(photo := Pyramid(pixels))
        if is_late := all(one.reason for one in found) and is_worth_two(example):
            found = Finder.try_harder(finder, photo, found)
        return [Answer(a.target, a.corners, a.reason or "", is_late) for a in found]

    return answer


def beside_peers(finder: Finder, targets: Sequence[Target]) -> dict[str, Method]:
    """With the steps of the path one by one, to show what each adds."""
    methods = {"planemark": planemark(finder)}
    # Shapes are mostly the spotter's finds, of which the encoder's looks say nothing.
    if finder.homonav or of_kind(targets, "photo"):
        methods |= passes_alone(finder.homonav or finder.locator)
    if of_kind(targets, "shape"):
        return methods | {"sift_ecc": _peer("sift", targets)}
    return methods | {kind: _peer(kind, targets) for kind in PEERS}


def score_labelled_set(finder: Finder, labelled: LabelledSet) -> dict[str, dict[str, float]]:
    if not labelled.photos:
        raise FormatError(f"The set in {labelled.folder} lists no photos. Add them under `photos`.")
    by_name = {target.name: target for target in finder.targets}
    for unknown in {photo.target for photo in labelled.photos} - {None, *by_name}:
        raise FormatError(
            f"The set in {labelled.folder} has no reference for {unknown!r}, and the model has no "
            "such target. Give it a `reference`, or run this in its project."
        )
    targets = [by_name[target.name] for target in labelled.targets if target.name in by_name]
    examples = labelled_examples(labelled, finder.targets)
    return {
        method: {key: round(value, 2) for key, value in results.summary.items()}
        for method, results in run_methods(beside_peers(finder, targets), examples, cores=1).items()
    }


def _peer(kind: FeatureKind, targets: Sequence[Target]) -> Method:
    """Features and MAGSAC, told which targets the photo holds: an upper bound on real use.

    A shape has few features, so it needs only four, and ECC then refines it.
    """
    references = {target: _with_margin(target) for target in targets}
    features = {target: Features.of(picture, kind) for target, (picture, _) in references.items()}

    def answer(pixels: Array, example: Example) -> list[Answer]:
        held, answers = {truth.target for truth in example.truths}, []
        seen, photo_from_image = features_in(Pyramid(pixels), PEER_SIDE, kind)
        for target in [target for target in targets if target.name in held] or targets[:1]:
            (picture, margin), is_shape = references[target], target.kind == "shape"
            picture_xy, image_xy = features[target].match(seen)
            least = 4 if is_shape else PEER_INLIERS
            if guess := fit_pose(target, picture_xy - margin, image_xy, photo_from_image, least):
                pose = (
                    _polished(picture, margin, pixels, guess)
                    if is_shape
                    else guess.photo_from_target
                )
                answers += (
                    [] if pose is None else [Answer(target.name, project(pose, target.corners_xy))]
                )
        return answers

    return answer


def _with_margin(target: Target) -> tuple[Array, int]:
    """A shape's corners touch its box, where no detector would find them."""
    margin = max(target.wh) // 8 if target.kind == "shape" else 0
    return np.pad(grey(target.image), margin), margin


def _polished(picture: Array, margin: int, pixels: Array, guess: Pose) -> Array | None:
    small = shrink_to(picture, 192)
    target_from_small = shift(-margin, -margin) @ resizing(size_wh(small), size_wh(picture))
    start = guess.photo_from_target @ target_from_small
    photo_from_small = _ecc(small, grey(pixels), start, steps=30, is_affine=False)
    return None if photo_from_small is None else photo_from_small @ np.linalg.inv(target_from_small)


def template_peer(kind: FeatureKind, templates: Sequence[Template]) -> TemplateAligner:
    """As in GeoTemplateKPNet's comparison: features, the ratio test and an affine RANSAC."""
    on_templates = [Features.of(template.image, kind) for template in templates]

    def align(shape: int, view: Array) -> Array | None:
        template_xy, view_xy = on_templates[shape].match(Features.of(view, kind))
        if len(template_xy) < 3:
            return None
        rows, _ = cv2.estimateAffine2D(template_xy, view_xy, ransacReprojThreshold=TOLERANCE_PX)
        return from_affine(rows) if rows is not None and np.isfinite(rows).all() else None

    return align


def ecc_peer(templates: Sequence[Template]) -> TemplateAligner:
    """Direct alignment, started from the ink's centre and area, and so needing no features."""

    def from_ink(image: Array) -> Array:
        ink = cv2.moments(image)
        size, mass = np.sqrt(ink["m00"]), ink["m00"] + 1e-9
        return shift(ink["m10"] / mass, ink["m01"] / mass) @ stretch(size, size)

    def align(shape: int, view: Array) -> Array | None:
        template = templates[shape].image
        estimate = from_ink(view) @ np.linalg.inv(from_ink(template))
        for side, steps in ((56, 25), (224, 3)):
            small = resizing(size_wh(view), (side, side))
            ours, theirs = (resize(image, (side, side)) for image in (template, view))
            better = _ecc(ours, theirs, small @ estimate @ np.linalg.inv(small), steps)
            if better is None:
                return None
            estimate = np.linalg.inv(small) @ better @ small
        return estimate

    return align


def _ecc(
    template: Array, view: Array, start: Array, steps: int, is_affine: bool = True
) -> Array | None:
    motion = cv2.MOTION_AFFINE if is_affine else cv2.MOTION_HOMOGRAPHY
    rows = (start / start[2, 2])[: 3 - is_affine].astype(np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, steps, 1e-4)
    try:
        _, rows = cv2.findTransformECC(template, view, rows, motion, stop)
    except cv2.error:  # Its way of saying that it did not converge.
        return None
    return from_affine(rows) if is_affine else rows.astype(float)
