"""The one object of the Python API."""

import io
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, TILTED, corner_error, pasted

from pipeline_core.media.images import encode, read_rgb
from planemark import Aligner, PlanemarkError

ASTRONAUT, COFFEE = (REPOSITORY / f"targets/{name}.jpg" for name in ("astronaut", "coffee"))
PHOTO = pasted(read_rgb(ASTRONAUT), TILTED)
FORMS = {
    "bytes": encode,
    "file": lambda pixels: io.BytesIO(encode(pixels)),
    "pil": Image.fromarray,
    "rgb": np.array,
    "bgr": lambda pixels: pixels[..., ::-1],
}


def found_in_photo(aligner):
    return [one.target for one in aligner.align(PHOTO) if one.verdict == "aligned"]


@pytest.fixture(scope="module")
def aligner():
    made = Aligner()
    made.add(ASTRONAUT, size_mm=(400, 400), regions={"helmet": np.array([300, 350, 500, 500])})
    return made


@pytest.mark.parametrize("form", FORMS)
def test_a_picture_may_come_in_any_form(aligner, form):
    own, bgr = Aligner(), form == "bgr"
    own.add(FORMS[form](read_rgb(ASTRONAUT)), "her", bgr=bgr)
    (found,) = own.align(FORMS[form](PHOTO), bgr=bgr)
    assert (found.target, found.verdict) == ("her", "aligned")
    assert found.corners == pytest.approx(aligner.align(PHOTO)[0].corners, abs=1e-6)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda a: a.add(PHOTO), "Give it a `name`"),
        (lambda a: a.add(COFFEE, "ASTRONAUT"), "already a target"),
        (lambda a: a.add(COFFEE, "../up"), "cannot be a file's name"),
        (lambda a: a.add(COFFEE, size_mm=(0, 3)), "size_mm"),
        (lambda a: a.remove("coffee"), "no target 'coffee'"),
        (lambda a: a.align(b"\0 no picture"), "is not a picture"),
        (lambda a: a.align(None), "Give a path, bytes"),
        (lambda a: Aligner().align(PHOTO), "no target to look for"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(aligner, mistake, message):
    with pytest.raises(PlanemarkError, match=message):
        mistake(aligner)
    assert aligner.names == ["astronaut"]


def test_a_saved_or_pickled_aligner_gives_the_same_answers(aligner, tmp_path):
    aligner.save(tmp_path / "model")
    aligner.save(tmp_path / "model")
    copies = [
        pickle.loads(pickle.dumps(one)) for one in (aligner, Aligner.load(tmp_path / "model"))
    ]
    shutil.rmtree(tmp_path / "model")
    for copy in copies:
        assert copy.align(PHOTO)[0].to_json() == aligner.align(PHOTO)[0].to_json()


def test_saving_overwrites_no_other_file(aligner, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(PlanemarkError, match=r"thesis\.txt is not part of a model"):
        aligner.save(tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_a_pickled_result_is_small_and_still_measures(aligner):
    (found,) = aligner.align(PHOTO)
    stored = pickle.dumps(found)
    assert len(stored) < 4000
    copy = pickle.loads(stored)
    assert pickle.loads(pickle.dumps(copy)).to_json() == found.to_json()
    assert copy.to_mm(TILTED[2:3]) == pytest.approx(np.array([[400, 400]]), abs=1)
    with pytest.raises(PlanemarkError, match="with_photo"):
        copy.rectified()
    assert copy.with_photo(PHOTO).crop("helmet") == found.crop("helmet")


def test_threads_align_while_targets_come_and_go():
    shared = Aligner.from_reference(ASTRONAUT)

    def change():
        for _ in range(4):
            assert shared.add(COFFEE) in shared.names
            found_in_photo(shared)
            shared.remove("coffee")

    with ThreadPoolExecutor(4) as pool:
        changing, results = pool.submit(change), list(pool.map(shared.align, [PHOTO] * 16))
    changing.result()
    assert max(corner_error(found.corners, TILTED) for (found,) in results) < 0.5


def test_a_project_is_followed_and_never_changed(empty):
    targets = empty.project.targets
    shutil.copy(COFFEE, targets)
    aligner = Aligner.load(empty.root)
    assert found_in_photo(aligner) == []
    shutil.copy(ASTRONAUT, targets)
    assert found_in_photo(aligner) == ["astronaut"]

    (targets / "half.jpg").write_bytes(COFFEE.read_bytes()[:900])
    with pytest.warns(UserWarning, match=r"half\.jpg cannot be read"):
        assert found_in_photo(aligner) == ["astronaut"]
    (targets / "half.jpg").unlink()
    aligner.remove("astronaut")
    assert found_in_photo(aligner) == []
    assert Aligner.load(empty.root).names == ["astronaut", "coffee"]


HOST = f"""
import os, cv2, faiss, PIL.Image
def state():
    threads = cv2.getNumThreads(), faiss.omp_get_max_threads()
    return dict(os.environ), PIL.Image.MAX_IMAGE_PIXELS, threads
faiss.omp_set_num_threads(3)
del os.environ["ORT_DISABLE_TELEMETRY"]
before = state()
from planemark import *
assert Aligner.from_reference({str(ASTRONAUT)!r}).align({str(ASTRONAUT)!r})
print(state() == before)
"""


def test_using_it_changes_nothing_in_the_host(empty):
    assert empty.call(sys.executable, "-c", HOST).stdout == "True\n"
