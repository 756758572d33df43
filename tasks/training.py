"""What the training stages share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline_core.learn.common.weights import Conditions
from tasks.stage import Stage

if TYPE_CHECKING:
    from pipeline_core.learn.common.fit import Session


@contextmanager
def session_of(stage: Stage) -> Iterator[Session]:
    from pipeline_core.learn.common.devices import training_device
    from pipeline_core.learn.common.fit import Session

    params = stage.params
    with training_device(params.compute.device) as device:
        yield Session(
            device,
            params.seed,
            stage.log,
            stage.show,
            stage.checkpoint,
            params.compute.checkpoint_seconds,
            params.backbone_folder and stage.project.root / params.backbone_folder.expanduser(),
        )


def conditions_of(stage: Stage) -> Conditions:
    return stage.params.model_dump(mode="json", include={"seed", stage.inputs.stage})
