"""The trained networks as one folder that users run, and as a version in the registry."""

from pipeline_core.learn.export import build_bundle
from pipeline_core.store.shards import read_rows
from tasks.stage import Stage


def main(stage: Stage) -> None:
    project = stage.project
    weights = {
        "homonav": project.models / "homonav",
        "keypoints": project.models / "keypoints_stage2",
    }
    scenes = list(read_rows(project.shards / "validation_scenes"))
    made_from = stage.inputs.data | {"profile": stage.params.profile}
    with stage.output(project.bundle, attach=False) as folder:
        differences = build_bundle(folder, stage.targets, weights, scenes, made_from)
    stage.log({"onnx_difference": differences})
    stage.register_bundle()
