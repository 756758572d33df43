"""Large batches: lists, workers, stops, and an --out folder that holds one run."""

import csv
import errno
import io
import json
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from pyarrow import parquet
from support import REPOSITORY, Workspace, save_visit, wait_for

from pipeline_core.apps.batch import journal, results
from pipeline_core.apps.batch.batch import Crew, Work, align_files
from pipeline_core.apps.batch.gallery import RectifiedSize
from pipeline_core.apps.batch.inputs import listed_in
from pipeline_core.apps.listing import Listing
from pipeline_core.apps.survey.places import Trip
from pipeline_core.targets.render import Source
from pipeline_core.targets.sources import add_sources
from planemark import Aligner

ASTRONAUT = REPOSITORY / "targets/astronaut.jpg"
ALIGN = ("planemark", "align", "photos", "--reference", ASTRONAUT, "--json")


@pytest.fixture
def place(tmp_path):
    (tmp_path / "work/photos").mkdir(parents=True)
    yield (made := Workspace(tmp_path / "work"))
    made.end_processes()


def photos(place, count):
    first = save_visit(place.root / "photos/000.jpg")
    others = (first.with_stem(f"{number:03}") for number in range(1, count))
    return [first, *(Path(shutil.copy(first, other)) for other in others)]


@pytest.fixture(scope="module")
def work():
    return Work(Aligner.from_reference(ASTRONAUT, threads=1).finder, size=RectifiedSize())


def run(work, files, out, crew=None):
    align_files(work, files, crew, Listing(printed := io.StringIO(), "json"), out, Trip())
    return [json.loads(line) for line in printed.getvalue().splitlines()]


def table(out):
    return list(csv.DictReader((out / "results.csv").read_text("utf-8-sig").splitlines()))


def pictures(out):
    return sorted(path.relative_to(out).as_posix() for path in out.glob("[!.]*/[!.]*"))


def test_a_list_and_a_folders_videos_go_into_one_table(place, clip):
    shutil.copy(clip, place.root / "photos")
    save_visit(place.root / "é one.png")
    (place.root / "list.txt").write_text('"é one.png"\r\n\r\nmissing.jpg', "utf-16")
    place.call(*ALIGN, "--from-file", "list.txt", "--out", "out", "--no-pictures", status=1)
    rows = parquet.read_table(place.root / "out/results.parquet").to_pylist()
    assert [(row["photo"], row["frame"], row["verdict"]) for row in rows] == [
        *(("photos/clip.mp4", frame, "aligned") for frame in (0, 6, 12, 18)),
        ("é one.png", None, "aligned"),
        ("missing.jpg", None, "error"),
    ]
    assert rows[4]["tl_x"] == pytest.approx(250, abs=0.5)
    assert pictures(place.root / "out") == []


def test_a_list_may_have_a_byte_order_mark_and_any_line_ends(tmp_path):
    (tmp_path / "list").write_text("a.jpg \rb c.jpg\n", "utf-8-sig")
    assert listed_in(tmp_path / "list") == [Path("a.jpg"), Path("b c.jpg")]


def test_a_killed_batch_goes_on_and_a_second_is_kept_out(place):
    names, out = [f"photos/{path.name}" for path in photos(place, 40)], place.root / "out"
    first = place.start(*ALIGN, "--out", "out")
    wait_for(lambda: first.output().count("\n") > 5, pause=0.02)
    os.killpg(first.pid, signal.SIGSTOP)
    assert "Another command" in place.call(*ALIGN, "--out", "out", status=2).stderr
    os.killpg(first.pid, signal.SIGKILL)
    assert not (out / "results.csv").exists()

    printed = place.call(*ALIGN, "--out", "out").stdout
    # With the same times, so they were not aligned again.
    assert printed.startswith(first.output().rpartition("\n")[0])
    assert [row["photo"] for row in table(out)] == names
    assert len(pictures(out)) == 2 * len(names)


def test_a_rerun_keeps_only_what_is_still_true(place, work):
    files, out = photos(place, 4), place.root / "out"
    before = run(work, files, out)
    (out / "rectified/mine.png").write_text("a user's")
    (out / "overlays/001.jpg").write_bytes(b"")
    shutil.copy(REPOSITORY / "backgrounds/fig.jpg", files[2])
    after = run(work, files[:3], out)
    assert after[0] == before[0]
    assert [row["verdict"] for row in table(out)] == ["aligned", "aligned", "absent"]
    assert (out / "overlays/001.jpg").stat().st_size > 1000
    overlays = [f"overlays/00{number}.jpg" for number in range(3)]
    rectified = [f"rectified/00{number}.astronaut.png" for number in range(2)]
    assert pictures(out) == [*overlays, *rectified, "rectified/mine.png"]

    assert run(work, [place.root / "typo.jpg"], out)[0]["verdict"] == "error"
    assert len(table(out)) == 3
    run(Work(work.finder), files[:1], out)
    assert pictures(out) == ["rectified/mine.png"]


def test_a_full_disk_leaves_no_table_of_the_run_before(place, work, monkeypatch):
    files, out = photos(place, 2), place.root / "out"
    run(work, files[:1], out)
    with monkeypatch.context() as patch:
        patch.setattr(
            journal, "write_bytes", lambda _, content: Path("/dev/full").write_bytes(content)
        )
        with pytest.raises(OSError, match="No space"):
            run(work, files[1:], out)
    assert [path for path in out.rglob("[!.]*") if path.is_file()] == []
    assert [line["verdict"] for line in run(work, files[1:], out)] == ["aligned"]


def test_the_page_counts_verdicts_and_is_cut_into_pages(place, work, monkeypatch):
    monkeypatch.setattr(results, "CARDS_ON_A_PAGE", 2)
    files, out = [*photos(place, 4), place.root / "gone.jpg"], place.root / "out"
    run(work, files, out)
    page = (out / "index.html").read_text()
    counts = re.findall(r"<b>(\d+)</b> (\w+)", page)
    assert counts[:4] == [("4", "aligned"), ("0", "uncertain"), ("0", "absent"), ("1", "error")]
    assert re.findall(r"(\w+\.jpg)</b>", page) == ["gone.jpg", "000.jpg"]
    assert "003.jpg" in (out / "pages/3.html").read_text()
    run(work, files[:1], out)
    assert not (out / "pages").exists()


class Greedy(Work):
    """One photo is refused its memory, and for another the system kills the worker."""

    def __call__(self, shot):
        if shot.result.path.stem == "001":
            os.kill(os.getpid(), signal.SIGKILL)
        if shot.result.path.stem == "002":
            shot = shot._replace(picture=np.broadcast_to(np.uint8(0), (2**23, 2**23, 3)))
        return super().__call__(shot)


def test_a_photo_that_runs_out_of_memory_costs_one_line(place, work):
    lines = run(Greedy(work.finder), photos(place, 8), None, Crew(2, None))
    assert [line["verdict"] for line in lines] == ["aligned", "error", "error", *["aligned"] * 5]
    assert all("more memory" in line["reason"] for line in lines[1:3])


def test_ray_gives_the_same_results_though_a_worker_is_killed(place):
    def workers():
        with suppress(psutil.Error):
            return [one for one in place.processes() if one.name().startswith("ray::_do")]

    def without_times(printed):
        lines = (json.loads(line) for line in printed.splitlines() if line.startswith("{"))
        return [line | {"ms": 0} for line in lines]

    photos(place, 30)
    on_ray = place.start(*ALIGN, "--ray", "local", "--threads", "2")
    wait_for(lambda: '"aligned"' in on_ray.output())
    wait_for(workers, 30, 0.01)[0].kill()
    assert on_ray.wait(200) == 0
    assert without_times(on_ray.output()) == without_times(place.call(*ALIGN).stdout)


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
def test_adding_on_a_full_disk_adds_none(tmp_path, monkeypatch, step):
    real = getattr(Path, step)

    def until_full(path, *more):
        if ("second" if step == "write_bytes" else "first") in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, *more)

    monkeypatch.setattr(Path, step, until_full)
    with pytest.raises(OSError, match="No space"):
        add_sources([Source(ASTRONAUT, "first"), Source(ASTRONAUT, "second")], tmp_path)
    assert list(tmp_path.iterdir()) == []
