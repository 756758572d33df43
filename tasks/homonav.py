"""HomoNav, for all targets."""

from pipeline_core.learn.common.weights import save_weights
from pipeline_core.learn.homonav.training import train_homonav
from pipeline_core.shards import read_rows
from tasks.stage import Stage
from tasks.training import conditions_of, session_of, start_of


def main(stage: Stage) -> None:
    targets, shards = stage.targets, stage.project.shards
    conditions = conditions_of(stage) | {
        "backgrounds": stage.inputs.data["data/shards/backgrounds"]
    }
    start = start_of(stage, "homonav", targets, conditions)
    grounds, held_out = read_rows(shards / "backgrounds"), read_rows(shards / "validation_scenes")
    with session_of(stage) as session:
        network = train_homonav(targets, grounds, held_out, stage.params.homonav, session, start)
    with stage.output(stage.project.models / "homonav") as folder:
        save_weights(folder, network, targets, conditions)
