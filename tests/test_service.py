"""`planemark serve`, called over loopback as a client would."""

import io
import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from servers import serving
from support import REPOSITORY, TILTED, Workspace, corner_error, pasted, wait_for

from pipeline_core.files import whole_folder
from pipeline_core.media.images import encode, read_rgb
from pipeline_core.store.model import shipped_model, write_model

ASTRONAUT, COFFEE = (REPOSITORY / f"targets/{name}.jpg" for name in ("astronaut", "coffee"))
PIXELS = pasted(read_rgb(ASTRONAUT), TILTED)
PHOTO = {"photo": ("visit.png", encode(PIXELS))}
TOKEN = "a token of enough letters"


def add(client, path, **said):
    return client.post("/targets", files={"picture": (path.name, path.read_bytes())}, data=said)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Outside any project."""
    place = Workspace(tmp_path_factory.mktemp("service"))
    with serving(place, "serve", "--threads", "1", "--most-mb", "3", "--queue", "2") as made:
        assert made.post("/align", files=PHOTO).status_code == 409
        regions = json.dumps({"helmet": [300, 350, 500, 500]})
        assert add(made, ASTRONAUT, size_mm="400x400", regions=regions).status_code == 201
        made.place = place
        yield made


def test_it_aligns_rectifies_and_compares(client):
    (line,) = client.post("/align", files=PHOTO).json()
    assert (line["photo"], line["target"], [*line["regions"]]) == (
        "visit.png",
        "astronaut",
        ["helmet"],
    )
    assert corner_error(line["corners"], TILTED) < 0.5
    front = client.post("/rectify", files=PHOTO, params={"dpi": 25.4})
    assert Image.open(io.BytesIO(front.content)).size == (400, 400)

    holed = PIXELS.copy()
    holed[300:320, 330:350] = (0, 200, 0)
    pair = {"before": encode(PIXELS), "after": encode(holed)}
    for said, target in (({}, "astronaut"), ({"box": "260,170,540,450"}, "before")):
        (compared,) = client.post("/compare", files=pair, data=said).json()
        assert (compared["target"], len(compared["changed"])) == (target, 1)


def test_targets_are_listed_added_and_removed(client):
    assert add(client, REPOSITORY / "targets/arrow-left.svg", name="<b>").status_code == 422
    assert add(client, REPOSITORY / "targets/arrow-left.svg", name="½ left").status_code == 201
    listed = {one["name"]: one["kind"] for one in client.get("/targets").json()}
    assert listed == {"astronaut": "photo", "½ left": "shape"}
    assert [client.delete("/targets/½ LEFT").status_code for _ in range(2)] == [204, 404]


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"files": {"photo": ("a.jpg", b"text")}}, 422, "a.jpg is not a picture"),
        ({"files": {"picture": b"1"}}, 422, "photo: Field required"),
        ({"files": {"photo": bytes(4 << 20)}}, 413, "3 MB at most"),
        ({"files": PHOTO, "headers": {"Origin": "https://example.com"}}, 403, "127.0.0.1"),
        ({"files": PHOTO, "headers": {"Host": "example.com:8700"}}, 403, "127.0.0.1"),
    ],
)
def test_a_bad_request_is_told_why(client, request_, status, message):
    answer = client.post("/align", **request_)
    assert answer.status_code == status
    assert message in answer.json()["error"]


def test_a_full_queue_refuses_at_once_and_health_still_answers(client):
    start = b"POST /align HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
    start += b"Content-Type: multipart/form-data; boundary=x\r\n\r\n"
    address = client.base_url.host, client.base_url.port
    with socket.create_connection(address) as first, socket.create_connection(address) as second:
        first.send(start), second.send(start)
        wait_for(lambda: client.post("/align").status_code == 503, 10)
        assert client.get("/health").json() == {"status": "ok"}
    wait_for(lambda: client.post("/align", files=PHOTO).is_success, 10)


def test_a_killed_worker_costs_no_request(client):
    for process in client.place.processes():
        if "spawn_main" in " ".join(process.cmdline()):
            process.kill()
    assert client.post("/align", files=PHOTO).json()[0]["verdict"] == "aligned"


def test_the_page_needs_no_network(client):
    files = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert [client.get(file).status_code for file in files if file.startswith("/")] == [200] * 3
    assert {"/align", "/compare", "/targets"} < set(client.get("/openapi.json").json()["paths"])


def test_another_address_needs_a_token(empty):
    assert "PLANEMARK_TOKEN" in empty.planemark("serve", "--host", "0.0.0.0", status=2).stderr


def test_a_project_changes_under_load_and_no_request_fails(empty):
    shutil.copy(ASTRONAUT, empty.project.targets)
    empty.variables["PLANEMARK_TOKEN"] = TOKEN
    with serving(empty, "serve") as client, ThreadPoolExecutor(4) as pool:
        assert [client.get(path).status_code for path in ("/targets", "/health")] == [401, 200]
        client.headers["Authorization"] = f"Bearer {TOKEN}"

        def aligned(_=None):
            (line,) = client.post("/align", files=PHOTO).raise_for_status().json()
            return line["error_px"]

        before, load = aligned(), pool.map(aligned, range(40))
        assert add(client, COFFEE, box="20,20,400,300").status_code == 201
        assert "box:" in (empty.project.targets / "coffee.yaml").read_text()
        assert client.delete("/targets/coffee").status_code == 204
        # A champion that can be told by its error bars.
        model = shipped_model()
        wider = replace(model.calibration, error_scales={"photo": 50, "shape": 1})
        with whole_folder(empty.project.champion) as folder:
            write_model(replace(model, calibration=wider), folder)
        assert aligned() > 10 * before
        assert np.isfinite(list(load)).all()
    (kept,) = empty.project.removed.glob("*/coffee.jpg")
    assert kept.read_bytes() == COFFEE.read_bytes()
