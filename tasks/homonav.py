"""HomoNav, for all targets."""

from pipeline_core.learn.common.weights import save_weights
from pipeline_core.learn.homonav.training import HomoNavTraining
from pipeline_core.store.bundle import SPECIALISTS
from pipeline_core.store.harvests import read_harvest
from pipeline_core.store.shards import read_rows
from tasks.stage import Stage
from tasks.training import conditions_of, session_of, start_of


def main(stage: Stage) -> None:
    targets, shards = stage.targets, stage.project.shards
    harvest = list(read_harvest(stage.project.harvest, targets))
    conditions = conditions_of(stage) | {
        "backgrounds": stage.inputs.data["data/shards/backgrounds"],
        # A start that has not seen these frames would never learn them.
        "harvest": stage.inputs.data["harvest"] if harvest else None,
    }
    start = start_of(stage, "homonav", targets, conditions)
    sets = (read_rows(shards / name) for name in ("backgrounds", "roads", "validation_scenes"))
    backgrounds, roads, held_out = sets
    with session_of(stage) as session, stage.output(stage.project.models / "homonav") as folder:
        params = stage.params.homonav
        training = HomoNavTraining(targets, backgrounds, roads, held_out, params, session, harvest)
        network = training.train(start)
        save_weights(folder, network, targets, conditions)
        for index, specialist in enumerate(training.specialists(network)):
            save_weights(folder / SPECIALISTS / str(index), specialist, targets, conditions)
