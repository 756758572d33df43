"""Commands that use a model on photos."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from planemark.project_commands import Box

Model = Annotated[
    str | None, Option(metavar="DIR|VERSION", help="A model's folder, or its registry version.")
]
Reference = Annotated[Path | None, Option(help="Look for this picture alone.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Threads = Annotated[int | None, Option(min=1, help="Instead of all cores.")]
MOST_CLOCK_OFFSET = 100 * 365 * 24 * 3600


def align(
    paths: Annotated[
        list[Path] | None, Argument(help="Photos, videos, or folders of them.")
    ] = None,
    from_file: Annotated[
        Path | None, Option(metavar="LIST", help="More of them, one on each line. - is stdin.")
    ] = None,
    model: Model = None,
    reference: Reference = None,
    box: Box = None,
    size_mm: Annotated[str | None, Option(metavar="WxH", help="The reference's real size.")] = None,
    camera: Annotated[
        Path | None, Option(metavar="FILE", help="OpenCV's calibration, for the camera's pose.")
    ] = None,
    as_json: Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    out: Annotated[
        Path | None, Option(help="Write pictures, tables and a page here, or go on with them.")
    ] = None,
    no_pictures: Annotated[bool, Option("--no-pictures", help="Leave them out of --out.")] = False,
    scale: Annotated[
        float | None, Option(help="Rectify at this multiple of the reference's size.")
    ] = None,
    dpi: Annotated[float | None, Option(help="Rectify at this resolution. Needs size_mm.")] = None,
    most: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop once so many have aligned.")
    ] = None,
    gpx: Annotated[
        Path | None, Option(metavar="TRACK", help="Place the survey's markings.")
    ] = None,
    clock_offset: Annotated[
        float, Option(metavar="SECONDS", help="Add this to the camera's clock.")
    ] = 0,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on this Ray cluster, or on `local`.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Find and align the targets in photos."""
    if not paths and not from_file:
        raise BadParameter("Give photos, or --from-file.")
    if as_json and as_csv:
        raise BadParameter("Give --json or --csv, not both.")
    if (gpx or clock_offset) and not out:
        raise BadParameter("--gpx and --clock-offset are for the survey. Give --out too.")
    is_sized = scale is not None or dpi is not None
    if is_sized and (not out or None not in (scale, dpi)):
        raise BadParameter("Give --scale or --dpi, not both, and --out too.")
    if not abs(clock_offset) < MOST_CLOCK_OFFSET:
        raise BadParameter("--clock-offset is in seconds, and less than a century.")
    from pipeline_core.apps.batch.batch import Crew, Work, align_files
    from pipeline_core.apps.batch.gallery import RectifiedSize
    from pipeline_core.apps.batch.inputs import files_in, has_one_picture, listed_in
    from pipeline_core.apps.listing import Listing
    from pipeline_core.apps.survey.places import Trip
    from pipeline_core.engine.runtime import IS_ON_GPU
    from pipeline_core.media.camera_files import read_camera
    from pipeline_core.media.gps import GpsTrack
    from planemark.models import open_finder

    files = files_in([*(paths or []), *(listed_in(from_file) if from_file else [])], out)
    # A process for each core beats threads, but not for one photo, and CUDA survives no fork.
    is_alone = IS_ON_GPU or (len(files) == 1 and has_one_picture(files[0]))
    crew = None if is_alone and not ray else Crew(threads, ray)
    trip = Trip(GpsTrack.read(gpx) if gpx else None, clock_offset)
    calibration = read_camera(camera) if camera else None
    finder = open_finder(model, reference, box, 1 if crew else threads, size_mm)
    if camera and not any(target.size_mm for target in finder.targets):
        raise BadParameter("--camera needs a target with a size. Give one with --size-mm.")
    # Before any photo is read.
    for target in finder.targets if is_sized else []:
        target.size_at(1 if scale is None else scale, dpi)
    size = RectifiedSize(scale, dpi) if out and not no_pictures else None
    listing = Listing(sys.stdout, "json" if as_json else "csv" if as_csv else "text")
    if not align_files(Work(finder, most, calibration, size), files, crew, listing, out, trip):
        raise Exit(1)


def evaluate(
    truth: Annotated[Path, Argument(metavar="SET/truth.json")],
    model: Model = None,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Score the model on labelled photos, beside SIFT and ORB."""
    from rich import print as show
    from rich.table import Table

    from pipeline_core.evaluate.methods import score_labelled_set
    from pipeline_core.targets.labelled import read_labelled_set
    from planemark.models import finder_for_set

    labelled = read_labelled_set(truth)
    figures = score_labelled_set(finder_for_set(labelled, model, threads), labelled)
    if as_json:
        print(json.dumps(figures))
        return
    columns = ("targets", "auc", "auc_diag", "found", "wrong", "median", "ms", "fps")
    table = Table("method", *columns, caption="SIFT and ORB are told the target.", box=None)
    for method, row in figures.items():
        table.add_row(method, *(f"{row[key]:g}" if key in row else "" for key in columns))
    show(table)
