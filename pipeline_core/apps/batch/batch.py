"""Align many files, on every core or on Ray. One bad file costs only its own line."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipeline_core.apps.batch.gallery import Drawn, RectifiedSize, drawn
from pipeline_core.apps.batch.inputs import (
    Shot,
    has_one_picture,
    is_readable,
    shots_of,
    without_memory,
)
from pipeline_core.apps.batch.journal import Journal
from pipeline_core.apps.batch.results import results_folder
from pipeline_core.apps.listing import Line, Listing, PhotoResult, searched
from pipeline_core.apps.survey.places import Trip
from pipeline_core.console import progress, say
from pipeline_core.engine.finder import Finder
from pipeline_core.errors import ImageError, is_out_of_memory
from pipeline_core.geometry.camera import Camera
from pipeline_core.media.limits import lift_pillows_limit
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.cache import key_of
from pipeline_core.workers import map_on_workers


class Crew(NamedTuple):
    workers: int | None
    ray_address: str | None


class Report(NamedTuple):
    """All that a worker sends back."""

    path: Path
    number: int
    title: str
    lines: list[Line]
    drawn: Drawn


@dataclass(frozen=True)
class Work:
    """What is done with each picture, wherever that is."""

    finder: Finder
    most: int | None = None
    camera: Camera | None = None
    # None if no pictures are wanted.
    size: RectifiedSize | None = None

    @property
    def key(self) -> str:
        """Under the same key, a picture gives the same report."""
        camera = self.camera and [str(value) for value in vars(self.camera).values()]
        targets = [target.entry for target in self.finder.targets]
        return key_of(self.finder.model.digest, targets, self.most, camera, self.size)

    def __call__(self, shot: Shot) -> Report:
        if shot.picture is None:
            return _report(shot, shot.result)
        lift_pillows_limit()
        try:
            photo = Pyramid.open(shot.picture)
            if self.camera and not shot.result.window:
                photo.camera = self.camera.for_size(photo.wh)
            result = searched(self.finder, photo, shot.result, self.most)
            return _report(shot, result, drawn(result, photo, self.size))
        except ImageError as error:
            return _report(shot, shot.result.failed(str(error)))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            return _out_of_memory(shot)


def align_files(
    work: Work,
    files: Sequence[Path],
    crew: Crew | None,
    listing: Listing,
    out: Path | None,
    trip: Trip,
) -> bool:
    """Returns whether every file could be read. With no `crew`, this process does the work."""
    if out and out.exists() and not any(map(is_readable, files)):
        say(f"No file can be read, so {out} stays as it is.")
        out = None
    all_read, targets = True, work.finder.targets
    with results_folder(out, files, work.key, targets, trip) if out else nullcontext() as journal:
        for record in journal.records() if journal else []:
            listing.add(record.title, record.lines)
        waiting = journal.unfinished() if journal else files
        shots = _shots(waiting, journal)
        reports = map_on_workers(work, shots, crew, _out_of_memory) if crew else map(work, shots)
        total = len(waiting) if all(map(has_one_picture, waiting)) else None
        for report in progress(reports, "Aligning", total):
            if journal:
                journal.add(*report)
            listing.add(report.title, report.lines)
            all_read &= report.lines[0]["verdict"] != "error"
    return all_read


def _shots(files: Iterable[Path], journal: Journal | None) -> Iterator[Shot]:
    for path in files:
        number = -1
        for shot in shots_of(path):
            number = shot.number
            if not (journal and journal.has(path, number)):
                yield shot
        if journal:
            journal.expect(path, number + 1)


def _out_of_memory(shot: Shot) -> Report:
    return _report(shot, without_memory(shot.result))


def _report(shot: Shot, result: PhotoResult, pictures: Drawn | None = None) -> Report:
    return Report(Path(result.path), shot.number, result.title, result.lines, pictures or Drawn())
