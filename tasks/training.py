"""What the three training stages share: their session and their warm start."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline_core.console import say
from pipeline_core.errors import ParamsError
from pipeline_core.files import fingerprint
from pipeline_core.learn.common.weights import Conditions, Start
from pipeline_core.targets.target import Target
from tasks.stage import Stage

if TYPE_CHECKING:
    from pipeline_core.learn.common.fit import Session


@contextmanager
def session_of(stage: Stage) -> Iterator["Session"]:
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


def start_of(
    stage: Stage, network: str, targets: Sequence[Target], conditions: Conditions
) -> Start | None:
    params = stage.params.warm_start
    if not params.weights:
        return None
    folder = stage.project.start(params.weights)
    if not folder.is_dir() or f"w{fingerprint(folder)}" != params.weights:
        raise ParamsError(
            f"params.yaml: warm_start.weights names {folder}, which is missing or has changed. "
            "Run `dvc pull`, or set it to '' to train afresh."
        )
    start = Start.usable(folder / network, targets, conditions, params)
    say(
        f"Starting from {folder.name}, with {start.new_count} new of {len(targets)} targets."
        if start
        else f"Training afresh: {folder.name} was made with other params or for other targets."
    )
    return start
