"""What the shipped model finds with no training, through `Aligner`."""

import cv2
import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, TILTED, corner_error, ground, label, pasted, save_visit
from threadpoolctl import threadpool_info, threadpool_limits

from pipeline_core.apps.opening import open_project
from pipeline_core.engine.blas import one_blas_thread
from pipeline_core.engine.finder import Finder
from pipeline_core.engine.locate import anchors
from pipeline_core.engine.locate.views import search_views
from pipeline_core.evaluate.examples import scene_examples
from pipeline_core.evaluate.methods import planemark
from pipeline_core.evaluate.metrics import run_methods
from pipeline_core.geometry.plane import box_corners, project
from pipeline_core.media.images import resize
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.pictures import picture
from pipeline_core.synthesis.scenes import scene
from pipeline_core.targets.render import Source, render_target
from planemark import PlanemarkError


def laid(target, corners_xy, photo):
    """Shrunk first, as a camera would see it."""
    return pasted(
        resize(target.image, np.ptp(corners_xy, axis=0).astype(int) + 1), corners_xy, photo
    )


def test_photos_are_found_in_hard_scenes_and_none_wrongly(params, backgrounds, astronaut, coffee):
    targets = [astronaut, coffee, render_target(Source(REPOSITORY / "targets/cat.jpg", "cat"))]
    rng, sizes = (
        np.random.default_rng(12),
        params.synthesize.model_copy(update={"scene_side": 1024}),
    )
    rows = [scene(rng, target, backgrounds, sizes) for target in [*targets, None] * 14]
    method = {"": planemark(Finder(targets, threads=1))}
    summary = run_methods(method, scene_examples(rows, targets))[""].summary
    assert summary["found"] >= 90
    assert summary["wrong"] == 0


def test_every_copy_is_found_down_to_six_percent_beside_a_large_one(astronaut, coffee):
    places = [box_corners(x, y, x + 109, y + 73) for x in range(20, 1500, 130) for y in (30, 150)]
    photo = laid(astronaut, box_corners(400, 300, 1200, 1100), ground((1600, 1200)))
    for corners_xy in places:
        photo = laid(coffee, corners_xy, photo)
    aligner = Finder([astronaut, coffee])
    found = [one for one in aligner.align(photo) if one.verdict == "aligned"]
    assert sorted(one.target for one in found) == ["astronaut"] + ["coffee"] * len(places)
    assert max(min(corner_error(one.corners, xy) for one in found) for xy in places) < 1
    assert [len(aligner.align(photo, most)) for most in (1, 5)] == [1, 5]
    with pytest.raises(PlanemarkError, match="Give 1 or more"):
        aligner.align(photo, most=0)


def test_a_panorama_is_searched_in_tiles(astronaut):
    photo, places = np.tile(ground((1000, 1000)), (1, 6, 1)), range(150, 5900, 470)
    assert sum(map(len, search_views((6000, 1000), False))) > 4
    for x in places:
        square = photo[450:520, x : x + 70]
        square[:] = resize(astronaut.image, (70, 70))
    found = Finder([astronaut]).align(photo)
    assert sorted(round(one.corners[0, 0] + 0.4) for one in found) == list(places)


def test_tiles_cover_a_picture_of_any_shape():
    for wh in [(1, 1), (40, 900), (4000, 3000), (20000, 900), (9000, 9000)]:
        finest = [views[0] for views in search_views(wh, False)][-1]
        far_xy = project(finest.source_from_view, [np.subtract(finest.wh, 0.5)])[0]
        assert far_xy == pytest.approx(np.subtract(wh, 0.5))
        assert max(finest.wh) <= 1024


def test_editions_that_differ_in_one_number_get_their_own_names(tmp_path):
    editions = [label(tmp_path, dose) for dose in ("250", "350", "500", "200")]
    aligner = Finder(editions)
    for shown in editions:
        (found,) = aligner.align(cv2.GaussianBlur(pasted(shown.image, TILTED), (0, 0), 1))
        assert (found.target, found.verdict) == (shown.name, "aligned")
    hidden = editions[0].image.copy()
    hidden[300:400, 160:330] = 90
    (found,) = aligner.align(pasted(hidden, TILTED))
    assert "cannot be told from" in found.reason
    assert aligner.only(editions[:1]).align(pasted(editions[1].image, TILTED)) == []


def test_one_of_many_targets_is_found_through_the_index(tmp_path, backgrounds, coffee):
    others = []
    for index in range(60):
        made_up = picture(np.random.default_rng([7, index]), Materials.of_photos(backgrounds))
        Image.fromarray(made_up).save(tmp_path / f"{index}.png")
        others.append(render_target(Source(tmp_path / f"{index}.png", str(index), "photo")))
    (found,) = Finder([*others, coffee]).align(laid(coffee, TILTED / 4, ground()))
    assert (found.target, found.verdict) == ("coffee", "aligned")


def test_a_project_follows_its_folder_and_describes_each_target_once(empty, tmp_path, monkeypatch):
    empty.add_examples("astronaut.jpg", "coffee.jpg")
    visit = save_visit(tmp_path / "visit.png")
    with monkeypatch.context() as patch:
        patch.setattr(anchors, "describe", lambda *_: pytest.fail("described again"))
        assert [one.target for one in open_project(empty.project).align(visit)] == ["astronaut"]
        for file in empty.project.targets.glob("astronaut.*"):
            file.unlink()
        assert open_project(empty.project).align(visit) == []
    (empty.project.targets / "coffee.jpg").write_bytes(
        (REPOSITORY / "targets/astronaut.jpg").read_bytes()
    )
    assert [one.target for one in open_project(empty.project).align(visit)] == ["coffee"]


def test_a_damaged_cache_is_made_again(empty, tmp_path):
    empty.add_examples("astronaut.jpg")
    for file in filter(lambda path: path.is_file(), empty.project.scratch.rglob("*")):
        file.write_bytes(file.read_bytes()[:200])
    (found,) = open_project(empty.project).align(save_visit(tmp_path / "visit.png"))
    assert corner_error(found.corners, TILTED) < 0.3


def test_blas_gets_its_threads_back_when_the_last_search_ends():
    def counts():
        return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = counts(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() == {1}
        assert counts() == before != {1}
