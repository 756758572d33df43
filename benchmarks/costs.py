"""What a command costs, and tables of how that grows."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from pipeline_core.media.typed_files import set_yaml_value
from pipeline_core.store.project import Project
from tasks.tools import environment

HERE = Path(__file__).resolve().parent
WORK = HERE.parent / ".planemark/bench"
# Each job is run as it is, and ten times as large.
TIMES = (1, 10)


@dataclass(frozen=True)
class Cost:
    seconds: float
    # Of the largest process.
    mb: float
    lines: list[tuple[float, str]]

    def __str__(self) -> str:
        time = f"{1e3 * self.seconds:.0f} ms" if self.seconds < 1 else f"{self.seconds:.1f} s"
        return f"{time}, {self.mb:.0f} MB"

    @property
    def output(self) -> str:
        return "".join(line for _, line in self.lines)


def cost_of(folder: Path, *command: object, until: str = "") -> Cost:
    done = subprocess.run(
        [sys.executable, "-S", str(HERE / "stopwatch.py"), until, *map(str, command)],
        cwd=folder,
        env=environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=True,
    )
    return Cost(**json.loads(done.stdout))


def new_project(name: str, profile: str, *options: str) -> Project:
    shutil.rmtree(WORK / name, ignore_errors=True)
    WORK.mkdir(parents=True, exist_ok=True)
    cost_of(WORK, "planemark", "init", name, *options)
    set_yaml_value(WORK / name / "params.yaml", ["profile"], profile)
    return Project(WORK / name)


def heading(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def growth_heading() -> None:
    heading("What", "Grows in", "Usual", "Ten times", "Growth in time")


def growth(what: str, grows_in: str, costs: list[Cost]) -> None:
    row(what, grows_in, *costs, f"{costs[1].seconds / costs[0].seconds:.1f}")
