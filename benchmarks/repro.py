"""`dvc repro` on the examples at `quick`, from nothing. Other sections use its model."""

import json
import re
from itertools import pairwise

from benchmarks.costs import WORK, cost_of, heading, new_project, row
from pipeline_core.store.project import Project


def trained() -> Project:
    if not (project := Project(WORK / "quick")).champion.exists():
        main()
    return project


def main() -> None:
    project = new_project("quick", "quick", "--examples")
    whole = cost_of(project.root, "dvc", "repro")
    starts = [
        (found[1], seconds)
        for seconds, line in whole.lines
        if (found := re.search(r"Running stage '(\w+)'", line))
    ]
    heading("What", "Cost")
    for (stage, start), (_, end) in pairwise([*starts, ("", whole.seconds)]):
        row(f"`{stage}`", f"{end - start:.0f} s")
    row("`dvc repro` in all", whole)
    row("`dvc repro` again", cost_of(project.root, "dvc", "repro"))
    row("`planemark run`, which only promotes", cost_of(project.root, "planemark", "run"))
    metrics = json.loads((project.reports / "metrics.json").read_text())
    for kind in ("photos", "shapes"):
        print(f"\n{kind}: {metrics[kind]['planemark']}", end="")
    print("\nkeypoints:", {k: v for k, v in metrics["keypoints"].items() if isinstance(v, float)})
