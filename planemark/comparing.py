"""Which targets `compare` looks for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline_core.apps.compare.comparison import Comparison, Floor
from pipeline_core.apps.compare.first_photo import compare_to_first
from pipeline_core.apps.compare.page import write_comparisons
from pipeline_core.apps.compare.visits import compare_photos, opened
from pipeline_core.engine.finder import Finder
from pipeline_core.errors import ProjectError, TargetError
from pipeline_core.media.images import PictureSource
from pipeline_core.media.typed_files import validate
from pipeline_core.store.project import Project
from pipeline_core.targets.render import Source, render_target
from pipeline_core.targets.sources import Notes
from pipeline_core.targets.target import name_key
from planemark.models import open_finder

Numbers = str | Sequence[float] | None


@dataclass(frozen=True)
class Subject:
    """What a user has said of the thing to compare."""

    model: str | None = None
    reference: Path | None = None
    box: Numbers = None
    size_mm: Numbers = None
    threads: int | None = None

    @property
    def is_described(self) -> bool:
        return self.box is not None or self.size_mm is not None

    def finder(self) -> Finder:
        if self.reference is None or self.model:
            if self.is_described:
                raise ProjectError("--box and --size-mm go with --reference, or with two photos.")
            return open_finder(self.model, self.reference, None, self.threads)
        return Finder([render_target(self.source(self.reference))], threads=self.threads)

    def source(self, path: Path) -> Source:
        kind = None if path.suffix.lower() == ".svg" else "photo"
        typed = {"kind": kind, "box": self.box, "size_mm": self.size_mm}
        return validate(Notes, typed, path).on(path, path.stem)


def compare(
    before: PictureSource,
    after: PictureSource,
    *,
    reference: str | Path | None = None,
    box: Sequence[float] | None = None,
    size_mm: Sequence[float] | None = None,
    model: str | Path | None = None,
    target: str | None = None,
    least_mm: float | None = None,
    least_px: float | None = None,
    out: str | Path | None = None,
    bgr: bool = False,
) -> Comparison:
    """What changed between two photos, as `planemark compare` finds it.

    `target` chooses among several that both show. The page is written to the folder `out`.
    """
    subject = Subject(
        str(model) if model else None, Path(reference) if reference else None, box, size_mm
    )
    found = list(compare_pair(before, after, subject, Floor(least_mm, least_px), bgr))
    chosen = [one for one in found if target is None or name_key(one.target) == name_key(target)]
    if len(chosen) != 1:
        names = ", ".join(one.target for one in found)
        raise TargetError(f"The photos show {names}. Give one of those as `target`.")
    if out:
        write_comparisons(chosen, Path(out))
    return chosen[0]


def compare_pair(
    before: PictureSource, after: PictureSource, subject: Subject, floor: Floor, bgr: bool = False
) -> Iterator[Comparison]:
    """The earlier photo is the reference, unless a model, a reference or a project gives one."""
    photos = opened(before, after, bgr)
    if subject.model or subject.reference or (Project.find() and not subject.is_described):
        return compare_photos(subject.finder(), photos, floor)
    first = subject.source(Path(photos[0][0].name))
    return compare_to_first(photos, first, floor, subject.threads)
