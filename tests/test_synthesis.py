import gc
import os

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from support import TILTED, pasted

from pipeline_core.engine.proposal import Proposal
from pipeline_core.engine.texture.refine import TextureRefiner
from pipeline_core.errors import FormatError
from pipeline_core.files import fingerprint
from pipeline_core.geometry.plane import homography_between, project
from pipeline_core.geometry.warp import Warp
from pipeline_core.learn.views.painting import Grounds, Painter
from pipeline_core.learn.views.real_views import RealViews
from pipeline_core.learn.views.source import ViewSource
from pipeline_core.media.images import encode, grey
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store import shards
from pipeline_core.store.harvests import Harvested
from pipeline_core.store.shards import Row, read_rows
from pipeline_core.synthesis.sets import Synthesizer
from pipeline_core.synthesis.stock import Sprite
from pipeline_core.targets.template import Template
from pipeline_core.workers import map_on_workers


@pytest.fixture(scope="module")
def write(tmp_path_factory, params, backgrounds, astronaut, arrow):
    def write(workers=2, seed=0, targets=(arrow, astronaut)):
        folder = tmp_path_factory.mktemp("shards")
        sizes = params.synthesize.model_copy(
            update={"rows_per_shard": 5, "test_scenes_per_target": 4}
        )
        compute = params.compute.model_copy(update={"workers": workers})
        Synthesizer(list(targets), backgrounds, sizes, seed).write(folder, compute)
        return folder

    return write


@pytest.fixture(scope="module")
def sets(write):
    return write()


def test_the_bytes_follow_the_seed_and_not_the_workers(write, sets):
    assert fingerprint(write(workers=1)) == fingerprint(write(workers=3)) == fingerprint(sets)
    assert fingerprint(write(seed=1)) != fingerprint(sets)


def test_no_picture_is_in_two_sets_or_twice_in_one(sets):
    names = ("keypoints_test", "keypoints_validation", "test_scenes", "validation_scenes")
    pictures = [row.encoded for name in names for row in read_rows(sets / name)]
    assert len(set(pictures)) == len(pictures) > 15


def test_a_targets_scenes_stay_when_another_target_goes(write, sets, astronaut):
    before, after = (
        [row.encoded for row in read_rows(folder / "test_scenes") if row.target == "astronaut"]
        for folder in (sets, write(targets=[astronaut]))
    )
    assert before == after != []


def test_a_template_row_has_its_exact_transform(sets, arrow):
    template = Template.of(arrow)
    rows = list(read_rows(sets / "keypoints_test"))
    assert len(rows) == 4
    for row in rows:
        assert (
            cv2.absdiff(
                template.warped(template.image_from_template(row.image_from_target)), row.image
            ).max()
            <= 8
        )


def test_a_scene_has_its_exact_transform_and_some_have_no_target(sets, astronaut):
    rows, errors = list(read_rows(sets / "test_scenes")), []
    assert {row.target for row in rows} == {"astronaut", "arrow-left", None}
    for row in (row for row in rows if row.target == "astronaut"):
        truth = Proposal(astronaut, Warp(row.image_from_target))
        fit = TextureRefiner().refine(Pyramid(row.image), truth)
        errors.append(np.abs(fit.pose.corners_xy - truth.corners_xy).mean())
    assert np.median(errors) < 0.2


def test_a_damaged_or_newer_shard_is_refused_by_name(sets, tmp_path):
    original = sets / "backgrounds/00000.parquet"
    content = bytearray(original.read_bytes())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / "00000.parquet").write_bytes(content)
    with pytest.raises(FormatError, match=r"00000\.parquet is not a whole shard"):
        list(read_rows(tmp_path))
    newer = pq.read_table(original).replace_schema_metadata({shards.FORMAT_KEY: "2"})
    pq.write_table(newer, tmp_path / "00000.parquet")
    with pytest.raises(FormatError, match="Upgrade Planemark"):
        list(read_rows(tmp_path))


@pytest.mark.parametrize("is_harvested", [False, True])
def test_a_views_labels_name_the_point_that_each_cell_shows(params, astronaut, is_harvested):
    views = params.homonav.views.model_copy(update={"size": (0.8, 1.2), "occlusion": 0})
    grounds = np.full((1, 256, 256, 3), 128, np.uint8)
    sprites, cpu = [Sprite.of(astronaut)], torch.device("cpu")
    source = ViewSource(Painter(sprites, Grounds(grounds, grounds), (160, 160), views, cpu))
    batch, _ = source.draw(np.random.default_rng(0), 24, 0, is_rolled=True)
    if is_harvested:
        row = Row(
            encode(pasted(astronaut.image, TILTED)),
            "astronaut",
            homography_between(astronaut.corners_xy, TILTED),
        )
        real = RealViews([Harvested(row, "", 0, 0)], [astronaut], 1, (160, 160), cpu)
        batch, _ = real.draw(np.random.default_rng(0), 12, 0, first_row=0)
    seen_grey = torch.nn.functional.avg_pool2d(batch.images.mean(1), 8).numpy()
    reference, correlations = cv2.blur(grey(astronaut.image), (24, 24)), []
    for cells, owner, unit_xy in zip(
        seen_grey, batch.owner.numpy(), batch.unit_xy.numpy(), strict=True
    ):
        if (seen := owner >= 0).any():
            x, y = (
                project(astronaut.target_from_unit, unit_xy[seen].clip(0, 1)).round().astype(int).T
            )
            correlations.append(np.corrcoef(cells[seen], reference[y, x])[0, 1])
    assert np.median(correlations) > 0.8


def _collected(_):
    return gc.collect()


def test_a_worker_leaves_the_garbage_of_its_parent_alone(params, tmp_path):
    class Session:
        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    session = Session()
    session.cycle = session
    gc.collect()  # Into the oldest generation, where it outlasts the start of the workers.
    del session
    list(map_on_workers(_collected, range(4), params.compute))
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]
