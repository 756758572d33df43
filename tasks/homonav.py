"""The project's own locator, for all targets."""

from pipeline_core.learn.common.weights import save_weights
from pipeline_core.learn.homonav.grid import GridNet
from pipeline_core.learn.homonav.training import HomoNavTraining
from pipeline_core.learn.views.painting import Grounds
from pipeline_core.store.harvests import read_harvest
from pipeline_core.store.model import SPECIALISTS
from pipeline_core.store.shards import read_rows
from pipeline_core.synthesis.clutter import find_photos
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.stock import Stock
from tasks.stage import Stage
from tasks.training import conditions_of, session_of


def main(stage: Stage) -> None:
    project, targets, params = stage.project, stage.targets, stage.params.homonav
    materials = Materials.of_photos(find_photos(project.root / stage.params.backgrounds))
    compute = stage.params.compute.model_copy(update={"ray_address": None})
    count = params.encoder.made_up * (params.head == "encoder")
    made_up = Stock(materials, stage.params.seed, compute).sprites(count - count // 5, count // 5)
    clutter, roads = (
        [row.image for row in read_rows(project.shards / n)] for n in ("backgrounds", "roads")
    )
    held_out, harvest = (
        read_rows(project.shards / "validation_scenes"),
        list(read_harvest(project.harvest, targets)),
    )
    with session_of(stage) as session, stage.output(project.models / "homonav") as folder:
        training = HomoNavTraining(
            targets, Grounds(clutter, roads), held_out, params, session, made_up, harvest
        )
        network, conditions = training.train(), conditions_of(stage)
        save_weights(folder, network, targets, conditions)
        for index, one in enumerate(
            training.specialists(network) if isinstance(network, GridNet) else []
        ):
            save_weights(folder / SPECIALISTS / str(index), one, targets, conditions)
