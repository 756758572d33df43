"""Frames of real video with the poses that a model gave them, as Parquet shards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline_core.geometry.plane import Array, homography_between, project
from pipeline_core.media.drawing import GREEN, ORANGE, sheet, with_outlines
from pipeline_core.media.images import encode
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.shards import Row, read_records, row_of, shard_bytes, shard_path
from pipeline_core.targets.labelled import box_of, carried_corners
from pipeline_core.targets.render import Source
from pipeline_core.targets.target import Target

SHEET = "frames.jpg"
STORED_SIDE = 768


@dataclass(frozen=True)
class Harvested:
    """One target in one frame. The frame may show others too."""

    row: Row
    identity: str
    frame: int
    # The share of the target that did not match, and 1 more if the global pass missed it.
    difficulty: float

    @property
    def is_missed(self) -> bool:
        return self.difficulty >= 1

    def corners_of(self, target: Target) -> Array:
        assert self.row.image_from_target is not None
        return project(self.row.image_from_target, target.corners_xy)


def write_harvest(
    folder: Path, frames: Sequence[Harvested], targets: Sequence[Target], sources: Sequence[Source]
) -> None:
    by_name, pictures = {target.name: target for target in targets}, _pictures(sources)
    shown = [(one, by_name[str(one.row.target)]) for one in frames]
    columns = {
        name: [getattr(one, name) for one in frames] for name in ("identity", "frame", "difficulty")
    }
    columns["labels"] = ["model-labelled"] * len(frames)
    # The label again, in terms that hold whatever the target's box and canonical size become.
    columns["picture"] = [pictures.get(target.name) for _, target in shown]
    columns["box"] = [box_of(target).ravel() for _, target in shown]
    columns["corners"] = [one.corners_of(target).ravel() for one, target in shown]
    shard_path(folder, 0).write_bytes(shard_bytes([one.row for one in frames], columns))
    outlined = [
        with_outlines(
            Pyramid(one.row.image),
            [(one.corners_of(target), ORANGE if one.is_missed else GREEN)],
            224,
        )
        for one, target in shown
    ]
    (folder / SHEET).write_bytes(encode(sheet(outlined), "JPEG"))


def read_harvest(
    folder: Path, targets: Sequence[Target], sources: Sequence[Source] = ()
) -> Iterator[Harvested]:
    """From every video's folder, the frames whose labels still hold."""
    for video in harvests_in(folder):
        yield from filter(None, read_video(video, targets, sources))


def harvests_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def read_video(
    folder: Path, targets: Sequence[Target], sources: Sequence[Source]
) -> Iterator[Harvested | None]:
    """Labelled for today's targets. None where the target has gone, or is another thing now."""
    by_name, pictures = {target.name: target for target in targets}, _pictures(sources)
    for record in read_records(folder):
        target = by_name.get(record["target"])
        label = _label(record, target, pictures.get(target.name, "")) if target else None
        if target is None or label is None:
            yield None
        else:
            row = replace(row_of(record), image_from_target=label)
            yield Harvested(row, target.identity, record["frame"], record["difficulty"])


def _label(record: Mapping[str, Any], target: Target, picture: str) -> Array | None:
    if record["identity"] != target.identity and record.get("picture") != picture:
        return None
    if "box" not in record:  # From 0.1.0.
        return row_of(record).image_from_target
    box_xy, seen_xy = (np.reshape(record[key], (4, 2)) for key in ("box", "corners"))
    corners_xy = carried_corners(box_xy, seen_xy, target)
    return None if corners_xy is None else homography_between(target.corners_xy, corners_xy)


def _pictures(sources: Sequence[Source]) -> dict[str, str]:
    """Each target's identity without its box and size."""
    return {source.name: Source(source.path, source.name).identity for source in sources}
