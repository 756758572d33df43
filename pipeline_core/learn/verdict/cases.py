"""What the refiner measures in made-up photos, with the right verdict on each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.texture.comparison import Comparison
from pipeline_core.engine.texture.evidence import whole_evidence
from pipeline_core.engine.texture.measurer import refined
from pipeline_core.engine.texture.refine import HOPELESS, TextureRefiner
from pipeline_core.engine.texture.strokes import NO_SPOTS, spot_evidence
from pipeline_core.geometry.plane import Array, extent, project, resizing, shift
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import grey, over, resize, scaled_wh, size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.params import Poses
from pipeline_core.synthesis import mishaps, surfaces
from pipeline_core.synthesis.clutter import clutter
from pipeline_core.synthesis.editions import Change, editions
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.poses import turn, wild_poses
from pipeline_core.targets.target import Target, corners_of

CHANGES: dict[Change, float] = {"strokes": 0.64, "panel": 0.15, "colours": 0.07, "reflowed": 0.14}
SURFACES = {"flat": 0.48, "lens": 0.12, "bent": 0.12, "folded": 0.08, "relief": 0.1, "creased": 0.1}
# This share of the pictures are sheets of paper, which are photographed large and are seldom flat.
SHEETS, SHEET_PX = 0.13, (750, 950)
PAPER = {"flat": 0.15, "bent": 0.25, "folded": 0.3, "creased": 0.3}
BENDS = {
    "lens": surfaces.through_a_lens,
    "bent": surfaces.curled,
    "folded": surfaces.folded,
    "relief": surfaces.in_relief,
    "creased": surfaces.curled,
}
VIEWS = ("same", "same", "same", "same", "edition", "edition")
POSES = Poses(
    size=(1, 1), least_squash=0.22, keystone=0.25, occlusion=0, dashcam=0, wear=0, no_target=0
)
LATTICE = np.mgrid[0:1:9j, 0:1:9j].reshape(2, -1).T
# As shares of the size: a pose is right below the first, and wrong above the second.
RIGHT, WRONG = 0.012, 0.025
# Of its detail.
MOST_HIDDEN, HIDDEN_TOO_FAR = 0.5, 0.62
GROUNDS, CHANCES, GLAZED = 48, 16, 0.25


@dataclass(frozen=True)
class Case:
    # Both by question. An answer that is neither clearly yes nor clearly no is left out.
    evidence: dict[str, Array]
    truth: dict[str, float]
    # For the record.
    kind: str


@dataclass(frozen=True)
class _View:
    photo: Pyramid
    # From the photo's pixels to the target's, so that `to_target` leads into the photo.
    back: Warp
    hidden_share: float
    surface: str
    is_relit: bool


def cases(materials: Materials, seed: int, index: int) -> list[Case]:
    """Of one picture: views of it and of another edition, from good guesses and from bad ones."""
    rng = np.random.default_rng([seed, index, *b"verdict"])
    change = list(CHANGES)[rng.choice(len(CHANGES), p=list(CHANGES.values()))]
    is_sheet = change != "colours" and rng.random() < SHEETS
    size_px = int(rng.integers(*SHEET_PX) if is_sheet else rng.integers(260, 500))
    first, second, detail_px = editions(rng, materials, change, size_px, is_sheet)
    # Its reflections are then others in the reference and in each view.
    glaze = partial(_glazed, rng, materials) if rng.random() < GLAZED else np.asarray
    target, refiner, made = _target(rng, glaze(first), detail_px), TextureRefiner(), []
    colours = (cv2.GaussianBlur(one[..., :3], (0, 0), detail_px / 30) for one in (first, second))
    changed = cv2.absdiff(*colours).max(axis=2) > 50
    is_plain = change == "colours" and changed.mean() < 0.3
    for kind in VIEWS[: -2 if is_plain or not changed.any() else None]:
        is_edition = kind == "edition"
        shown = glaze(second if is_edition else first)
        view = _view(rng, materials, shown, *((changed, detail_px) if is_edition else ()))
        guesses = list(_guesses(rng, target, view, int(not is_edition or rng.random() < 0.3)))
        if view.is_relit:
            guesses += [replace(one, by_outlines=True) for one in _guesses(rng, target, view, 2)]
        for guess in guesses:
            fit = refined(refiner, view.photo, guess) if guess.is_plausible else None
            if fit and fit.agreement >= HOPELESS:
                compared = Comparison.of(fit, view.photo)
                made.append(_case(compared, view, change if is_edition else None, changed))
    return [*made, *_by_chance(rng, materials, target, refiner)]


def _glazed(rng: np.random.Generator, materials: Materials, rgba: Array) -> Array:
    rgb = np.ascontiguousarray(rgba[..., :3])
    return np.dstack([mishaps.behind_glass(rng, materials, rgb), rgba[..., 3]])


def _by_chance(
    rng: np.random.Generator, materials: Materials, target: Target, refiner: TextureRefiner
) -> Iterator[Case]:
    """What it fits in a photo of other things. A search makes many such guesses."""
    photo = Pyramid(mishaps.photographed(rng, clutter(rng, materials.photos, (320, 320), 0.6), 1.5))
    centres_xy = rng.uniform(60, 260, (CHANCES, 2))
    sizes_px, aspects = 20 * 10 ** rng.random(CHANCES), np.full(CHANCES, target.aspect)
    for photo_from_unit in wild_poses(rng, centres_xy, sizes_px, aspects, POSES):
        warp = Warp(photo_from_unit @ np.linalg.inv(target.target_from_unit))
        guess = Proposal(target, warp, by_outlines=rng.random() < 0.2)
        fit = refined(refiner, photo, guess) if guess.is_plausible else None
        if fit and fit.agreement >= HOPELESS:
            evidence = whole_evidence(Comparison.of(fit, photo)) | {"strokes": NO_SPOTS}
            yield Case(evidence, {"there": 0, "right": 0}, "wrong")


def _target(rng: np.random.Generator, rgba: Array, detail_px: float) -> Target:
    """Some are flattened on a plain ground, which no photo of them will show."""
    mask = rgba[..., 3] if rng.random() < 0.5 else np.full_like(rgba[..., 3], 255)
    image = over(rgba, int(rng.choice([255, 255, 128, 0])))
    if rng.random() < 0.3:
        # Perhaps from so far away that its details can only just be read.
        scale = np.clip(14 / detail_px, 0.15, 1) ** max(0, rng.uniform(-1, 1))
        small = mishaps.photographed(rng, resize(image, scaled_wh(size_wh(image), scale)), 1.2)
        image = cv2.resize(small, size_wh(image))
    stored = {"references": image[..., ::-1], "masks": mask}
    files = {part: cv2.imencode(".bmp", pixels)[1].tobytes() for part, pixels in stored.items()}
    return Target("", "", "photo", size_wh(rgba), np.eye(3), None, files.__getitem__)


def _view(
    rng: np.random.Generator,
    materials: Materials,
    rgba: Array,
    changed: Array | None = None,
    detail_px: float = np.inf,
) -> _View:
    """An edition's change is left in sight, and large enough to be read."""
    own_wh, own_px = size_wh(rgba), np.sqrt(rgba.size / 4)
    least_px = np.clip(13 * own_px / detail_px, 36, 500)
    size_px = least_px * (540 / least_px) ** rng.random()
    if is_sheet := own_px > SHEET_PX[0] - 2:
        size_px = own_px * rng.uniform(0.7, 1.1)
    # Spoilt at about the size at which it is seen, which is much quicker.
    small = resize(rgba, scaled_wh(own_wh, min(1, max(1.3 * size_px, 160) / own_px)))
    spared = None if changed is None else resize(np.uint8(255 * changed), size_wh(small)) > 0
    rgb, is_relit = np.ascontiguousarray(small[..., :3]), changed is None and rng.random() < 0.14
    if is_relit:
        rgb, covered = mishaps.in_other_light(rng, materials, rgb), np.zeros_like(rgb[..., 0])
    else:
        rgb, covered = _spoilt(rng, materials, rgb, spared)
    detail = np.abs(cv2.Laplacian(grey(over(small, 128)), cv2.CV_32F)).clip(max=12) + 0.1

    poses = POSES if changed is None else POSES.model_copy(update={"least_squash": 0.65})
    photo_from_unit = wild_poses(
        rng, np.zeros((1, 2)), np.array([size_px]), np.array([own_wh[0] / own_wh[1]]), poses
    )[0]
    photo_from_target = photo_from_unit @ shift(0.5, 0.5) @ resizing(own_wh, (1, 1))
    # The roll does not matter to the verdict, and an upright view takes fewer pixels.
    roll = np.arctan2(*photo_from_target[1::-1, 0]) + rng.normal(0, 0.1, 1)
    photo_from_target = turn(-roll)[0] @ photo_from_target
    corners_xy = project(photo_from_target, corners_of("photo", own_wh))
    box_xy = np.array([corners_xy.min(axis=0), corners_xy.max(axis=0)])
    box_xy += np.array([[-1], [1]]) * rng.uniform(0.02, 0.12, (2, 2)) * size_px
    if changed is None and rng.random() < 0.2:
        box_xy += np.array([[1], [-1]]) * rng.uniform(0, 0.4, (2, 2)) * np.ptp(box_xy, axis=0)
    wh = scaled_wh(tuple(np.ptp(box_xy, axis=0)), 1)
    chances = PAPER if is_sheet else SURFACES
    surface = str(rng.choice(list(chances), p=list(chances.values())))
    # Print that moved on a crumpled page is beyond anyone.
    surface = "flat" if changed is not None and surface in ("creased", "relief") else surface
    if surface == "creased":
        rgb = mishaps.creased(rng, rgb)
    bend = None if surface == "flat" else BENDS[surface](rng, wh, size_px)
    back = Warp(np.linalg.inv(photo_from_target) @ shift(*box_xy[0]), bend)

    to_small = Warp(resizing(own_wh, size_wh(small)) @ back.photo_from_target, bend)
    warped = partial(Pyramid.view_through, warp=to_small, target_from_view=np.eye(3), wh=wh)
    alpha = warped(Pyramid(np.maximum(small[..., 3], covered)), border=cv2.BORDER_CONSTANT)
    ground = resize(_ground(tuple(materials.photos), int(rng.integers(GROUNDS))), wh)
    share = alpha / np.float32(255)
    scene = cv2.blendLinear(warped(Pyramid(rgb)), ground, share, 1 - share)
    most_blur_px = min(0.6 + size_px / 70, detail_px * size_px / own_px / 14)
    photo = Pyramid(mishaps.photographed(rng, scene, most_blur_px))
    return _View(photo, back, float(detail[covered > 0].sum() / detail.sum()), surface, is_relit)


@lru_cache(maxsize=GROUNDS)
def _ground(photos: tuple[Path, ...], number: int) -> Array:
    return clutter(np.random.default_rng(number), photos, (200, 200), 0.4)


def _spoilt(
    rng: np.random.Generator, materials: Materials, rgb: Array, spared: Array | None
) -> tuple[Array, Array]:
    """With the mask of what covers it."""
    covered, is_same = np.zeros(rgb.shape[:2], np.uint8), spared is None
    chances = {mishaps.reprinted: 0.15, mishaps.filled_in: 0.3, mishaps.worn: 0.22}
    for mishap, chance in (chances | {mishaps.glared: 0.2}).items():
        if rng.random() < chance * (1 if is_same else 0.3):
            rgb = mishap(rng, rgb)
    for _ in range(rng.choice([0, 1, 2, 6], p=[0.5, 0.28, 0.16, 0.06])):
        hidden, mask = mishaps.cover(rng, materials, rgb)
        if spared is None or not mask[spared].any():
            rgb, covered = hidden, covered | mask
    return rgb, covered


def _guesses(rng: np.random.Generator, target: Target, view: _View, bad: int) -> Iterator[Proposal]:
    """The bad ones are a row or a turn off, or anywhere."""
    lattice_xy = project(target.target_from_unit, LATTICE)
    plane = cv2.findHomography(lattice_xy, view.back.to_target(lattice_xy))[0]
    true_xy = project(plane, target.corners_xy)
    size_px, centre_xy = extent(true_xy), true_xy.mean(axis=0)
    rough_xy = true_xy + rng.normal(0, size_px * rng.uniform(0, 0.02), (4, 2))
    yield Proposal(target, Warp.between(target.corners_xy, rough_xy))
    for kind in rng.random(bad):
        if kind < 0.45:
            side = rng.integers(4)
            wrong_xy = true_xy + (true_xy[side] - true_xy[side - 1]) * rng.uniform(0.05, 0.4)
        elif kind < 0.7:
            wrong_xy = np.roll(true_xy, rng.integers(1, 4), axis=0)
        else:
            linear = turn(rng.normal(0, 0.3, 1))[0, :2, :2] * np.exp(rng.normal(-0.2, 0.4, 2))
            wrong_xy = (true_xy - centre_xy) @ linear + centre_xy + rng.normal(0, size_px / 8, 2)
        yield Proposal(target, Warp.between(target.corners_xy, wrong_xy))


def _case(compared: Comparison, view: _View, change: Change | None, changed: Array) -> Case:
    fit, target = compared.fit, compared.fit.pose.target
    tracks, corners_xy = fit.first.tracks, view.back.to_target(target.corners_xy)
    on_detail_px, all_over_px = (
        np.hypot(*(fit.pose.warp.to_photo(xy) - view.back.to_target(xy)).T).mean()
        for xy in (
            tracks.patches.target_xy[tracks.in_frame],
            project(target.target_from_unit, LATTICE),
        )
    )
    corner_px = np.hypot(*(fit.pose.corners_xy - corners_xy).T).mean()
    # What is blank or out of frame counts for less. A pixel is forgiven in a small target.
    error = max(on_detail_px, all_over_px / 2) / (extent(corners_xy) + 40)
    is_near, is_right = error < 2 * WRONG, error < RIGHT and view.hidden_share < MOST_HIDDEN
    # A wrong pose that agrees in everything is another true pose of a symmetric picture.
    is_wrong = (error > WRONG and fit.agreement < 0.93) or view.hidden_share > HIDDEN_TOO_FAR
    evidence, truth = whole_evidence(compared), {}
    if is_near or is_wrong:
        truth["there"] = float(is_near)
    evidence["strokes"] = spot_evidence(compared) if is_near else NO_SPOTS
    if is_wrong:
        truth["right"] = 0
    elif is_right and change is None:
        truth |= {"right": 1, "error": np.log(corner_px / fit.least_error_px)}
    if is_near and change is None:
        truth |= dict.fromkeys(CHANGES, 0)
    elif is_near and change and _shows(change, compared, changed):
        truth[change] = 1
        # Other words all over a page are as plain as another panel, though no one spot may be.
        if change == "strokes" and (resize(np.float32(changed), (8, 8)) > 0).mean() > 0.5:
            truth["panel"] = 1
    kind = "wrong" if not is_near else f"other_{change}" if change else view.surface
    return Case(evidence, truth, kind)


def _shows(change: Change, compared: Comparison, changed: Array) -> bool:
    """Whether the evidence for that question has anything of the change in it."""
    fit = compared.fit
    if change == "strokes":
        level_px = fit.finest.tracks.patches.target_from_level[0, 0]
        changed_xy = np.argwhere(changed)[:, ::-1]
        return any(
            np.abs(changed_xy - compared.in_target(spot.centre_xy)).max(axis=1).min()
            < spot.side_px * level_px / 3
            for spot in compared.spots
        )
    return {"panel": True, "colours": fit.colour_match < 1, "reflowed": bool(fit.pose.warp.bend)}[
        change
    ]
