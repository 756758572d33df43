"""The encoder's objective, its tuning in a project, and its pretraining."""

import json
import shutil

import numpy as np
import pytest
import torch
from support import REPOSITORY, Workspace, ground

from pipeline_core.engine.runtime import Network
from pipeline_core.learn.common.fit import Session
from pipeline_core.learn.common.onnx_files import in_torch
from pipeline_core.learn.encoder.objective import _corners, reference_layout
from pipeline_core.learn.encoder.training import shipped_encoder
from pipeline_core.learn.homonav.training import HomoNavTraining
from pipeline_core.learn.views.painting import Grounds, Painter
from pipeline_core.learn.views.source import ViewSource
from pipeline_core.media.typed_files import edit_yaml
from pipeline_core.store.model import ENCODER, SHIPPED, shipped_model
from pipeline_core.synthesis.stock import Sprite

CPU = torch.device("cpu")


def test_a_cells_labels_average_to_the_same_point_of_the_reference(params, astronaut, arrow):
    grounds, rng = np.full((1, 256, 256, 3), 128, np.uint8), np.random.default_rng(0)
    sprites, views = [Sprite.of(astronaut), Sprite.of(arrow)], params.homonav.views
    painter = Painter(sprites, Grounds(grounds, grounds), (160, 160), views, CPU)
    seen, layout = ViewSource(painter).draw(rng, 16, 0, is_rolled=True)
    flat = reference_layout(rng, layout, painter.aspect[layout.target], painter.wh)
    references = painter.references(rng, flat)
    corners, shares = _corners(seen, references, flat)
    is_whole = shares.sum(1) > 0.999
    averaged = (references.unit_xy.reshape(-1, 2)[corners] * shares[..., None]).sum(1)
    assert is_whole.sum() > 500
    assert torch.allclose(averaged[is_whole], seen.unit_xy.reshape(-1, 2)[is_whole], atol=2e-3)


def test_the_shipped_network_is_the_one_that_tuning_starts_from():
    image = np.pad(ground((192, 128)), ((0, 0), (0, 0), (0, 1)))
    exported = Network(shipped_model().networks[ENCODER])(image)[0]
    assert (in_torch(shipped_encoder(), image)[0] * exported).sum(axis=2).mean() > 0.98
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*") if file.is_file()) < 10e6


def test_tuning_lowers_the_held_out_loss_on_a_projects_targets(params, sets, astronaut, coffee):
    logged = []
    schedule = params.homonav.model_copy(update={"steps": 60, "steps_for_targets": None})
    grounds = Grounds(*([row.image for row in sets(name)] for name in ("backgrounds", "roads")))
    session = Session(CPU, 0, lambda metrics, _: logged.append(metrics))
    HomoNavTraining([astronaut, coffee], grounds, [], schedule, session).train()
    losses = [one["validation.anchors"] for one in logged if "validation.anchors" in one]
    assert losses[-1] < 0.97 * losses[0]


@pytest.mark.ops
def test_pretraining_runs_through_dvc_and_adopts_what_a_bare_host_trained(tmp_path):
    shutil.copy(REPOSITORY / "params.yaml", tmp_path)
    for name in ("backgrounds", "pipeline_core"):
        (tmp_path / name).symlink_to(REPOSITORY / name)
    (folder := tmp_path / "pretraining").mkdir()
    for name in ("dvc.yaml", "params.yaml", "packages.txt"):
        shutil.copy(REPOSITORY / "pretraining" / name, folder)

    def shrink(params):
        params["sources"].update(photos=["../backgrounds/*.jpg"], cutouts=[], fonts=[])
        params["encoder"].update(pictures=20, drawings=8, grounds=8, steps=20, batch_size=4)
        params["encoder"]["polish"]["steps"] = 2
        params["fitter"].update(designs=8, streets=4, steps=2, batch_size=2)
        params["judge"].update(frames=2)
        params["verdict"].update(pictures=4)
        params["calibration"].update(targets=2, scenes=2)

    edit_yaml(folder / "params.yaml", shrink)
    project = Workspace(folder)
    project.dvc("init", "--no-scm")
    project.dvc("repro", "collect")
    bare = ["python", "-m", "pipeline_core.learn.pretrain", "encoder", ".", "elsewhere/encoder"]
    project.call(*bare)
    assert "Adopting" in project.dvc("repro").stderr
    manifest = json.loads((folder / "models/shipped/manifest.json").read_text())
    assert manifest["made_from"]["encoder"]["conditions"]["encoder"]["steps"] == 20

    from tasks.history import History

    history = History(project.project, "planemark-pretraining")
    (run,) = history.find(stage="encoder")
    assert len(history.client.get_metric_history(run.info.run_id, "loss")) == 2
