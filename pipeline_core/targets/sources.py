"""A project's targets/ folder: a picture for each target, and beside it an optional NAME.yaml."""

import re
import shutil
import tempfile
import time
import unicodedata
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat
from ruamel.yaml import YAML

from pipeline_core.errors import TargetError, UnknownTargetError
from pipeline_core.files import files_under, require_format, whole_file
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import Encoded, is_picture
from pipeline_core.media.typed_files import Strict, read_yaml, validate
from pipeline_core.targets.render import Source, render_targets
from pipeline_core.targets.target import Kind, Target, name_key

FORMAT = 1
NOTE_SUFFIXES = (".yaml", ".yml")
UNSAFE_NAME = re.compile(r'^[.\s]|[.\s]$|[\x00-\x1f<>:"/\\|?*]|^$|^.{81}')

Point = tuple[float, float]


def _split(typed: Any) -> Any:
    """Accept "1,2,3,4" and "210x297", as on the command line, where a list is meant."""
    typed = typed.tolist() if isinstance(typed, np.ndarray) else typed
    return re.split(r"\s*[,x×]\s*|\s+", typed.strip()) if isinstance(typed, str) else typed  # noqa: RUF001


def _paired(typed: Any) -> Any:
    numbers = _split(typed)
    is_flat = isinstance(numbers, list) and len(numbers) == 8
    return list(zip(numbers[::2], numbers[1::2], strict=True)) if is_flat else numbers


def _flat(typed: Any) -> Any:
    numbers = _split(typed)
    if isinstance(numbers, list | tuple) and all(isinstance(n, list | tuple) for n in numbers):
        return [number for pair in numbers for number in pair]
    return numbers


def _region(numbers: tuple[float, ...]) -> tuple[float, ...]:
    is_polygon = len(numbers) >= 6 and len(numbers) % 2 == 0
    if not is_polygon and not (
        len(numbers) == 4 and numbers[0] < numbers[2] and numbers[1] < numbers[3]
    ):
        raise ValueError("Give x0,y0,x1,y1 with the top-left corner first, or three or more points")
    return numbers


Region = Annotated[tuple[float, ...], BeforeValidator(_flat), AfterValidator(_region)]
RegionName = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1, max_length=80)]


class Notes(Strict):
    """What NAME.yaml may hold."""

    format: int = FORMAT
    kind: Kind | None = None
    box: Annotated[tuple[float, float, float, float] | None, BeforeValidator(_split)] = None
    corners: Annotated[tuple[Point, Point, Point, Point] | None, BeforeValidator(_paired)] = None
    size_mm: Annotated[tuple[PositiveFloat, PositiveFloat] | None, BeforeValidator(_split)] = None
    regions: dict[RegionName, Region] | None = None
    credit: str | None = None

    def on(self, path: Path, name: str, picture: Encoded | Array | None = None) -> Source:
        said = self.kind, self.box, self.corners, self.size_mm, self.regions or {}
        return Source(path, name, *said, picture)


def is_reference(path: Path) -> bool:
    return is_picture(path) or path.suffix.lower() == ".svg"


def read_sources(folder: Path) -> list[Source]:
    files = files_under(folder)
    notes = _by_name([file for file in files if file.suffix.lower() in NOTE_SUFFIXES])
    pictures = _by_name(list(filter(is_reference, files)))
    for orphan in notes.keys() - pictures.keys():
        raise TargetError(
            f"{notes[orphan]} has no picture of the same name. Add one, or remove this file."
        )
    return [
        (_read_notes(notes[key]) if key in notes else Notes()).on(path, _normal(path.stem))
        for key, path in sorted(pictures.items())
    ]


def render_folder(folder: Path, longest_side: int) -> list[Target]:
    sources = read_sources(folder)
    if not sources:
        raise TargetError(f"{folder} holds no target. Add one with `planemark add FILE`.")
    return render_targets(sources, longest_side)


def add_sources(sources: Sequence[Source], folder: Path) -> list[Target]:
    """Copy pictures into the folder. If any one cannot be used or written, none is added."""
    taken = {name_key(file.stem): file for file in files_under(folder) if is_reference(file)}
    for source in sources:
        require_usable_name(source)
        if not is_reference(source.path):
            raise TargetError(f"{source.path} is not named as a picture. Give a JPEG, PNG or SVG.")
        if (key := name_key(source.name)) in taken:
            raise _duplicate(source.path, taken[key], "Give another with --name.")
        taken[key] = source.path
    targets = render_targets(sources)
    with ExitStack() as undoing, ExitStack() as writing:
        # They appear in the reverse order, so no reader finds a picture without its box.
        for source in sources:
            picture = folder / f"{source.name}{source.path.suffix.lower()}"
            held = source.read()
            assert isinstance(held, Encoded)
            undoing.callback(picture.unlink, missing_ok=True)
            writing.enter_context(whole_file(picture)).write_bytes(held.content)
            notes = Notes.model_validate(
                {key: getattr(source, key) for key in ("kind", "box", "corners", "size_mm")}
                | {"regions": source.regions or None}
            )
            if not (path := folder / f"{source.name}.yaml").exists():
                undoing.callback(path.unlink, missing_ok=True)
            content = notes.model_dump(mode="json", exclude_none=True)
            YAML(typ="safe", pure=True).dump(content, writing.enter_context(whole_file(path)))
        writing.close()
        undoing.pop_all()
    return targets


def set_aside(name: str, folder: Path, aside: Path) -> None:
    """Move a target's files from the folder into a new one under `aside`."""
    own = [file for file in files_under(folder) if name_key(file.stem) == name_key(name)]
    pictures = list(filter(is_reference, own))
    if not pictures:
        raise UnknownTargetError(f"There is no target {name!r}.")
    aside.mkdir(exist_ok=True)
    place = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=aside))
    for file in pictures + [file for file in own if file.suffix.lower() in NOTE_SUFFIXES]:
        shutil.move(file, place)


def require_usable_name(source: Source) -> None:
    if UNSAFE_NAME.search(source.name):
        raise TargetError(
            f"{source.path}: {source.name!r} cannot be a file's name. Give a name of at most "
            '80 characters, without <>:"/\\|?* or a dot or space at either end.'
        )


def _read_notes(path: Path) -> Notes:
    content = read_yaml(path) or {}
    if isinstance(content, dict) and isinstance(content.get("format"), int):
        require_format(path, content["format"], FORMAT)
    return validate(Notes, content, path)


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _by_name(files: list[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for file in files:
        if (first := named.setdefault(name_key(file.stem), file)) != file:
            raise _duplicate(file, first, "Rename or remove one of them.")
    return named


def _duplicate(second: Path, first: Path, way_out: str) -> TargetError:
    return TargetError(f"{second} would have the same target name as {first}. {way_out}")
