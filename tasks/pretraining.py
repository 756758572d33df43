"""The stages of pretraining/dvc.yaml, each an MLflow run: `python -m tasks.pretraining STAGE`."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline_core.console import say
from pipeline_core.errors import PlanemarkError
from pipeline_core.files import read_json, whole_folder
from pipeline_core.media.drawing import sheet
from pipeline_core.store.cache import key_of
from pipeline_core.store.params import load_params
from pipeline_core.store.pretraining_params import PretrainingParams, load_pretraining_params
from pipeline_core.store.project import Project
from pipeline_core.store.verdict import write_verdict
from tasks.environment import prepare_for_training
from tasks.lifetime import end_with_starters

if TYPE_CHECKING:
    from tasks.history import Record


def collect(project: Project, params: PretrainingParams, record: Record) -> None:
    from pipeline_core.learn.pretrain import MATERIALS
    from pipeline_core.synthesis import materials

    with whole_folder(project.root / MATERIALS) as folder:
        record.log(materials.collect(project.root, params.sources, folder))


def train(name: str, project: Project, params: PretrainingParams, record: Record) -> None:
    """A network from a bare GPU host is adopted if the same params and materials made it."""
    from pipeline_core.learn.common.devices import training_device
    from pipeline_core.learn.common.fit import Session
    from pipeline_core.learn.common.weights import TENSORS
    from pipeline_core.learn.pretrain import RECORD, conditions_of, pretrain

    conditions, elsewhere = (
        conditions_of(name, params, project.root),
        project.root / "elsewhere" / name,
    )
    brought = read_json(elsewhere / RECORD) if (elsewhere / RECORD).exists() else {}
    checkpoint = project.scratch / "checkpoints" / key_of(conditions)
    with whole_folder(project.models / name) as folder:
        if brought.get("conditions") == conditions:
            say(f"Adopting {elsewhere}, trained on {brought['device']}.")
            for file in (RECORD, TENSORS):
                shutil.copyfile(elsewhere / file, folder / file)
            for metrics, step in brought["history"]:
                record.log(metrics, step)
        else:
            with training_device(params.compute.device) as device:
                session = Session(
                    device,
                    params.seed,
                    record.log,
                    lambda title, pictures: record.picture(title, sheet(pictures)),
                    checkpoint,
                    params.compute.checkpoint_seconds,
                )
                pretrain(name, project.root, session, folder)
    record.tag({"device": read_json(project.models / name / RECORD)["device"]})
    record.attach(project.models / name, name)
    for path in checkpoint.parent.glob(f"{checkpoint.name}*"):
        path.unlink()


def judge(project: Project, params: PretrainingParams, record: Record) -> None:
    from pipeline_core.learn.fitter.judging import fit_judge
    from pipeline_core.learn.pretrain import MATERIALS
    from pipeline_core.synthesis.materials import Materials

    materials = Materials.read(project.root / MATERIALS)
    with whole_folder(project.models / "judge") as folder:
        record.log(fit_judge(project.models / "fitter", materials, params, folder))
    record.attach(project.models / "judge", "judge")


def verdict(project: Project, params: PretrainingParams, record: Record) -> None:
    from pipeline_core.learn.pretrain import MATERIALS
    from pipeline_core.learn.verdict.training import fit_verdict
    from pipeline_core.synthesis.materials import Materials

    model, figures = fit_verdict(Materials.read(project.root / MATERIALS), params)
    with whole_folder(project.models / "verdict") as folder:
        write_verdict(model, folder)
    say(f"On pictures that were held out: {figures}")
    record.log(figures)
    record.attach(project.models / "verdict", "verdict")


def ship(project: Project, params: PretrainingParams, record: Record) -> None:
    from pipeline_core.learn import shipping
    from pipeline_core.learn.pretrain import MATERIALS
    from pipeline_core.synthesis.materials import Materials

    scenes = load_params(project.root.parent / "params.yaml", "quick").synthesize
    with whole_folder(project.models / "shipped") as folder:
        shipping.ship(
            project.models, Materials.read(project.root / MATERIALS), params, scenes, folder
        )
    record.attach(project.models / "shipped", "shipped")


STEPS = {"collect": collect, "judge": judge, "verdict": verdict, "ship": ship}


def main(stage: str) -> None:
    prepare_for_training()
    end_with_starters()
    from tasks.history import History

    project = Project(Path.cwd())
    params = load_pretraining_params(project.params)
    with History(project, params.name).run(stage, {"stage": stage}) as record:
        record.set_params(params.model_dump(mode="json"))
        if step := STEPS.get(stage):
            step(project, params, record)
        else:
            train(stage, project, params, record)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except PlanemarkError as error:
        sys.exit(f"planemark: {error}")
