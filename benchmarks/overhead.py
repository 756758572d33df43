"""What DVC, Prefect and MLflow cost.

A stage's overhead is its task's time in the flow, less the time that the same work takes with none
of the three: `main` of the stage in a fresh interpreter, with no history.
"""

import re
import sys

from benchmarks.costs import cost_of, heading, new_project, row

BARE_STAGE = """
import importlib, os, sys
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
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


def main() -> None:
    root = new_project("overhead", "smoke", "--examples").root
    whole = cost_of(root, "planemark", "run")
    heading("Stage", "In the flow", "Bare", "Overhead")
    for name, seconds in re.findall(r"(\w+): ran \(([\d.]+) s\)", whole.output):
        if not name.endswith("_code"):
            bare = cost_of(root, sys.executable, "-c", BARE_STAGE, name).seconds
            row(f"`{name}`", f"{seconds} s", f"{bare:.1f} s", f"{float(seconds) - bare:.1f} s")
    row("The whole run", whole, "", "")
