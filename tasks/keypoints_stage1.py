"""GeoTemplateKPNet's pre-training."""

from pipeline_core.learn.common.weights import save_weights
from pipeline_core.store.shards import read_rows
from pipeline_core.targets.target import of_kind
from tasks.stage import Stage
from tasks.training import conditions_of, session_of


def main(stage: Stage) -> None:
    shapes, conditions, network = of_kind(stage.targets, "shape"), conditions_of(stage), None
    if shapes:
        from pipeline_core.learn.keypoints.training import new_keypoint_net, train_keypoints

        params, shards = stage.params.keypoints_stage1, stage.project.shards
        with session_of(stage) as session:
            network = new_keypoint_net(params, len(shapes), session)
            rows, held_out = (
                read_rows(shards / f"keypoints_{s}") for s in ("stage1", "validation")
            )
            train_keypoints(network, shapes, rows, held_out, params, session)
    with stage.output(stage.project.models / "keypoints_stage1") as folder:
        save_weights(folder, network, shapes, conditions)
