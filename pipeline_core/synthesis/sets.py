"""Write every frozen set. A row depends only on the seed, its set, its target and its number."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline_core.console import progress
from pipeline_core.media.images import encode
from pipeline_core.store.params import Compute, Synthesize
from pipeline_core.store.shards import Row, shard_bytes, shard_path
from pipeline_core.synthesis.augment import template_view
from pipeline_core.synthesis.clutter import for_training, held_out
from pipeline_core.synthesis.scenes import background, road_background, scene
from pipeline_core.targets.target import Target, of_kind
from pipeline_core.targets.template import Template
from pipeline_core.workers import map_on_workers

# A scene is about this many times the work and the bytes of any other row.
SCENE_WEIGHT = 10


class _Shard(NamedTuple):
    set_name: str
    number: int
    # Each row's target, and which of that target's rows it is. Adding a target changes no other's.
    rows: list[tuple[str | None, int]]


@dataclass(frozen=True)
class Synthesizer:
    targets: list[Target]
    photos: list[Path]
    params: Synthesize
    seed: int

    def write(self, folder: Path, compute: Compute) -> dict[str, int]:
        """Fill a subfolder for each set, and return how many rows each has."""
        sets = self._sets()
        for name in sets:
            (folder / name).mkdir(parents=True)
        shards = [shard for name, rows in sets.items() for shard in self._cut(name, rows)]
        contents = map_on_workers(self._paint, shards, compute)
        for content, shard in zip(progress(contents, "Shards", len(shards)), shards, strict=True):
            shard_path(folder / shard.set_name, shard.number).write_bytes(content)
        return {name: len(rows) for name, rows in sets.items()}

    def _sets(self) -> dict[str, list[tuple[str | None, int]]]:
        params, everything = self.params, [target.name for target in self.targets]
        shapes = [shape.name for shape in of_kind(self.targets, "shape")]

        def in_turn(names: list[str], count: int) -> list[tuple[str | None, int]]:
            return [(names[i % len(names)], i // len(names)) for i in range(count)]

        def scenes(count: int) -> list[tuple[str | None, int]]:
            empty = int(np.ceil(count * params.scenes.no_target / (1 - params.scenes.no_target)))
            return in_turn(everything, count) + [(None, index) for index in range(empty)]

        per_shape = {
            "keypoints_stage1": params.stage1_per_shape,
            "keypoints_stage2": params.stage2_per_shape,
            "keypoints_validation": max(1, params.test_per_shape // 20),
            "keypoints_test": params.test_per_shape,
        }
        sets: dict[str, list[tuple[str | None, int]]] = {
            "validation_scenes": scenes(params.validation_scenes),
            "test_scenes": scenes(params.test_scenes_per_target * len(everything)),
            "backgrounds": [(None, index) for index in range(params.backgrounds)],
            "roads": [(None, index) for index in range(params.backgrounds if shapes else 1)],
        }
        return sets | {name: in_turn(shapes, n * len(shapes)) for name, n in per_shape.items()}

    def _cut(self, name: str, rows: list[tuple[str | None, int]]) -> Iterator[_Shard]:
        size = max(1, self.params.rows_per_shard // (SCENE_WEIGHT if "scenes" in name else 1))
        # An empty set still gets a shard, since DVC keeps no empty folder.
        for number, first in enumerate(range(0, max(1, len(rows)), size)):
            yield _Shard(name, number, rows[first : first + size])

    def _paint(self, shard: _Shard) -> bytes:
        return shard_bytes([self._row(shard.set_name, *row) for row in shard.rows])

    def _row(self, set_name: str, target: str | None, index: int) -> Row:
        rng = np.random.default_rng([self.seed, zlib.crc32(f"{set_name}/{target}".encode()), index])
        if set_name == "backgrounds":
            return background(rng, self._training_photos, self.params)
        if set_name == "roads":
            return road_background(rng, self._training_photos)
        if "scenes" in set_name:
            shown = next((t for t in self.targets if t.name == target), None)
            return scene(rng, shown, held_out(self.photos), self.params)
        template, is_test = self._templates[str(target)], "stage" not in set_name
        view, view_from_template = template_view(
            rng, template.image, self.params.templates, is_test
        )
        return Row(encode(view), target, view_from_template @ template.template_from_target)

    @cached_property
    def _training_photos(self) -> list[Path]:
        return for_training(self.photos)

    @cached_property
    def _templates(self) -> dict[str, Template]:
        return {shape.name: Template.of(shape) for shape in of_kind(self.targets, "shape")}
