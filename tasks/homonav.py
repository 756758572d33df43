"""The project's own locator, for all targets."""

import numpy as np

from pipeline_core.learn.common.weights import save_weights
from pipeline_core.learn.homonav.grid import GridNet
from pipeline_core.learn.homonav.training import HomoNavTraining
from pipeline_core.learn.views.painting import Grounds
from pipeline_core.store.lessons import read_lessons
from pipeline_core.store.model import SPECIALISTS
from pipeline_core.store.shards import read_rows
from pipeline_core.synthesis.clutter import clutter, find_photos, for_training
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.stock import GROUND_WH, Stock
from tasks.stage import Stage
from tasks.training import conditions_of, session_of

CROPS_PER_EMPTY_PHOTO = 16


def main(stage: Stage) -> None:
    project, targets, params = stage.project, stage.targets, stage.params.homonav
    photos = for_training(find_photos(project.root / stage.params.backgrounds))
    materials = Materials.of_photos(photos)
    compute = stage.params.compute.model_copy(update={"ray_address": None})
    count = params.encoder.made_up * (params.head == "encoder")
    made_up = Stock(materials, stage.params.seed, compute).sprites(count - count // 5, count // 5)
    grounds, roads = (
        [row.image for row in read_rows(project.shards / n)] for n in ("backgrounds", "roads")
    )
    held_out, real = read_rows(project.shards / "validation_scenes"), read_lessons(project, targets)
    stage.log({"real_views": len(real.frames), "empty_photos": len(real.empty)})
    rng = np.random.default_rng(stage.params.seed)
    crops = min(CROPS_PER_EMPTY_PHOTO * len(real.empty), int(params.harvest_share * len(grounds)))
    grounds += [clutter(rng, real.empty, GROUND_WH, 0) for _ in range(crops)]
    with session_of(stage) as session, stage.output(project.models / "homonav") as folder:
        training = HomoNavTraining(
            targets, Grounds(grounds, roads), held_out, params, session, made_up, real.frames
        )
        network, conditions = training.train(), conditions_of(stage)
        save_weights(folder, network, targets, conditions)
        for index, one in enumerate(
            training.specialists(network) if isinstance(network, GridNet) else []
        ):
            save_weights(folder / SPECIALISTS / str(index), one, targets, conditions)
