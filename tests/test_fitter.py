import numpy as np
import pytest
import torch

from pipeline_core.learn.common.fit import Session
from pipeline_core.learn.fitter import networks
from pipeline_core.learn.fitter.judging import lowest_bar
from pipeline_core.learn.fitter.objective import losses_and_scores, random_scenes
from pipeline_core.learn.fitter.painting import Supply
from pipeline_core.learn.fitter.tensors import cut_out, mapped
from pipeline_core.learn.fitter.training import street, train
from pipeline_core.learn.fitter.trials import roughly, trials
from pipeline_core.store.params import Schedule
from pipeline_core.synthesis.markings.designs import DRAWING, SIDE, random_design
from pipeline_core.synthesis.materials import Materials

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def supply(backgrounds):
    rng, materials = np.random.default_rng(0), Materials.of_photos(backgrounds)
    designs = [random_design(rng, materials) for _ in range(24)]
    return Supply(designs, [street(rng, materials) for _ in range(8)], CPU)


def test_the_flow_of_a_homography_gives_that_homography():
    torch.manual_seed(0)
    true, cell_xy = roughly(8, CPU), networks.square_xy(networks.CELLS, 1.6, CPU)
    flow = mapped(true, cell_xy) - cell_xy
    # Half of the cells are wrong, and say so.
    weights = (torch.rand_like(flow) < 0.5).float()
    solved = networks._homography(flow + (1 - weights), weights)
    assert solved.numpy() == pytest.approx(true.numpy(), abs=2e-3)


def test_a_trial_that_is_labelled_the_same_has_its_drawing_on_the_paint(supply):
    torch.manual_seed(0)
    scenes = random_scenes(supply, 6)
    spots = networks.Spotter()(scenes.frames)
    asked = trials(supply, scenes, spots, torch.ones_like(spots.cells[:, 0]).bool())
    points_xy = mapped(asked.frame_from_box, networks.square_xy(SIDE, 1, CPU))
    seen = cut_out(scenes.laid, asked.frame, points_xy)[:, 0]
    drawn = supply.masks[asked.design, DRAWING] / 255
    overlaps = torch.minimum(seen, drawn).sum((1, 2)) / torch.maximum(seen, drawn).sum((1, 2))
    is_as_drawn = asked.is_same & (scenes.version[asked.marking] == DRAWING)
    assert overlaps[is_as_drawn].median() > 0.65
    assert overlaps[~asked.is_same].median() < 0.45


def test_the_bar_for_aligned_is_where_wrong_answers_begin_to_count():
    log_odds = np.linspace(10, -10, 201)
    is_right = log_odds > 3
    is_right[5] = False
    assert lowest_bar(log_odds, is_right, 0.97) == pytest.approx(3, abs=0.15)
    assert lowest_bar(log_odds, np.ones(201, bool), 0.97) == 0


def test_a_few_steps_lower_the_loss_of_both_networks(supply):
    torch.manual_seed(0)
    settings = {"warmup_share": 0, "weight_decay": 0, "optimizer": "muon", "decay": "none"}
    schedule = Schedule(steps=40, batch_size=2, learning_rate=0.01, patience=None, **settings)
    trained = networks.ShapeNetworks()

    @torch.no_grad()
    def losses():
        torch.manual_seed(1)
        return losses_and_scores(trained.train(), supply, 4, 0)[0]

    before = losses()
    train(trained, supply, schedule, Session(CPU, 0))
    after = losses()
    assert after["paint"] < 0.8 * before["paint"]
    assert after["silhouettes"] < before["silhouettes"]
