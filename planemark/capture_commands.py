"""Commands for video and for visits: track, guide, import, compare and harvest."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from pipeline_core.console import progress, say
from pipeline_core.errors import ImageError
from pipeline_core.store.project import Project
from planemark.photo_commands import Json, Model, Reference, Threads
from planemark.project_commands import Box
from tasks.environment import prepare_for_training

if TYPE_CHECKING:
    from pipeline_core.apps.compare.history import Outcome


def track(
    video: Annotated[
        str, Argument(help="A video file, an RTSP or HTTP address, or a camera's number.")
    ],
    model: Model = None,
    reference: Reference = None,
    box: Box = None,
    as_json: Json = False,
    out: Annotated[Path | None, Option(help="Write the lines and two videos here.")] = None,
    reconnect: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long to wait for a lost stream.")
    ] = 60,
    threads: Threads = None,
) -> None:
    """Follow the targets through a video."""
    from pipeline_core.apps.listing import Listing
    from pipeline_core.apps.track.clips import track_source
    from pipeline_core.apps.track.tracker import Tracker
    from planemark.models import open_finder

    tracker = Tracker(open_finder(model, reference, box, threads))
    listing = Listing(sys.stdout, "json" if as_json else "text")
    try:
        track_source(tracker, video, listing, out, reconnect)
    except ImageError as error:
        say(f"planemark: {error}")
        raise Exit(1) from error


def guide(
    port: Annotated[int, Option(min=0, max=65535)] = 8765,
    lan: Annotated[
        bool, Option("--lan", help="Serve a phone too, by HTTPS and a secret link.")
    ] = False,
    model: Model = None,
    threads: Threads = None,
) -> None:
    """Serve a page that guides a camera to the same view again, and captures it."""
    from pipeline_core.apps.guide.desk import Desk
    from pipeline_core.apps.guide.web import serve
    from planemark.models import open_finder

    serve(Desk(Project.here(), lambda: open_finder(model, None, None, threads)), port, lan)


def import_photos(
    paths: Annotated[
        list[Path], Argument(metavar="FOLDER...", help="Folders of photos, or photos.")
    ],
    model: Model = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """File photos in the history of each target that they show, by the time they were taken."""
    from pipeline_core.apps.filing import import_photo, in_words, photos_to_import
    from planemark.models import open_finder

    photos = photos_to_import(paths, project := Project.here())
    finder, all_read = open_finder(model, None, None, threads), True
    for photo in progress(photos, "Importing"):
        for line in import_photo(finder, project.history, photo):
            print(json.dumps(line) if as_json else in_words(line), flush=True)
            all_read &= line["outcome"] != "error"
    if not all_read:
        raise Exit(1)


def compare(
    visits: Annotated[
        list[str] | None,
        Argument(
            metavar="[BEFORE AFTER | TARGET]",
            help="Two photos or surveys, or a target's name. With none, every target's last visit.",
        ),
    ] = None,
    model: Model = None,
    reference: Reference = None,
    box: Box = None,
    size_mm: Annotated[
        str | None, Option(metavar="WxH", help="The real size, if no project gives it.")
    ] = None,
    least_mm: Annotated[float | None, Option(min=0, help="List no shorter change.")] = None,
    least_px: Annotated[float | None, Option(min=0, help="The same, in pixels.")] = None,
    as_json: Json = False,
    out: Annotated[Path | None, Option(help="Write the page here.")] = None,
    threads: Threads = None,
) -> None:
    """Show what changed between two photos of a target, through its history, or between surveys."""
    visits, out = visits or [], out or (None if as_json else Path("comparison"))
    if len(visits) > 2:
        raise BadParameter("Give two photos, one target's name, or nothing.")
    from pipeline_core.apps.survey.changes import is_survey

    if len(visits) == 2 and any(is_survey(Path(visit)) for visit in visits):
        _compare_surveys(Path(visits[0]), Path(visits[1]), as_json, out)
        return
    from pipeline_core.apps.compare.comparison import Floor
    from pipeline_core.apps.compare.history import collection, target_history
    from pipeline_core.apps.compare.page import write_comparisons
    from pipeline_core.memory import keep_freed_memory
    from planemark.comparing import Subject, compare_pair

    keep_freed_memory()
    floor, subject = Floor(least_mm, least_px), Subject(model, reference, box, size_mm, threads)
    outcomes: Iterator[Outcome]
    if len(visits) == 2:
        outcomes = compare_pair(Path(visits[0]), Path(visits[1]), subject, floor)
    else:
        history = Project.here(" Or give two photos.").history
        outcomes = (
            target_history(subject.finder(), history, visits[0], floor)
            if visits
            else collection(subject.finder(), history, floor)
        )
    if out:
        say(f"The page: {write_comparisons(_told(outcomes, as_json), out, not visits)}")
    else:
        deque(_told(outcomes, as_json), maxlen=0)


def _told(outcomes: Iterable[Outcome], as_json: bool) -> Iterator[Outcome]:
    from pipeline_core.apps.compare.history import Skipped
    from pipeline_core.apps.listing import printable

    for one in outcomes:
        if isinstance(one, Skipped):
            say(printable(f"{one.target}: {'left out: ' * one.is_fault}{one.message}"))
        else:
            print(json.dumps(one.to_json()) if as_json else one.summary(), flush=True)
        yield one


def _compare_surveys(old: Path, new: Path, as_json: bool, out: Path | None) -> None:
    from pipeline_core.apps.survey.changes import compare_surveys, summary, write_changes

    changes = compare_surveys(old, new)
    for change in changes:
        print(json.dumps(change) if as_json else summary(change))
    if out:
        say(f"The page: {write_changes(changes, out)}")


def harvest(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...")], threads: Threads = None
) -> None:
    """Keep confident frames of videos, for the next training to learn from."""
    prepare_for_training()
    from flows.locking import one_run_at_a_time
    from planemark.models import open_finder
    from tasks.harvest import harvest_videos

    with one_run_at_a_time(project := Project.here()):
        if not harvest_videos(project, open_finder(None, None, None, threads), videos):
            raise Exit(1)
