"""Each stage depends on the code that shapes its result, and dvc.yaml names no source file."""

import grimp
import pytest
from support import REPOSITORY, STAGES

from pipeline_core.media.typed_files import read_yaml
from tasks.code_links import PLUMBING, SCORING, modules_of


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_watches_every_module_that_its_modules_import(stage):
    graph, watched = grimp.build_graph("tasks", "pipeline_core", cache_dir=None), modules_of(stage)
    imported = {other for one in watched for other in graph.find_modules_directly_imported_by(one)}
    assert {name for name in imported - watched if not name.startswith(PLUMBING + SCORING)} == set()
    deps = read_yaml(REPOSITORY / "dvc.yaml")["stages"][stage]["deps"]
    assert [dep for dep in deps if "${code}" in dep] == [f"${{code}}/of/{stage}"]


def test_a_change_to_the_judge_trains_nothing_again():
    judged = [
        stage for stage in STAGES if "pipeline_core.engine.texture.judge" in modules_of(stage)
    ]
    assert judged == ["bundle", "evaluate"]
