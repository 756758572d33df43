"""The commands that need no training."""

import csv
import io
import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, TILTED, corner_error, free_port, ground, save_visit

from pipeline_core.media.images import read_rgb
from pipeline_core.media.typed_files import set_yaml_value
from pipeline_core.store.params import load_params
from tasks import scaffold

ASTRONAUT = REPOSITORY / "targets/astronaut.jpg"


@pytest.fixture
def photos(empty):
    (folder := empty.root / "photos").mkdir()
    save_visit(folder / "a visit.PNG")
    Image.fromarray(ground()).save(folder / "b.jpg")
    (folder / "c.jpg").write_text("not a picture")
    (folder / "notes.txt").touch()
    return folder


def test_a_target_just_added_is_aligned_and_a_bad_file_costs_one_line(empty, photos):
    empty.planemark("add", ASTRONAUT, "--name", "eileen")
    found, absent, failed = empty.align(photos, status=1)
    assert (found["verdict"], found["target"]) == ("aligned", "eileen")
    assert corner_error(found["corners"], TILTED) < 0.3
    assert (absent["verdict"], failed["verdict"]) == ("absent", "error")
    assert "c.jpg is not a picture" in failed["reason"]
    assert found.keys() | {"reason", "reason_code"} == absent.keys()


def test_most_stops_at_so_many_copies(empty):
    twice = np.hstack([read_rgb(ASTRONAUT)] * 2)
    Image.fromarray(twice).save(empty.root / "twice.png")
    arguments = ["twice.png", "--reference", ASTRONAUT]
    assert [len(empty.align(*arguments, *more)) for more in ([], ["--most", 1])] == [2, 1]


def test_names_stay_text_and_equal_names_stay_apart(empty, photos):
    for folder in ("=1+1", "<b>"):
        (empty.root / folder).mkdir()
        shutil.copy(photos / "a visit.PNG", empty.root / folder)
    arguments = ["=1+1", "<b>", photos / "b.jpg", "--reference", ASTRONAUT, "--out", "out", "--csv"]
    rows = list(csv.DictReader(io.StringIO(empty.planemark("align", *arguments).stdout)))
    assert rows[0]["photo"] == "'=1+1/a visit.PNG"
    assert float(rows[0]["tr_x"]) == pytest.approx(610, abs=0.5)
    page = (empty.root / "out/index.html").read_text()
    assert page.index("b.jpg") < page.index("&lt;b&gt;/a visit.PNG")
    assert len(list((empty.root / "out/rectified").iterdir())) == 2


def test_results_never_overwrite_a_users_files(empty, photos):
    (photos / "index.html").write_text("mine")
    done = empty.planemark("align", photos, "--reference", ASTRONAUT, "--out", photos, status=2)
    assert "index.html is not Planemark's" in done.stderr
    assert (photos / "index.html").read_text() == "mine"


def test_evaluate_scores_a_labelled_set_beside_the_peers(empty, photos):
    truth = {
        "targets": [{"name": "a", "reference": str(ASTRONAUT), "box": [0, 0, 511, 511]}],
        "photos": [
            {"file": "a visit.PNG", "target": "a", "corners": TILTED.tolist()},
            {"file": "b.jpg", "target": "a", "corners": TILTED.tolist()},
        ],
    }
    (photos / "truth.json").write_text(json.dumps(truth))
    empty.planemark("add", photos / "truth.json")
    figures = json.loads(empty.planemark("evaluate", photos / "truth.json", "--json").stdout)
    assert list(figures) == ["planemark", "pass1", "pass2", "sift", "orb"]
    assert [figures[method]["found"] for method in ("planemark", "sift", "orb")] == [50] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", ASTRONAUT, "--box", "0,0,600,600"], "outside the 512x512 image"),
        (["add", ASTRONAUT, "--box", "0,0,60"], "box"),
        (["add", "missing.jpg"], "missing.jpg cannot be read"),
        (["add", "missing.svg"], "missing.svg cannot be read"),
        (["stage", "rendr", "smoke"], "no stage rendr"),
        (["init", "."], "exists already"),
        (["align", ASTRONAUT], "no target to look for"),
        (["align", ASTRONAUT, "--model", "nowhere"], "nowhere is not a model"),
        (["run", "--profile", "quik"], "Did you mean quick"),
        (["schedule", "--cron", "nightly"], "not a cron line"),
        (["schedule", "--cron", "0 2 * * *", "--timezone", "Mars"], "not a time zone"),
        (["promote", "7"], "no version 7"),
    ],
)
def test_a_mistake_ends_in_one_message(empty, arguments, message):
    (line,) = empty.planemark(*arguments, status=2).stderr.splitlines()
    assert message in line


def test_a_project_that_dvc_cannot_open_is_named(empty):
    (empty.root / "dvc.yaml").write_text("stages: [")
    printed = empty.planemark("run", status=2).stderr
    assert "dvc.yaml" in printed.splitlines()[-1]
    assert "Traceback" not in printed


@pytest.mark.parametrize("variable", ["PREFECT_API_URL", "MLFLOW_TRACKING_URI"])
def test_a_server_that_is_down_is_named(empty, variable):
    empty.variables |= {variable: f"http://127.0.0.1:{free_port()}"}
    empty.variables |= {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    done = empty.planemark("run" if "PREFECT" in variable else "ui", status=None)
    (line,) = done.stderr.splitlines()
    assert variable in line


def test_a_new_project_inherits_no_run_of_the_checkout(tmp_path, monkeypatch):
    template = scaffold.create_project(tmp_path / "checkout", examples=True).root
    (template / "targets/private.jpg").write_text("a user's own")
    set_yaml_value(template / "params.yaml", ["profile"], "smoke")
    monkeypatch.setattr(scaffold, "TEMPLATE", template)
    params = load_params(scaffold.create_project(tmp_path / "new", examples=True).params)
    assert not (tmp_path / "new/targets/private.jpg").exists()
    assert params.profile == "quick"


def test_aligning_imports_no_training_library(empty, photos):
    script = (
        "import sys; from planemark import Aligner; "
        f"assert Aligner.from_reference({str(ASTRONAUT)!r}).align('photos/a visit.PNG'); "
        "print(*{'torch', 'mlflow', 'dvc', 'prefect', 'pydantic', 'pyarrow'} & set(sys.modules))"
    )
    assert empty.call(sys.executable, "-c", script).stdout.strip() == ""


def test_regions_come_back_as_polygons_and_crops_and_the_box_is_previewed(empty, photos):
    regions = ["--region", "../face=170,60,290,200", "--region", "flag=0,0,511,0,0,511"]
    assert "a good reference" in empty.planemark("add", ASTRONAUT, *regions).stderr
    assert (empty.root / "previews/astronaut.jpg").is_file()
    (found,) = empty.align(photos / "a visit.PNG", "--out", "out")
    assert corner_error(found["regions"]["flag"], TILTED[[0, 1, 3]]) < 0.3
    crop = read_rgb(empty.root / "out/regions/a visit.astronaut/___face.png").astype(int)
    assert abs(crop - read_rgb(ASTRONAUT)[60:201, 170:291]).mean() < 7
    assert "too like astronaut" in empty.planemark("add", ASTRONAUT, "--name", "twin").stderr
    outside = empty.planemark("add", ASTRONAUT, "--name", "b", "--region", "a=0,0,900,9", status=2)
    assert "the region a lies outside" in outside.stderr
