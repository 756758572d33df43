"""Commands for video and for visits: track, guide, compare and harvest."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from pipeline_core.console import say
from pipeline_core.errors import ImageError
from pipeline_core.store.project import Project
from planemark.photo_commands import Json, Model, Reference, Threads
from planemark.project_commands import Box
from tasks.environment import prepare_for_training


def track(
    video: Annotated[Path, Argument(help="A video file, or a camera's number.")],
    model: Model = None,
    reference: Reference = None,
    box: Box = None,
    as_json: Json = False,
    out: Annotated[Path | None, Option(help="Write the lines and two videos here.")] = None,
    threads: Threads = None,
) -> None:
    """Follow the targets through a video."""
    from pipeline_core.apps.listing import Listing
    from pipeline_core.apps.track.clips import track_source
    from pipeline_core.apps.track.tracker import Tracker
    from planemark.models import open_aligner

    tracker = Tracker(open_aligner(model, reference, box, threads))
    try:
        track_source(tracker, video, Listing(sys.stdout, "json" if as_json else "text"), out)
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
    from planemark.models import open_aligner

    serve(Desk(Project.here(), lambda: open_aligner(model, None, None, threads)), port, lan)


def compare(
    visits: Annotated[
        list[str],
        Argument(
            metavar="BEFORE AFTER | TARGET", help="Two photos or surveys, or a target's name."
        ),
    ],
    model: Model = None,
    reference: Reference = None,
    box: Box = None,
    as_json: Json = False,
    out: Annotated[Path | None, Option(help="Write a page with a slider here.")] = None,
    threads: Threads = None,
) -> None:
    """Show what changed between two photos of a target, through its history, or between surveys."""
    if len(visits) > 2:
        raise BadParameter("Give two photos, or one target's name.")
    from pipeline_core.apps.survey.changes import is_survey

    if len(visits) == 2 and any(is_survey(Path(visit)) for visit in visits):
        _compare_surveys(Path(visits[0]), Path(visits[1]), as_json, out)
        return
    from pipeline_core.apps.compare.visits import compare_photos, history_photos, write_comparisons
    from planemark.models import aligner_for_visits

    name = visits[0] if len(visits) == 1 else None
    photos = history_photos(Project.here(), name) if name else list(map(Path, visits))
    aligner = aligner_for_visits(photos[0], model, reference, box, threads)
    comparisons = list(compare_photos(aligner, photos, name))
    for comparison in comparisons:
        print(json.dumps(comparison.to_json()) if as_json else comparison.summary())
    if out := out or (None if as_json else Path("comparison")):
        say(f"The page: {write_comparisons(comparisons, out)}")


def _compare_surveys(old: Path, new: Path, as_json: bool, out: Path | None) -> None:
    from pipeline_core.apps.survey.changes import compare_surveys, summary, write_changes

    changes = compare_surveys(old, new)
    for change in changes:
        print(json.dumps(change) if as_json else summary(change))
    if out := out or (None if as_json else Path("comparison")):
        say(f"The page: {write_changes(changes, out)}")


def harvest(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...")], threads: Threads = None
) -> None:
    """Keep confident frames of videos, for the next training to learn from."""
    prepare_for_training()
    from flows.locking import one_run_at_a_time
    from planemark.models import open_aligner
    from tasks.harvest import harvest_videos

    with one_run_at_a_time(project := Project.here()):
        if not harvest_videos(project, open_aligner(None, None, None, threads), videos):
            raise Exit(1)
