"""Each stage at `smoke`, where its fixed training budget hides nothing that grows."""

import shutil
from collections import defaultdict

from benchmarks.costs import HERE, TIMES, Cost, cost_of, growth, growth_heading, new_project
from benchmarks.inputs import references
from pipeline_core.media.typed_files import set_yaml_value
from pipeline_core.store.project import Project

STAGES = ["render", "synthesize", "keypoints_stage1", "keypoints_stage2", "homonav", "pairs"]
STAGES += ["bundle", "evaluate"]
ROWS = {"stage1_per_shape": 400, "stage2_per_shape": 200, "test_per_shape": 40}
ROWS |= {"backgrounds": 200, "validation_scenes": 10, "test_scenes_per_target": 2}


def with_targets(times: int) -> Project:
    project = new_project("stages", "smoke")
    shutil.copytree(references(12 * times), project.targets, dirs_exist_ok=True)
    arrows = sorted(HERE.parent.glob("targets/*.svg"))
    for index in range(4 * times):
        shutil.copyfile(arrows[index % len(arrows)], project.targets / f"arrow-{index}.svg")
    cost_of(project.root, "dvc", "repro", "hash_code")
    return project


def with_rows(times: int) -> Project:
    project = with_targets(1)
    for key, count in ROWS.items():
        set_yaml_value(project.params, ["profiles", "smoke", "synthesize", key], count * times)
    cost_of(project.root, "dvc", "repro", "render", "pairs")
    return project


def main() -> None:
    growth_heading()
    for grows_in, make, stages in (
        ("16 targets", with_targets, STAGES),
        ("3,000 shard rows", with_rows, [s for s in STAGES if s not in ("render", "pairs")]),
    ):
        costs: dict[str, list[Cost]] = defaultdict(list)
        for project in map(make, TIMES):
            for stage in stages:
                costs[stage].append(cost_of(project.root, "dvc", "repro", "--single-item", stage))
        for stage in stages:
            growth(f"`{stage}`", grows_in, costs[stage])
