"""dvc.yaml names the code on which each stage's result depends."""

import grimp
import pytest
from support import REPOSITORY, STAGES

from pipeline_core.media.typed_files import read_yaml

# These carry files, messages and logged figures, and shape no stage's output.
PLUMBING = ["errors", "console", "files", "typed_files", "drawing", "bundle", "evaluate"]
PLUMBING += ["align.guess", "align.network_locator", "align.runtime"]
UNWATCHED = ["tasks.stage", *(f"pipeline_core.{name}" for name in PLUMBING)]
# The pair model takes only `find_photos` and `turn` from the modules that import these.
UNUSED = {"pairs": ["pipeline_core.synthesis.roads", "pipeline_core.targets"]}


def is_within(module, packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_depends_on_every_module_that_shapes_its_output(stage):
    graph = grimp.build_graph("tasks", "pipeline_core", cache_dir=None)
    watched = [
        path.removeprefix("${code}/").removesuffix(".py").replace("/", ".")
        for path in read_yaml(REPOSITORY / "dvc.yaml")["stages"][stage]["deps"]
    ]
    used = {f"tasks.{stage}", *graph.find_upstream_modules(f"tasks.{stage}")}
    imported = {
        other
        for module in used
        if is_within(module, watched)
        for other in graph.find_modules_directly_imported_by(module)
    }
    allowed = [*watched, *UNWATCHED, *UNUSED.get(stage, [])]
    assert {m for m in {f"tasks.{stage}", *imported} if not is_within(m, allowed)} == set()
