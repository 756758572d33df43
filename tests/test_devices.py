"""Every training step on a stand-in for a GPU, which refuses what CUDA or MPS would not take well.

The stand-in is torch's "meta" device: its tensors have shapes and types, and no values.
"""

from contextlib import suppress
from types import SimpleNamespace

import pytest
import torch
from torch.optim import optimizer as optimizers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from trainings import PAPER, SMOKE, Trainings, changed

from pipeline_core.errors import ParamsError
from pipeline_core.learn.common.devices import require_devices
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.muon import Muon
from pipeline_core.learn.keypoints import training as keypoints
from pipeline_core.store.params import Schedule

STAND_IN = torch.device("meta")
# Their results' values, shapes or errors are needed on the host at once.
WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "_linalg_check_errors"}
SCHEDULE = Schedule(**SMOKE.pairs.model_dump(include=set(Schedule.model_fields)))
SMALL = SMOKE.keypoints_stage1.model_dump(include={"backbone", "input_side", "width", "batch_size"})


class SeenEnoughError(Exception):
    pass


class Strict(TorchDispatchMode):
    """For one whole turn of the loop, from `zero_grad` to `zero_grad`, the host may not wait."""

    steps = 0

    def count_step(self):
        self.steps += 1
        if self.steps == 2:
            raise SeenEnoughError

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name, options = operation.overloadpacket.__name__, options or {}
        given = [leaf for leaf in tree_leaves([arguments, options]) if torch.is_tensor(leaf)]
        if any(tensor.is_meta for tensor in given):
            is_mixed = any(tensor.ndim and not tensor.is_meta for tensor in given)
            assert name == "copy_" or not is_mixed, f"{name} mixes devices"
            is_fetched = name == "_to_copy" and options.get("device", STAND_IN) != STAND_IN
            is_masked = name == "index" and any(t.dtype == torch.bool for t in given[1:])
            if is_fetched or is_masked or name in WAITING:
                assert not self.steps, f"{name} makes the host wait"
                return operation(torch.zeros_like(given[0], device="cpu"), **options)
        result = operation(*arguments, **options)
        for tensor in filter(torch.is_tensor, tree_leaves([given, result])):
            assert not (tensor.is_meta and tensor.dtype == torch.float64), f"{name} has float64"
        return result


@pytest.fixture
def on_stand_in(monkeypatch):
    """Like MPS, it has a fused AdamW and no foreach kernels."""
    monkeypatch.setattr(optimizers, "_get_fused_kernels_supported_devices", lambda: ["meta"])
    # This validation computes with the network's answers, and here there are none.
    monkeypatch.setattr(keypoints, "score_keypoints", lambda *_, **__: SimpleNamespace(overall={}))

    def run(train, backbone_folder=None):
        strict = Strict()
        monkeypatch.setattr(Muon, "zero_grad", strict.count_step)
        with strict, suppress(SeenEnoughError):
            train(Session(STAND_IN, 0, backbone_folder=backbone_folder))
        assert strict.steps == 2

    return run


@pytest.fixture(scope="module")
def trainings(tmp_path_factory):
    return Trainings(tmp_path_factory.mktemp("trainings"), views_per_shape=8)


TRAININGS = {
    "encoder": (Trainings.homonav, changed(SMOKE.homonav, harvest_share=1)),
    "grid": (Trainings.homonav, changed(SMOKE.homonav, head="grid", harvest_share=1)),
    "keypoints 1": (Trainings.keypoints, SMOKE.keypoints_stage1),
    "keypoints 2": (Trainings.keypoints, SMOKE.keypoints_stage1, SMOKE.keypoints_stage2),
    "printed 1": (Trainings.keypoints, changed(PAPER.keypoints_stage1, **SMALL)),
    "printed 2": (
        Trainings.keypoints,
        changed(PAPER.keypoints_stage1, **SMALL),
        PAPER.keypoints_stage2,
    ),
    "pairs from descriptors": (Trainings.pairs, SMOKE.pairs),
    "pairs from pixels": (Trainings.pairs, changed(SMOKE.pairs, warping="pixels")),
    "fitter": (Trainings.fitter, SCHEDULE),
}


@pytest.mark.parametrize("name", TRAININGS)
def test_a_step_keeps_to_its_device_and_to_float32_and_never_waits(on_stand_in, trainings, name):
    train, *params = TRAININGS[name]
    on_stand_in(lambda session: train(trainings, session, *params), trainings.folder)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda weight: weight.double().float(), "has float64"),
        (lambda weight: weight[torch.tensor([0])], "mixes devices"),
        (lambda weight: weight * weight.sum().item(), "makes the host wait"),
    ],
)
def test_the_stand_in_refuses_each_fault(on_stand_in, fault, message):
    network = torch.nn.Linear(2, 2)

    def losses(*_):
        return {"loss": fault(network.weight).sum()}

    with pytest.raises(AssertionError, match=message):
        on_stand_in(lambda session: fit(network, losses, dict, SCHEDULE, session))


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    require_devices("auto", 2)
    require_devices("cpu", 3)
    with pytest.raises(ParamsError, match=r"processes is 3.* has 2\. Set processes to 2"):
        require_devices("auto", 3)
