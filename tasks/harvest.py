"""Harvest videos into the project, and have DVC track the shards."""

import re
from collections.abc import Sequence
from pathlib import Path

from pipeline_core.apps.opening import open_project
from pipeline_core.apps.track.harvest import harvest_video
from pipeline_core.console import say
from pipeline_core.engine.finder import Finder
from pipeline_core.errors import ImageError
from pipeline_core.files import files_under, fingerprint, whole_folder
from pipeline_core.media.video import is_video
from pipeline_core.store.harvests import SHEET, read_video, write_harvest
from pipeline_core.store.project import Project
from pipeline_core.targets.sources import read_sources
from tasks.tools import track


def harvest_videos(project: Project, finder: Finder, videos: Sequence[Path]) -> bool:
    """Returns whether each gave frames. One that does not changes nothing."""
    outcomes = [_harvest(project, finder, video) for video in videos]
    return all(outcomes)


def harvest_dropped(project: Project) -> None:
    """The videos in videos/ that have no harvest yet, or one that a changed target has voided."""
    videos = list(filter(is_video, files_under(project.videos)))
    if not videos:
        return
    finder, sources = open_project(project), read_sources(project.targets)
    # A video that gave nothing is tried again only when it or the targets have changed.
    sought = "\n".join(target.identity for target in finder.targets)
    for video in videos:
        content = fingerprint(video)
        tried = project.scratch / "harvested" / content
        if tried.exists() and tried.read_text("utf-8") == sought:
            continue
        if pointer := next(project.harvest.glob(f"*-{content}.dvc"), None):
            folder = pointer.with_suffix("")
            if not folder.exists() or all(read_video(folder, finder.targets, sources)):
                continue
        _harvest(project, finder, video)
        tried.parent.mkdir(parents=True, exist_ok=True)
        tried.write_text(sought, "utf-8")


def _harvest(project: Project, finder: Finder, video: Path) -> bool:
    try:
        harvest = harvest_video(finder, video)
    except ImageError as error:
        say(str(error))
        return False
    if not harvest.kept:
        say(f"{video}: none of its {harvest.frames} frames shows a target clearly.")
        return False
    content = fingerprint(video)
    name = f"video-{re.sub(r'[^A-Za-z0-9]+', '-', video.stem)[:40]}-{content}"
    folder = next(project.harvest.glob(f"video-*-{content}"), project.harvest / name)
    with whole_folder(folder) as partial:
        write_harvest(partial, harvest.kept, finder.targets, read_sources(project.targets))
    track(project, folder)
    missed = sum(frame.is_missed for frame in harvest.kept)
    say(
        f"{video}: kept {len(harvest.kept)} views from {harvest.frames} frames, of which the "
        f"search alone misses {missed}. Look at {folder / SHEET}"
    )
    return True
