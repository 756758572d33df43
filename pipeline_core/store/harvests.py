"""Frames of real video with the poses that a model gave them, as Parquet shards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline_core.geometry.plane import project
from pipeline_core.media.drawing import GREEN, ORANGE, sheet, with_outlines
from pipeline_core.media.images import encode
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.shards import Row, read_records, row_of, shard_bytes, shard_path
from pipeline_core.targets.target import Target

SHEET = "frames.jpg"


@dataclass(frozen=True)
class Harvested:
    row: Row
    # Of the target then. A label is void once its target's picture or box has changed.
    identity: str
    frame: int
    # The share of the target that did not match, and 1 more if the global pass missed it.
    difficulty: float

    @property
    def is_missed(self) -> bool:
        return self.difficulty >= 1


def write_harvest(folder: Path, frames: Sequence[Harvested], targets: Sequence[Target]) -> None:
    columns = {
        name: [getattr(one, name) for one in frames] for name in ("identity", "frame", "difficulty")
    }
    labels = {"labels": ["model-labelled"] * len(frames)}
    shard_path(folder, 0).write_bytes(shard_bytes([one.row for one in frames], columns | labels))
    corners = {target.name: target.corners_xy for target in targets}
    pictures = [
        with_outlines(
            Pyramid(one.row.image),
            [
                (
                    project(one.row.image_from_target, corners[one.row.target]),
                    ORANGE if one.is_missed else GREEN,
                )
            ],
            224,
        )
        for one in frames
        if one.row.target and one.row.image_from_target is not None
    ]
    (folder / SHEET).write_bytes(encode(sheet(pictures), "JPEG"))


def read_harvest(folder: Path, targets: Sequence[Target]) -> Iterator[Harvested]:
    """From every video's folder, those of today's targets."""
    identities = {target.identity for target in targets}
    for video in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        for record in read_records(video):
            if record["identity"] in identities:
                yield Harvested(
                    row_of(record), record["identity"], record["frame"], record["difficulty"]
                )
