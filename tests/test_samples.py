"""What users have stored opens whole, and what is damaged or newer is refused by name."""

import lzma
import pickle
import shutil
import sqlite3
from contextlib import closing
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES, TILTED, corner_error, save_visit

from pipeline_core.engine.keypoints import Keypoints
from pipeline_core.errors import FormatError
from pipeline_core.files import files_under
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.bundle import read_bundle
from pipeline_core.store.captures import captures_of
from pipeline_core.store.harvests import read_harvest
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
from pipeline_core.store.shards import read_rows
from pipeline_core.targets.sources import read_sources
from planemark import Aligner, Matcher
from tasks.history import History
from tasks.registry import Registry


@pytest.fixture(scope="module", params=sorted(SAMPLES.glob("format-*")), ids=lambda path: path.name)
def stored(request):
    return Project(request.param)


@pytest.fixture(autouse=True)
def _no_unpickling(monkeypatch):
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("a loader unpickled"))


def test_targets_and_params_open_and_the_model_still_knows_them(stored):
    arrow, astronaut = sources = read_sources(stored.targets)
    assert (arrow.name, astronaut.size_mm) == ("arrow-left", (400, 400))
    assert astronaut.regions == {"face": (170, 60, 290, 200)}
    assert [s.identity for s in sources] == [
        t.identity for t in read_bundle(stored.champion).targets
    ]
    assert load_params(stored.params).render.longest_side == 192


def test_the_bundle_aligns(stored, tmp_path):
    (found,) = Aligner.load(stored.champion).align(save_visit(tmp_path / "visit.png"))
    assert (found.target, found.verdict, list(found.regions)) == ("astronaut", "aligned", ["face"])
    assert corner_error(found.corners, TILTED) < 1


def test_a_bundle_has_its_keypoints_and_its_own_locator_finds_the_target(stored, tmp_path):
    aligner = Aligner.load(stored.champion).finder
    assert Keypoints(aligner.model).on_target(aligner.targets[0]).shape == (3, 2)
    photo = Pyramid.open(save_visit(tmp_path / "visit.png"))
    proposals = chain(*(aligner.homonav or aligner.locator).propose(photo))
    assert "astronaut" in [found.target for found in aligner.answers(photo, proposals)]


def test_the_pair_model_matches(stored):
    picture = stored.targets / "astronaut.jpg"
    centre_xy = Matcher.load(stored.pairs).match(picture, picture).to_a([[256, 256]])
    assert corner_error(centre_xy, [[256, 256]]) < 30


def test_shards_harvests_and_captures_open(stored):
    (row,) = read_rows(stored.shards / "keypoints_validation")
    assert (row.target, row.image.shape) == ("arrow-left", (224, 224))
    (frame,) = read_harvest(stored.harvest, read_bundle(stored.champion).targets)
    assert (frame.row.target, frame.row.image.shape) == ("astronaut", (300, 400, 3))
    (capture,) = captures_of(stored.history, "astronaut")
    assert corner_error(capture.corners, (TILTED - 1.5) / 4) < 1
    assert capture.original.is_file()


def test_the_history_opens_with_its_champion_and_lineage(stored, tmp_path):
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        database.executescript(
            lzma.decompress((stored.root / "mlflow.sql.xz").read_bytes()).decode()
        )
    history = History(Project(tmp_path), "museum")
    run = history.client.get_run(Registry(history).get("champion").tags["run.homonav"])
    assert run.data.params["homonav.width"] == "32"
    assert run.info.artifact_uri.startswith(tmp_path.as_uri())


@given(st.data())
def test_a_bundle_with_any_file_cut_or_lost_is_refused_by_name(stored, tmp_path_factory, data):
    folder = shutil.copytree(stored.champion, tmp_path_factory.mktemp("cut") / "model")
    file = data.draw(st.sampled_from(files_under(folder)))
    kept = data.draw(st.none() | st.integers(0, file.stat().st_size - 2))
    if kept is None:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(FormatError, match=file.relative_to(folder).parts[0]):
        Aligner.load(folder)


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_shard_with_a_changed_byte_is_refused_or_unharmed(stored, tmp_path_factory, place, flips):
    source, folder = stored.shards / "keypoints_validation", tmp_path_factory.mktemp("shard")
    content = bytearray((source / "00000.parquet").read_bytes())
    content[int(place * len(content))] ^= flips
    (folder / "00000.parquet").write_bytes(content)
    try:
        (row,), (whole,) = read_rows(folder), read_rows(source)
    except FormatError as error:
        assert "00000.parquet" in str(error)  # noqa: PT017
    else:
        assert (row.encoded, row.target) == (whole.encoded, whole.target)
        assert np.array_equal(row.image_from_target, whole.image_from_target)
