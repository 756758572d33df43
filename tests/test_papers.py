"""Each published loss against its equation, and each published variant through the one loop."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import REPOSITORY

from pipeline_core.engine.locate.cells import KEYPOINTS_XY, Cells
from pipeline_core.learn import export
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.onnx_files import in_torch
from pipeline_core.learn.homonav.grid import GridNet, K, confidence_target
from pipeline_core.learn.homonav.training import HomoNavTraining
from pipeline_core.learn.keypoints import printed
from pipeline_core.learn.keypoints.network import KeypointNet, moments, spatial_softmax
from pipeline_core.learn.keypoints.training import new_keypoint_net, train_keypoints
from pipeline_core.learn.views.painting import Grounds
from pipeline_core.store.params import Schedule, load_params

CPU = torch.device("cpu")
PAPER = load_params(REPOSITORY / "params.yaml", "paper")


def changed(section, **changes):
    return section.model_copy(update=changes)


def test_the_printed_softmax_hardly_moves_for_a_perfect_peak():
    heatmap = torch.zeros(1, 1, 56, 56)
    heatmap[0, 0, 28, 0] = 1
    x = moments(spatial_softmax(heatmap))[0][0, 0, 0].item()
    assert (x + 1) * 28 - 0.5 == pytest.approx(27.485, abs=1e-3)


def test_equation_4_compares_with_the_moved_heatmaps():
    heatmaps = torch.zeros(1, 1, 4, 4)
    heatmaps[0, 0, 1, 1] = 0.8
    one_right = torch.tensor([[[1.0, 0, -0.5], [0, 1, 0]]])
    assert printed.equivariance(heatmaps.roll(1, 3), heatmaps, one_right).item() < 1e-12
    assert printed.equivariance(heatmaps, heatmaps, one_right).item() == pytest.approx(
        2 * 0.64 / 16
    )


def test_equations_5_to_7():
    heatmaps = torch.tensor([[[[0.5, 0.2], [0.1, 0.0]], [[0.0, 0.0], [0.0, 0.25]]]])
    mask = torch.tensor([[[[1.0, 0], [0, 0]]]])
    assert printed.mask(heatmaps, mask).item() == pytest.approx(0.55 / 8)
    assert printed.peakiness(heatmaps).item() == pytest.approx(math.log(8) / 2, abs=1e-5)
    corner_pixels = torch.tensor([[[-1.0, -1], [1, -1], [1, 1]]]) * 55 / 56
    expected = (2 * math.exp(-4 / 25) + math.exp(-8 / 25)) / 3
    assert printed.repulsion(corner_pixels, 56).item() == pytest.approx(expected)


@pytest.mark.parametrize(("backbone", "channels"), [("vgg16", 512), ("resnet50", 1024)])
def test_table_1s_heads_give_56_pixel_heatmaps(backbone, channels):
    network = KeypointNet(changed(PAPER.keypoints_stage1, backbone=backbone, keypoints=5), 2)
    layers = [m for m in network.heads.per_target[0] if hasattr(m, "kernel_size")]
    assert [(m.in_channels, m.out_channels, m.kernel_size[0]) for m in layers] == [
        (channels, 256, 4),
        (256, 256, 3),
        (256, 128, 4),
        (128, 5, 1),
    ]
    with torch.no_grad():
        heatmaps = network.eval().heatmaps(torch.zeros(1, 224, 224), torch.tensor([1]))
    assert heatmaps.shape == (1, 5, 56, 56)
    assert 0 <= heatmaps.min() <= heatmaps.max() <= 1


@pytest.fixture
def as_printed(params):
    small = {
        key: getattr(params.keypoints_stage1, key) for key in ("backbone", "input_side", "width")
    }
    return changed(PAPER.keypoints_stage1, steps=40, batch_size=4, learning_rate=0.003, **small)


def test_both_printed_stages_lower_their_own_losses(as_printed, sets, arrow):
    logged = []
    session = Session(CPU, 0, lambda metrics, _: logged.extend([metrics] * ("loss" in metrics)))
    network = new_keypoint_net(as_printed, 1, session)
    for stage in (as_printed, changed(PAPER.keypoints_stage2, steps=1, batch_size=4)):
        rows = sets("keypoints_stage2"), sets("keypoints_validation")
        train_keypoints(network, [arrow], *rows, stage, session)
    assert logged[-2]["loss"] < logged[0]["loss"]
    first, second = ({key[5:] for key in logged[i] if "." in key} for i in (0, -1))
    assert first == {
        "equivariance_rotation",
        "equivariance_affine",
        "mask",
        "peakiness",
        "repulsion",
    }
    assert second == {"equivariance_affine", "peakiness", "reprojection"}


def test_table_1s_heads_export(as_printed):
    network = KeypointNet(changed(as_printed, objective="repaired"), 2)
    templates = list(np.random.default_rng(0).integers(256, size=(2, 64, 64), dtype=np.uint8))
    assert export.export_keypoints(network, templates)[1] < 0.01


def test_training_stops_on_a_plateau_and_stays_stopped(tmp_path):
    network, steps = torch.nn.Linear(1, 1), []

    def losses(rng, count, progress):
        steps.append(progress)
        return {"flat": 0 * network.weight.sum() + max(1, 30 - len(steps))}

    settings = PAPER.keypoints_stage2.model_dump(include=set(Schedule.model_fields))
    schedule, session = Schedule(**settings | {"patience": 10}), Session(CPU, 0)
    for _ in range(2):
        fit(network, losses, dict, schedule, replace(session, checkpoint=tmp_path / "state"))
        assert len(steps) == 50


def grid_params(params, **grid):
    return changed(params.homonav, head="grid", width=32, grid=changed(params.homonav.grid, **grid))


def test_equation_9():
    distances = torch.tensor([0, 2.5, 5, 9], requires_grad=True)
    targets = confidence_target(distances)
    assert targets.tolist() == pytest.approx([1, (math.e**0.5 - 1) / (math.e - 1), 0, 0])
    assert not targets.requires_grad


@pytest.mark.parametrize(("neighbourhood", "cells"), [(0, 1), (4, 5), (8, 9)])
def test_the_grid_losses_by_their_equations(params, neighbourhood, cells):
    network = GridNet(grid_params(params, neighbourhood=neighbourhood), targets=3)
    true_xy = torch.full((1, K, 2), 39.5)  # The centre of the cell (2, 2).
    grid = torch.zeros(1, 5, 5, 2 + 3 * K + 3)
    y, x = torch.meshgrid(*[torch.arange(5.0)] * 2, indexing="ij")
    # Every keypoint is 2.5 pixels too far right, and the background is three times as sure as not.
    grid[0, :, :, 2 : 2 + 3 * K : 3] = (2 - x + 2.5 / 16)[..., None]
    grid[0, :, :, 3 : 2 + 3 * K : 3] = (2 - y)[..., None]
    grid[0, :, :, 0] = -math.log(3)
    terms = network.grid_losses(
        grid.requires_grad_(), torch.tensor([0]), torch.tensor([1]), true_xy, True
    )
    rest, doubt = 0.1 * (25 - cells), (0.5 - (math.e**0.5 - 1) / (math.e - 1)) ** 2 / 2
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "objectness": (math.log(4) + rest * math.log(4 / 3)) / (1 + rest),
            "offset": 5 * (2.5 / 16) ** 2 / 2,
            "class": math.log(3),
            "keypoint_confidence": doubt,
            "sample_confidence": doubt,
        },
        rel=1e-3,
    )
    (terms["keypoint_confidence"] + terms["sample_confidence"]).backward()
    assert not grid.grad[..., 2 : 2 + 3 * K : 3].any()


@pytest.mark.parametrize(("neck", "cells"), [("straight", (16, 24)), ("multi_resolution", (8, 12))])
def test_the_grid_has_the_published_shape_and_exports(params, neck, cells):
    network = GridNet(grid_params(params, neck=neck), targets=30).eval()
    assert network.grid(torch.zeros(1, 3, 256, 384)).shape == (1, *cells, 2 + 3 * 29 + 30)
    images = [
        np.random.default_rng(0).integers(256, size=(n, 128, 3), dtype=np.uint8) for n in (96, 160)
    ]
    assert export.export_grid(network, images)[1] == 0
    assert Cells(*in_torch(network, images[0])).image_xy.shape[1] == 58


def test_neighbouring_cells_give_one_pose(astronaut):
    image_xy = np.tile((50 + 100 * KEYPOINTS_XY).ravel(), (2, 1))
    image_xy[0, :2] += 60
    cells = Cells(None, np.zeros(2, int), image_xy, np.array([0.9, 0.5]), None, None)
    (guess,) = cells.guesses([astronaut], (200, 200), 5)
    assert guess.corners_xy == pytest.approx(
        np.array([[50, 50], [150, 50], [150, 150], [50, 150]]), abs=0.01
    )


def test_the_grid_head_learns_in_wide_views_and_is_fine_tuned_for_each_target(
    params, sets, astronaut, arrow
):
    logged = []
    schedule = changed(
        grid_params(params),
        steps=60,
        steps_for_targets=None,
        input_width=128,
        views=PAPER.homonav.views,
        fine_tuning=changed(params.homonav.fine_tuning, steps=2),
    )
    grounds = Grounds(*([row.image for row in sets(name)] for name in ("backgrounds", "roads")))
    session = Session(CPU, 0, lambda metrics, _: logged.append(metrics))
    training = HomoNavTraining(
        [astronaut, arrow], grounds, sets("validation_scenes"), schedule, session
    )
    network = training.train()
    objectness = [metrics["loss.objectness"] for metrics in logged if "loss" in metrics]
    assert objectness[-1] < 0.8 * math.log(2)
    weights = [n.geometry.weight for n in (network, *training.specialists(network))]
    assert len(weights) == 3
    assert 0 < (weights[1] - weights[0]).abs().max() < 1e-3
    assert not torch.equal(weights[1], weights[2])
