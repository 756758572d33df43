"""Inputs of any size, from a seed that nothing was trained or tuned on. Each is made once."""

import json
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path

import cv2
import numpy as np

from benchmarks.costs import HERE, WORK, cost_of, new_project
from pipeline_core.files import whole_folder
from pipeline_core.geometry.plane import Array, box_corners, homography_between, project
from pipeline_core.media.images import decode, encode, resize, scaled_wh, size_wh
from pipeline_core.media.video import video_writer
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
from pipeline_core.synthesis.clutter import clutter, find_photos
from pipeline_core.synthesis.scenes import scene
from pipeline_core.targets.render import Source, render_target
from pipeline_core.targets.target import Target

SEED = 8191
REFERENCE = HERE.parent / "targets/astronaut.jpg"
BACKGROUNDS = find_photos(HERE.parent / "backgrounds")
# Beyond these, photos and frames repeat.
SCENES, FRAMES = 20, 60
USUAL_MEGAPIXELS = 1.2


def kept(make: Callable[..., None]) -> Callable[..., Path]:
    """From a function that fills a folder, one that returns the folder."""

    @wraps(make)
    def made(*sizes: int) -> Path:
        folder = WORK / "inputs" / "-".join(map(str, (make.__name__, *sizes)))
        if not folder.exists():
            with whole_folder(folder) as partial:
                make(partial, *sizes)
        return folder

    return made


@cache
def target() -> Target:
    return render_target(Source(REFERENCE, REFERENCE.stem))


@cache
def _scene(index: int, times_the_pixels: int) -> tuple[bytes, Array]:
    params = load_params(HERE.parent / "params.yaml", "quick").synthesize
    side = round(np.sqrt(USUAL_MEGAPIXELS * times_the_pixels * 1e6 / 0.75))
    sizes = params.scenes.model_copy(update={"size": (0.3, 0.7)})
    params = params.model_copy(update={"scene_side": side, "scenes": sizes})
    row = scene(np.random.default_rng([SEED, index]), target(), BACKGROUNDS, params)
    assert row.image_from_target is not None
    return row.encoded, project(row.image_from_target, target().corners_xy)


@kept
def photos(folder: Path, count: int, times_the_pixels: int = 1) -> None:
    """Of the reference, with a truth.json, and a pairs.csv of each photo and the next."""
    listed, pairs = [], ["imageA,imageB,XA1,YA1,XA2,YA2,XB1,YB1,XB2,YB2"]
    for index in range(count):
        jpeg, corners_xy = _scene(index % SCENES, times_the_pixels)
        (folder / f"{index}.jpg").write_bytes(jpeg)
        listed.append(
            {"file": f"{index}.jpg", "target": "astronaut", "corners": corners_xy.tolist()}
        )
        following_xy = _scene((index + 1) % count % SCENES, times_the_pixels)[1]
        numbers = ",".join(map(str, np.ravel([corners_xy[::2], following_xy[::2]])))
        pairs.append(f"{index}.jpg,{(index + 1) % count}.jpg,{numbers}")
    targets = [{"name": "astronaut", "reference": str(REFERENCE)}]
    (folder / "truth.json").write_text(json.dumps({"targets": targets, "photos": listed}))
    (folder / "pairs.csv").write_text("\n".join(pairs))


@kept
def thumbnails(folder: Path, count: int) -> None:
    """Small, so that a very long batch takes minutes."""
    small = [encode(resize(decode(_scene(n, 1)[0]), (320, 240)), "JPEG") for n in range(SCENES)]
    for index in range(count):
        (folder / f"{index}.jpg").write_bytes(small[index % SCENES])


def posters_project() -> Project:
    """Untrained, with the reference among 23 targets."""
    project = new_project("posters", "quick")
    cost_of(project.root, "planemark", "add", REFERENCE, *references(22).iterdir())
    return project


@kept
def references(folder: Path, count: int, times_the_pixels: int = 1) -> None:
    wh = scaled_wh((1, 1), np.sqrt(USUAL_MEGAPIXELS * times_the_pixels * 1e6))
    for index in range(count):
        picture = clutter(np.random.default_rng([SEED, 1, index]), BACKGROUNDS, (512, 512), 1)
        (folder / f"poster-{index}.jpg").write_bytes(encode(resize(picture, wh), "JPEG"))


@kept
def video(folder: Path, frames: int) -> None:
    """clip.mp4: 720p at 30 frames a second, in which the camera sways."""
    picture, wh = resize(decode(_scene(0, 1)[0]), (1280, 960)), (1280, 720)
    frame_xy = box_corners(0, 0, *size_wh(picture))

    @cache
    def frame(index: int) -> Array:
        sway_xy = 40 * np.sin(2 * np.pi * index / FRAMES + np.arange(8).reshape(4, 2) / 4)
        view = homography_between(frame_xy, box_corners(140, 0, 1140, 720) + sway_xy)
        return cv2.warpPerspective(picture, view, wh, borderMode=cv2.BORDER_REPLICATE)

    with video_writer(folder / "clip.mp4") as writer:
        for index in range(frames):
            writer.add(frame(index % FRAMES), index / 30)
