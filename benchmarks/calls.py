"""The Python API: the median of several calls, on decoded pictures, beside SIFT."""

import sys
from dataclasses import replace

from benchmarks.costs import HERE, TIMES, Cost, cost_of, growth, growth_heading
from benchmarks.inputs import REFERENCE, photos
from benchmarks.repro import trained

SCRIPT = """
import statistics, sys, time
from pipeline_core.media.images import read_rgb
from planemark import Aligner, Matcher, Tracker
from benchmarks.peer import sift_aligner
model, pairs, reference, folder = sys.argv[1:]
times, first = [], read_rgb(folder + "/0.jpg")
call = {call}
for index in range(9):
    picture = read_rgb(f"{{folder}}/{{index}}.jpg")
    started = time.perf_counter()
    call(picture)
    times.append(time.perf_counter() - started)
print(statistics.median(times))
"""
CALLS = {
    "`Aligner.load`": "lambda _: Aligner.load(model)",
    "`Aligner.add`, and the index": "lambda picture: Aligner.from_reference(picture).finder",
    "`Aligner.align`": "Aligner.load(model).align",
    "The same, from a reference": "Aligner.from_reference(reference).align",
    "SIFT, told the target": "sift_aligner(reference)",
    "`Alignment.rectified`": "lambda _, one=Aligner.load(model).align(first)[0]: one.rectified()",
    "`Tracker.track`": "lambda _, tracker=Tracker.load(model): tracker.track(first)",
    "`Matcher.match`": "lambda picture, matcher=Matcher.load(pairs): matcher.match(first, picture)",
}


def main() -> None:
    project = trained()

    def timed(call: str, times: int) -> Cost:
        paths = [project.champion, project.pairs, REFERENCE, photos(20, times)]
        cost = cost_of(HERE.parent, sys.executable, "-c", SCRIPT.format(call=call), *paths)
        return replace(cost, seconds=float(cost.lines[-1][1]))

    growth_heading()
    for what, call in CALLS.items():
        growth(what, "1.2 megapixels", [timed(call, times) for times in TIMES])
