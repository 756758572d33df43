"""The --out folder. It holds one run's results, and its tables only once that run is whole."""

import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from itertools import batched, chain
from pathlib import Path

from pipeline_core.apps import labelling
from pipeline_core.apps.batch.gallery import MISSING_LINK, PICTURE_FOLDERS
from pipeline_core.apps.batch.journal import DOUBT_ORDER, JOURNAL, Journal, Record
from pipeline_core.apps.listing import COLUMNS, Line, caption, csv_file, result_row, write_parquet
from pipeline_core.apps.survey import survey
from pipeline_core.apps.survey.markings import Sighting
from pipeline_core.apps.survey.places import Trip
from pipeline_core.apps.survey.sketch import sketch
from pipeline_core.console import say
from pipeline_core.files import claimed_folder
from pipeline_core.targets.target import Target

TABLE, PARQUET, PAGE, PAGES = "results.csv", "results.parquet", "index.html", "pages"
SUMMARIES = (PAGE, TABLE, PARQUET, survey.TABLE, survey.MAP)
CARDS_ON_A_PAGE = 200


@contextmanager
def results_folder(
    folder: Path, files: Sequence[Path], settings: str, targets: Sequence[Target], trip: Trip
) -> Iterator[Journal]:
    with claimed_folder(folder, [*SUMMARIES, *PICTURE_FOLDERS, PAGES, JOURNAL]):
        _set_aside_unlisted(folder)
        try:
            with closing(Journal(folder)) as journal:
                for name in SUMMARIES:
                    (folder / name).unlink(missing_ok=True)
                labelling.discard_unedited(folder)
                journal.begin(files, settings + version("planemark"))
                yield journal
                _summarise(journal, folder, targets, trip)
        except sqlite3.DatabaseError as error:
            raise OSError(
                f"{folder / JOURNAL}: {error}. Make room, or delete that file."
            ) from error


def _set_aside_unlisted(folder: Path) -> None:
    """Without a journal, our pictures cannot be told from any that were put among them."""
    earlier = [folder / name for name in (*SUMMARIES, *PICTURE_FOLDERS, PAGES)]
    if (earlier := list(filter(Path.exists, earlier))) and not (folder / JOURNAL).exists():
        aside = Path(tempfile.mkdtemp(prefix=".earlier-", dir=folder))
        for path in earlier:
            path.rename(aside / path.name)
        say(f"The earlier results are now in {aside}.")


def _summarise(journal: Journal, folder: Path, targets: Sequence[Target], trip: Trip) -> None:
    def lines() -> Iterator[Line]:
        return chain.from_iterable(record.lines for record in journal.records())

    with csv_file(folder / TABLE) as table:
        table.writerows(chain([COLUMNS], map(result_row, lines())))
    write_parquet(lines(), folder / PARQUET)
    labelling.write_labels((record.lines for record in journal.records()), targets, folder)
    surveyed = survey.Survey(trip)
    for record in journal.records():
        surveyed.add(_sightings(record))
    if markings := surveyed.rows():
        survey.write_survey(markings, folder)
    _write_pages(journal, folder, markings=markings, sketch=sketch(markings, trip.track))


def _sightings(record: Record) -> list[Sighting]:
    return [
        Sighting(
            Path(line["photo"]), line, record.longest_side, links.get(MISSING_LINK), record.overlay
        )
        for line, links in zip(record.lines, record.links, strict=True)
        if line["paint_left"] is not None
    ]


def _write_pages(journal: Journal, folder: Path, **first_page: object) -> None:
    from pipeline_core.media.pages import write_page

    def cards() -> Iterator[tuple[str, Record]]:
        for record in journal.records(by_doubt=True):
            verdict = min((line["verdict"] for line in record.lines), key=DOUBT_ORDER.index)
            # Most frames of a drive show nothing, and so does most of an orthophoto.
            if verdict != "absent" or record.lines[0].keys().isdisjoint({"frame", "window"}):
                yield verdict, record

    photos = Counter(verdict for verdict, _ in cards())
    lines = Counter(line["verdict"] for record in journal.records() for line in record.lines)
    names = [PAGE] + [
        f"{PAGES}/{n + 1}.html" for n in range(1, -(-photos.total() // CARDS_ON_A_PAGE))
    ]
    starts, before = {}, 0
    for verdict, count in photos.items():
        starts[verdict], before = f"{names[before // CARDS_ON_A_PAGE]}#{verdict}", before + count
    shared = {"pages": names, "counts": lines, "starts": starts, "photos": photos.total()}
    pages = batched(cards(), CARDS_ON_A_PAGE)
    first = next(pages, ())
    for name, own in chain(zip(names[1:], pages, strict=True), [(PAGE, first)]):
        content = shared | (first_page if name == PAGE else {"markings": None})
        path = folder / PAGE if name == PAGE else journal.note(name)
        write_page(
            path, "apps/batch/gallery.html", page=name, cards=own, caption=caption, **content
        )
