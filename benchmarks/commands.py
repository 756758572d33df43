"""Each command that uses a model, from its start to its end, beside SIFT."""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import inputs
from benchmarks.costs import HERE, TIMES, WORK, cost_of, growth, growth_heading, new_project, row
from benchmarks.inputs import REFERENCE, photos, references
from benchmarks.repro import trained
from pipeline_core.apps.filing import file_capture
from pipeline_core.store.project import Project
from planemark import Aligner

Arguments = Callable[[int], Sequence[object]]


def clip(times: int) -> Path:
    return inputs.video(60 * times) / "clip.mp4"


def with_captures(project: Project, count: int) -> str:
    shutil.rmtree(project.history, ignore_errors=True)
    aligner = Aligner.load(project.champion)
    for index in range(count):
        photo = photos(20) / f"{index % 2}.jpg"
        file_capture(project.history, photo.read_bytes(), aligner.align(photo)[0])
    return REFERENCE.stem


def main() -> None:
    project, out = trained(), ["--out", WORK / "out"]

    def ours(what: str, grows_in: str, arguments: Arguments) -> None:
        costs = []
        for times in TIMES:
            shutil.rmtree(WORK / "out", ignore_errors=True)
            words = [word for word in what.split() if word != "--out"]
            command = [*words, *arguments(times), *(out if "--out" in what else [])]
            costs.append(cost_of(project.root, "planemark", *command))
        growth(f"`{what}`", grows_in, costs)

    def peer(grows_in: str, path: Callable[[int], Path], sizes: Sequence[int] = TIMES) -> None:
        costs = [cost_of(WORK, sys.executable, HERE / "peer.py", REFERENCE, path(n)) for n in sizes]
        row("SIFT, told the target", grows_in, *[*costs, ""][:2], "")

    def two(times: int) -> list[Path]:
        return [photos(20, times) / name for name in ("0.jpg", "1.jpg")]

    growth_heading()
    for what, more in (("--help", []), ("init --examples", [WORK / "made"])):
        shutil.rmtree(WORK / "made", ignore_errors=True)
        row(f"`{what}`", "", cost_of(WORK, "planemark", *what.split(), *more), "", "")
    ours("align", "20 photos", lambda n: [photos(20 * n)])
    peer("20 photos", lambda n: photos(20 * n), [1])
    ours("align", "1.2 megapixels", lambda n: [photos(20, n)])
    peer("1.2 megapixels", lambda n: photos(20, n))
    ours("align --most 1", "20 photos", lambda n: [photos(20 * n)])
    ours("align --out", "20 photos", lambda n: [photos(20 * n)])
    ours("align --out", "1.2 megapixels", lambda n: [photos(20, n)])
    ours("align --reference", "1.2 megapixels", lambda n: [REFERENCE, photos(20, n)])
    ours("align", "60 frames", lambda n: [clip(n)])
    ours("evaluate", "5 photos", lambda n: [photos(5 * n) / "truth.json"])
    ours("track", "60 frames", lambda n: [clip(n)])
    peer("60 frames", clip, [1])
    ours("track --out", "60 frames", lambda n: [clip(n)])
    ours("compare --out", "1.2 megapixels", two)
    ours("compare --out", "3 captures", lambda n: [with_captures(project, 3 * n)])
    ours("match --out", "1.2 megapixels", two)
    ours("match --pairs", "4 pairs", lambda n: [photos(4 * n) / "pairs.csv"])
    guide = cost_of(project.root, "planemark", "guide", "--port", 0, until="http://")
    row("`guide`, until it serves", "", guide, "", "")
    ours("harvest", "60 frames", lambda n: [clip(n)])
    _untrained()


def _untrained() -> None:
    adding, aligning, large = [], [], []
    for times in TIMES:
        root = new_project("untrained", "quick").root
        adding.append(cost_of(root, "planemark", "add", *references(5 * times).iterdir()))
        cost_of(root, "planemark", "add", REFERENCE)
        aligning.append(cost_of(root, "planemark", "align", photos(20)))
        picture = references(1, times) / "poster-0.jpg"
        large.append(cost_of(root, "planemark", "add", picture, "--name", "large"))
    growth("`add`", "5 targets", adding)
    growth("`add` of one more", "targets and pixels", large)
    growth("`align`, untrained", "5 targets", aligning)
