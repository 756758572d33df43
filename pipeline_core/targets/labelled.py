"""A labelled set: truth.json with its references and photos. docs/formats.md has the layout."""

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated

import numpy as np
from pydantic import BaseModel, BeforeValidator

from pipeline_core.errors import FormatError
from pipeline_core.files import files_named, read_json
from pipeline_core.geometry.plane import (
    Array,
    area,
    box_corners,
    homography_between,
    project,
    shared_area,
)
from pipeline_core.media.typed_files import validate
from pipeline_core.targets.render import Source
from pipeline_core.targets.sources import Point
from pipeline_core.targets.target import Kind, Target

TRUTH, TRAIN = "truth.json", "train"
# A label is carried over to another box only if it covers this share of that.
LEAST_COVERED = 0.5

Quad = tuple[Point, Point, Point, Point]
AnySystemPath = Annotated[Path, BeforeValidator(lambda text: PureWindowsPath(str(text)).as_posix())]


class LabelledTarget(BaseModel, allow_inf_nan=False):
    name: str
    # With none, it is the model's own target of this name.
    reference: AnySystemPath | None = None
    kind: Kind | None = None
    box: tuple[float, float, float, float] | None = None
    corners: Quad | None = None
    size_mm: Point | None = None
    rough: bool = False

    @property
    def box_xy(self) -> Array | None:
        if self.corners:
            return np.array(self.corners)
        return box_corners(*self.box) if self.box else None


class LabelledPhoto(BaseModel, allow_inf_nan=False):
    file: AnySystemPath
    target: str | None
    corners: Quad | None = None
    also: list[str] = []


class _TruthFile(BaseModel):
    targets: list[LabelledTarget]
    photos: list[LabelledPhoto] = []


@dataclass(frozen=True)
class LabelledSet:
    folder: Path
    targets: list[LabelledTarget]
    photos: list[LabelledPhoto]

    @property
    def sources(self) -> list[Source]:
        return [
            Source(self.folder / t.reference, t.name, t.kind, t.box, t.corners, t.size_mm)
            for t in self.targets
            if t.reference
        ]

    def corners_in(
        self, photo: LabelledPhoto, target: Target, picture: Path | None = None
    ) -> Array | None:
        """Of `target`, whose box on its `picture` may have been edited since the labelling."""
        listed = next(one for one in self.targets if one.name == photo.target)
        if listed.box_xy is None:
            return np.array(photo.corners)
        if listed.reference is None:
            # Another box may as well be on another picture, where these numbers mean nothing.
            is_same_box = np.allclose(listed.box_xy, box_of(target), atol=1)
            return np.array(photo.corners) if is_same_box else None
        if picture and filecmp.cmp(self.folder / listed.reference, picture, shallow=False):
            return carried_corners(listed.box_xy, np.array(photo.corners), target)
        return np.array(photo.corners)

    def path_of(self, file: Path) -> Path:
        """A photo that is named in full may since have been moved to beside truth.json."""
        is_moved = file.is_absolute() and not file.exists() and (self.folder / file.name).exists()
        return self.folder / (file.name if is_moved else file)

    def left_out(self, targets: Sequence[Target]) -> set[str]:
        """The names whose labels fit none of `targets`."""
        by_name = {target.name: target for target in targets}
        return {
            name
            for photo in self.photos
            if (name := photo.target)
            and (name not in by_name or self.corners_in(photo, by_name[name]) is None)
        }


def box_of(target: Target) -> Array:
    """Its corners in the pixels of its reference picture."""
    return project(target.reference_from_target, target.corners_xy)


def carried_corners(box_xy: Array, seen_xy: Array, target: Target) -> Array | None:
    """Where a photo has the target's corners, if a box of its reference is seen at `seen_xy`."""
    own_xy = box_of(target)
    if shared_area(box_xy, own_xy) < LEAST_COVERED * area(own_xy):
        return None
    return project(homography_between(box_xy, seen_xy), own_xy)


def read_labelled_set(path: Path) -> LabelledSet:
    truth = validate(_TruthFile, read_json(path), path)
    names = {target.name for target in truth.targets}
    for photo in truth.photos:
        if photo.target is not None and photo.target not in names:
            raise FormatError(
                f"{path}: {photo.file} shows {photo.target!r}, which is not among the targets. "
                "Add it there, or write null."
            )
        if photo.target is not None and photo.corners is None:
            raise FormatError(f"{path}: {photo.file} has a target but no corners. Add them.")
    return LabelledSet(path.parent, truth.targets, truth.photos)


def labelled_sets_in(folder: Path) -> list[LabelledSet]:
    """Those that judge a model, so none that it was trained on."""
    paths = {*files_named(folder, TRUTH)} - {*files_named(folder / TRAIN, TRUTH)}
    return [read_labelled_set(path) for path in sorted(paths)]


def training_sets_in(folder: Path) -> list[LabelledSet]:
    return [read_labelled_set(path) for path in files_named(folder / TRAIN, TRUTH)]
