import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from support import REPOSITORY

from pipeline_core.errors import ParamsError, TrainingError
from pipeline_core.learn import export
from pipeline_core.learn.common.backbones import Backbone
from pipeline_core.learn.common.fit import Session
from pipeline_core.learn.keypoints import heads
from pipeline_core.learn.keypoints import network as keypoint_network
from pipeline_core.learn.keypoints.network import KeypointNet
from pipeline_core.learn.keypoints.training import new_keypoint_net, train_keypoints
from pipeline_core.store.params import load_params
from pipeline_core.targets.template import Template, framed

CPU = torch.device("cpu")


def recorder(key):
    values = []
    return values, lambda metrics, _: values.extend([metrics[key]] if key in metrics else [])


def test_training_lowers_the_keypoints_held_out_error(params, sets, arrow):
    errors, log = recorder("validation.are")
    schedule, session = (
        params.keypoints_stage1.model_copy(update={"steps": 200}),
        Session(CPU, 0, log),
    )
    network = new_keypoint_net(schedule, 1, session)
    rows, held_out = sets("keypoints_stage1"), sets("keypoints_test")
    train_keypoints(network, [arrow], rows, held_out, schedule, session)
    assert errors[-1] < min(0.15, 0.5 * errors[0])


def test_coordinates_stay_in_full_precision_under_autocast(monkeypatch):
    for module in (keypoint_network, heads):
        monkeypatch.setattr(module, "mixed_precision", lambda _: torch.autocast("cpu"))
    full = load_params(REPOSITORY / "params.yaml", "full").keypoints_stage1
    keypoints = KeypointNet(full, 1)(
        torch.zeros(2, 64, 64, dtype=torch.uint8), torch.tensor([0, 0])
    )
    assert (keypoints.dtype, keypoints.shape) == (torch.float32, (2, 3, 2))


def test_a_backbone_comes_from_the_named_folder_or_not_at_all(tmp_path, params):
    name = params.homonav.backbone
    backbone = Backbone(name, (8, 16))
    with pytest.raises(TrainingError, match=f"{name}.safetensors.*backbone_folder"):
        backbone.load_pretrained(tmp_path)
    saved = timm.create_model(name).state_dict()
    safetensors.torch.save_file(saved, tmp_path / f"{name}.safetensors")
    backbone.load_pretrained(tmp_path)
    assert torch.equal(backbone.trunk.conv_stem.weight, saved["conv_stem.weight"])


def test_an_unknown_backbone_is_named():
    with pytest.raises(ParamsError, match="resnet19"):
        Backbone("resnet19", (8, 16))


def test_an_export_that_differs_from_torch_is_refused(params):
    class Fickle(KeypointNet):
        def forward(self, images, shape):
            return super().forward(images, shape) + float(torch.onnx.is_in_onnx_export())

    templates = [np.zeros((64, 64), np.uint8)] * 2
    assert export.export_keypoints(KeypointNet(params.keypoints_stage1, 2), templates)[1] < 0.01
    with pytest.raises(TrainingError, match=r"keypoints\.onnx does not give torch's answers"):
        export.export_keypoints(Fickle(params.keypoints_stage1, 2), templates)


@pytest.mark.parametrize(("stem_share", "moves"), [(0, False), (0.5, True)])
def test_the_stem_learns_only_for_its_share(params, sets, arrow, stem_share, moves):
    schedule = params.keypoints_stage1.model_copy(update={"steps": 4, "stem_share": stem_share})
    network = new_keypoint_net(schedule, 1, session := Session(CPU, 0))
    before = network.backbone.trunk.conv_stem.weight.clone()
    train_keypoints(
        network, [arrow], sets("keypoints_stage1"), sets("keypoints_test"), schedule, session
    )
    assert torch.equal(network.backbone.trunk.conv_stem.weight, before) != moves


def test_evening_leaves_the_network_only_a_turn_to_learn(arrow):
    template = Template.of(arrow)
    view_from_template = np.array([[0.7, 0.1, 20], [-0.05, 0.5, 60], [0, 0, 1]])
    _, template_from_even = framed(template.image, is_evened=True)
    _, view_from_even = framed(template.warped(view_from_template), is_evened=True)
    left = (np.linalg.inv(view_from_even) @ view_from_template @ template_from_even)[:2, :2]
    assert left @ left.T == pytest.approx(np.eye(2), abs=0.02)
