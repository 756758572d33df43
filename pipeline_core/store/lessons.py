"""The real pictures that a project's training learns from: its harvests, and labelled/train."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline_core.console import say
from pipeline_core.geometry.plane import homography_between, resizing
from pipeline_core.media.images import encode, size_wh
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.harvests import STORED_SIDE, Harvested, harvests_in, read_video
from pipeline_core.store.project import Project
from pipeline_core.store.shards import Row
from pipeline_core.targets.labelled import LabelledSet, training_sets_in
from pipeline_core.targets.render import Source
from pipeline_core.targets.sources import read_sources
from pipeline_core.targets.target import Target


@dataclass(frozen=True)
class Lessons:
    frames: list[Harvested]
    # Photos that are known to show none of the targets.
    empty: list[Path]


def read_lessons(project: Project, targets: Sequence[Target]) -> Lessons:
    lessons, sources = Lessons([], []), read_sources(project.targets)
    for video in harvests_in(project.harvest):
        frames = list(read_video(video, targets, sources))
        lessons.frames.extend(filter(None, frames))
        if void := frames.count(None):
            say(
                f"Left out {void} frames of {video.name}, whose target has changed or gone. "
                "Harvest that video again."
            )
    for labelled in training_sets_in(project.labelled):
        lessons.frames.extend(_frames(labelled, targets, sources))
        # A set says nothing of targets that it does not list.
        if {target.name for target in targets} <= {target.name for target in labelled.targets}:
            showing = {photo.file for photo in labelled.photos if photo.target or photo.also}
            files = {photo.file for photo in labelled.photos} - showing
            lessons.empty.extend(map(labelled.path_of, sorted(files)))
    return lessons


def _frames(
    labelled: LabelledSet, targets: Sequence[Target], sources: Sequence[Source]
) -> list[Harvested]:
    frames, by_name = [], {target.name: target for target in targets}
    pictures = {source.name: source.path for source in sources}
    rough = {target.name for target in labelled.targets if target.rough}
    entries = [entry for entry in labelled.photos if entry.target]
    for entry in entries:
        target = by_name.get(str(entry.target))
        if target is None or target.name in rough:
            continue
        corners_xy = labelled.corners_in(entry, target, pictures.get(target.name))
        if corners_xy is not None:
            photo = Pyramid.open(labelled.path_of(entry.file))
            picture = photo.shrunk(STORED_SIDE)
            photo_from_target = homography_between(target.corners_xy, corners_xy)
            label = resizing(photo.wh, size_wh(picture)) @ photo_from_target
            row = Row(encode(picture, "JPEG"), target.name, label)
            frames.append(Harvested(row, target.identity, 0, 0))
    if left_out := len(entries) - len(frames):
        say(
            f"Left out {left_out} labels in {labelled.folder}: they are rough, or of a target "
            "or a box that the project does not have."
        )
    return frames
