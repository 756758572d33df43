"""Large batches: one that is killed twice, large photos beside SIFT, and Ray."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
from pyarrow import parquet

from benchmarks.costs import HERE, TIMES, WORK, cost_of, growth, growth_heading, heading, row
from benchmarks.inputs import REFERENCE, photos, posters_project, thumbnails
from tasks.tools import environment

MANY = 20_000


def main() -> None:
    root = posters_project().root
    heading("What", "Figure")
    large = photos(40, 10)
    ours, peer = ["planemark", "align", large], [sys.executable, HERE / "peer.py", REFERENCE, large]
    row("40 photos of 12 megapixels, 23 targets", cost_of(root, *ours))
    row("SIFT, told the target", cost_of(root, *peer))
    _killed_twice(WORK / "out")
    print()
    growth_heading()
    for options in ([], ["--ray", "local"]):
        costs = [cost_of(root, "planemark", "align", photos(20 * n), *options) for n in TIMES]
        growth(f"`{' '.join(['align', *options])}`", "20 photos", costs)


def _killed_twice(out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    command = ["planemark", "align", thumbnails(MANY), "--reference", REFERENCE, "--json"]
    command += ["--out", out, "--no-pictures"]
    earlier: list[bytes] = []
    for last in (MANY // 3, 2 * MANY // 3, MANY):
        started, lines, megabytes = time.monotonic(), [], []
        batch = psutil.Popen(
            command, env=environment(), stdout=subprocess.PIPE, start_new_session=True
        )
        for line in batch.stdout:
            lines.append(line)
            if len(lines) == len(earlier) + 1:
                going_on = time.monotonic() - started
            if len(lines) > len(earlier) and not len(lines) % 1000 and len(lines) < MANY:
                megabytes.append(max(p.memory_info().rss for p in [batch, *batch.children()]) >> 20)
            if len(lines) == last < MANY:
                os.killpg(batch.pid, signal.SIGKILL)
        batch.wait()
        again = sum(json.loads(a) != json.loads(b) for a, b in zip(earlier, lines, strict=False))
        seconds, earlier = time.monotonic() - started, lines
        row(
            f"To photo {last}",
            f"{seconds:.0f} s. The first new line after {going_on:.1f} s, {again} done again, "
            f"{megabytes} MB",
        )
    counts = Counter(parquet.read_table(out / "results.parquet")["photo"].to_pylist())
    row("Photos in the table, and the most rows of one", f"{len(counts)}, {max(counts.values())}")
