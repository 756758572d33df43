"""A labelled set: truth.json with its references and photos. docs/formats.md has the layout."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from pipeline_core.errors import FormatError
from pipeline_core.files import files_named, read_json
from pipeline_core.media.typed_files import validate
from pipeline_core.targets.render import Source
from pipeline_core.targets.sources import Point

Quad = tuple[Point, Point, Point, Point]
AnySystemPath = Annotated[Path, BeforeValidator(lambda text: PureWindowsPath(str(text)).as_posix())]


class LabelledTarget(BaseModel, allow_inf_nan=False):
    name: str
    reference: AnySystemPath
    box: tuple[float, float, float, float] | None = None
    corners: Quad | None = None
    size_mm: Point | None = None
    rough: bool = False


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
            Source(self.folder / t.reference, t.name, None, t.box, t.corners, t.size_mm)
            for t in self.targets
        ]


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
    return [read_labelled_set(path) for path in files_named(folder, "truth.json")]
