"""How a project with no training bears a thousand targets."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.costs import HERE, cost_of, heading, new_project, row
from benchmarks.inputs import BACKGROUNDS, SEED, kept
from pipeline_core.media.images import encode, over
from pipeline_core.store.params import load_params
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.pictures import picture
from pipeline_core.synthesis.scenes import scene
from pipeline_core.targets.render import Source, render_target

FEW, MANY, PHOTOS = 23, 1000, 69
OPENING = """
import time
from pipeline_core.apps.opening import open_project
from pipeline_core.store.project import Project
started = time.perf_counter()
open_project(Project.here())
print(time.perf_counter() - started)
"""


@kept
def posters(folder: Path, count: int) -> None:
    materials = Materials.of_photos(BACKGROUNDS)
    for index in range(count):
        rgba = picture(np.random.default_rng([SEED, 2, index]), materials, 448)
        (folder / f"{index}.jpg").write_bytes(encode(over(rgba, 255), "JPEG"))
        (folder / f"{index}.yaml").write_text("kind: photo\n")


@kept
def scenes(folder: Path, count: int) -> None:
    """Of 3 megapixels, each named after the one of the first targets that it shows."""
    params = load_params(HERE.parent / "params.yaml", "quick").synthesize
    params = params.model_copy(update={"scene_side": 2048})
    for index in range(count):
        name = str(index % FEW)
        target = render_target(Source(posters(MANY) / f"{name}.jpg", name, "photo"))
        shown = scene(np.random.default_rng([SEED, 3, index]), target, BACKGROUNDS, params)
        (folder / f"{name}-{index}.jpg").write_bytes(shown.encoded)


def main() -> None:
    heading("Targets", "First opening", "Later ones", "A photo", "Named", "`align` of them all")
    for count in (FEW, MANY):
        project = new_project("many", "quick")
        for file in posters(MANY).iterdir():
            if int(file.stem) < count:
                (project.targets / file.name).write_bytes(file.read_bytes())
        first, later = (
            float(cost_of(project.root, sys.executable, "-c", OPENING).lines[-1][1]) for _ in "12"
        )
        whole = cost_of(
            project.root, "planemark", "align", scenes(PHOTOS), "--json", "--threads", 1
        )
        lines = [json.loads(line) for _, line in whole.lines if line.startswith("{")]
        ms = np.median(list({line["photo"]: line["ms"] for line in lines}.values()))
        named = sum(
            line["verdict"] == "aligned"
            and Path(line["photo"]).name.startswith(f"{line['target']}-")
            for line in lines
        )
        row(
            count, f"{first:.1f} s", f"{later:.2f} s", f"{ms:.0f} ms", f"{named} of {PHOTOS}", whole
        )
