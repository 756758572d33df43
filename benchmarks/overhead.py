"""What DVC, Prefect and MLflow cost: `make bench`. Run it on an idle machine.

A stage's overhead is its task's time in the flow, less the time that the same work takes with none
of the three: `main` of the stage in a fresh interpreter, with no history.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pipeline_core.project import Project
from pipeline_core.typed_files import set_yaml_value
from tasks.environment import prepare_for_training
from tasks.tools import environment

BARE_STAGE = """
import importlib, os, sys
from pipeline_core.params import load_params
from pipeline_core.project import Project
from tasks.environment import quick_imports
from tasks.inputs import Inputs
from tasks.stage import Stage
project, name = Project.here(), sys.argv[1]
stage = Stage(project, load_params(project.params), Inputs.read(project, name, "smoke"))
with quick_imports():
    main = importlib.import_module(f"tasks.{name}").main
main(stage)
os._exit(0)
"""


def timed(folder: Path, *command: str) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=environment(), capture_output=True, text=True, check=True
    )
    return time.perf_counter() - started, done.stderr


def main() -> None:
    prepare_for_training()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        timed(root, "planemark", "init", ".", "--examples")
        set_yaml_value(Project(root).params, ["profile"], "smoke")
        whole, printed = timed(root, "planemark", "run")
        tasks = {name: float(s) for name, s in re.findall(r"(\w+): ran \(([\d.]+) s\)", printed)}
        del tasks["link_code"]
        print(f"{'stage':18}{'in the flow':>12}{'bare':>8}{'overhead':>10}")
        work = 0.0
        for name, seconds in tasks.items():
            bare, _ = timed(root, sys.executable, "-c", BARE_STAGE, name)
            work += bare
            print(f"{name:18}{seconds:12.1f}{bare:8.1f}{seconds - bare:10.1f}")
        print(f"first `planemark run`: {whole:.1f} s, of which {work:.1f} s is the stages' work")
        for command in (["dvc", "repro"], ["planemark", "run"], ["planemark", "--help"]):
            print(f"`{' '.join(command)}` with nothing to do: {timed(root, *command)[0]:.2f} s")


if __name__ == "__main__":
    main()
