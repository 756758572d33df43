"""GeoTemplateKPNet's fine-tuning."""

from pipeline_core.learn.common.weights import save_weights, stored_conditions
from pipeline_core.store.shards import read_rows
from pipeline_core.targets.target import of_kind
from tasks.stage import Stage
from tasks.training import conditions_of, session_of


def main(stage: Stage) -> None:
    stage1, shards = stage.project.models / "keypoints_stage1", stage.project.shards
    shapes, network = of_kind(stage.targets, "shape"), None
    conditions = stored_conditions(stage1) | conditions_of(stage)
    if shapes:
        from pipeline_core.learn.keypoints.network import KeypointNet
        from pipeline_core.learn.keypoints.training import train_keypoints

        with session_of(stage) as session:
            network = KeypointNet.load(stage1, len(shapes))
            rows, held_out = (
                read_rows(shards / f"keypoints_{s}") for s in ("stage2", "validation")
            )
            params = stage.params.keypoints_stage2
            train_keypoints(network, shapes, rows, held_out, params, session)
    with stage.output(stage.project.models / "keypoints_stage2") as folder:
        save_weights(folder, network, shapes, conditions)
