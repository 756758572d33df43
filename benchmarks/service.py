"""`planemark serve` under load, while its champion and its targets change, beside a batch."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from typing import Any

import httpx
import psutil

from benchmarks.costs import cost_of, heading, row
from benchmarks.inputs import photos, posters_project, references
from pipeline_core.files import whole_folder
from pipeline_core.store.model import shipped_model, write_model
from pipeline_core.store.project import Project
from tasks.tools import environment

CLIENTS, MINUTES, BATCH = 16, 5, 200


def main() -> None:
    project = posters_project()
    batch = cost_of(project.root, "planemark", "align", photos(BATCH))
    command, place = ["planemark", "serve", "--port", "0"], project.root
    server = psutil.Popen(command, cwd=place, env=environment(), stderr=subprocess.PIPE, text=True)
    try:
        (address,) = re.findall(r"http://[\d.:]+", server.stderr.readline())
        with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
            statuses, megabytes = _load(client, project, server)
    finally:
        server.terminate()
    heading("What", "Figure")
    row("`align` on a folder", f"{BATCH / batch.seconds:.1f} photos/s")
    row("`serve`", f"{len(statuses) / MINUTES / 60:.1f} photos/s")
    row("Failed requests", f"{sum(status != 200 for status in statuses)} of {len(statuses)}")
    row("Memory of all its processes, each half minute", f"{megabytes} MB")


def _load(client: httpx.Client, project: Project, server: Any) -> tuple[list[int], list[int]]:
    end, jpegs = time.monotonic() + 60 * MINUTES, [p.read_bytes() for p in photos(20).glob("*.jpg")]
    statuses, megabytes = [], []

    def call(_: int) -> None:
        for jpeg in cycle(jpegs):
            if time.monotonic() > end:
                return
            statuses.append(client.post("/align", files={"photo": jpeg}).status_code)

    with ThreadPoolExecutor(CLIENTS) as pool:
        calls = pool.map(call, range(CLIENTS))
        for turn in range(2 * MINUTES):
            time.sleep(max(0, end - 30 * (2 * MINUTES - 1 - turn) - time.monotonic()))
            family = [server, *server.children()]
            megabytes.append(sum(process.memory_info().rss for process in family) >> 20)
            if turn == 3:
                with whole_folder(project.champion) as folder:
                    write_model(replace(shipped_model(), made_from={"turn": turn}), folder)
            elif turn % 4 == 1:
                client.delete("/targets/passing").raise_for_status()
            elif turn % 4 == 0:
                picture = {"picture": (references(23) / "poster-22.jpg").read_bytes()}
                client.post("/targets", files=picture, data={"name": "passing"}).raise_for_status()
        list(calls)
    return statuses, megabytes
