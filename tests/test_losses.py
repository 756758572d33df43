"""Each loss against a value worked out by hand."""

import math

import pytest
import torch

from pipeline_core.learn.common.muon import orthogonalised
from pipeline_core.learn.keypoints import losses
from pipeline_core.learn.keypoints.network import moments

TRIANGLE = torch.tensor([[[0.0, 0.0], [0.6, 0.0], [0.0, 0.3]]])


def test_a_heatmap_decodes_to_its_mean_and_variance():
    heatmap = torch.zeros(1, 1, 4, 4)
    heatmap[0, 0, 3, [0, 2]] = 0.5
    mean_xy, variance = moments(heatmap)
    assert (mean_xy.flatten().tolist(), variance.item()) == ([-0.25, 0.75], 0.25)
    assert losses.peakiness(variance).item() == pytest.approx(0.5)


def test_equivariance_uses_the_forward_transform():
    moved = torch.tensor([[[1.0, 0, 0.3], [0, 1, 0.4]]])
    assert losses.equivariance(TRIANGLE + moved[:, :, 2], TRIANGLE, moved).item() < 2e-4
    assert losses.equivariance(TRIANGLE, TRIANGLE, moved).item() == pytest.approx(0.5)


def test_mask_mass_is_minus_the_log_of_the_share_on_ink():
    mask = torch.tensor([[[[1.0, 0], [0, 0]]]])
    assert losses.mask_mass(torch.full((1, 1, 2, 2), 0.25), mask).item() == pytest.approx(
        math.log(4)
    )


def test_mask_depth_reads_the_map_at_the_keypoints():
    depths = torch.tensor([[[[1.0, 0.5], [0, 0]]]])
    assert losses.mask_depth(torch.tensor([[[0.5, -0.5]]]), depths).item() == 0.5


def test_spread_is_minus_the_log_determinant():
    assert losses.spread(TRIANGLE).item() == pytest.approx(
        -math.log(0.08 * 0.02 - 0.02**2), abs=0.01
    )


def test_repulsion_is_one_over_e_at_sigma():
    pair = torch.tensor([[[0.0, 0.0], [losses.REPULSION_SIGMA, 0.0]]])
    assert losses.repulsion(pair).item() == pytest.approx(1 / math.e)


def test_reprojection_vanishes_only_when_the_keypoints_move_with_the_shape():
    template = torch.zeros(1, 1, 8, 8)
    template[..., 2:4, 2:4] = 1
    view, moved = template.roll(2, 3), TRIANGLE + torch.tensor([0.5, 0.0])
    assert losses.reprojection(moved, TRIANGLE, template, view).item() < 1e-6
    assert losses.reprojection(TRIANGLE, TRIANGLE, template, view).item() == pytest.approx(
        8 / 64, abs=1e-3
    )


def test_an_orthogonalised_update_has_even_singular_values():
    matrix = (
        torch.randn(12, 40, generator=torch.Generator().manual_seed(0))
        * torch.linspace(1, 9, 12)[:, None]
    )
    values = torch.linalg.svdvals(orthogonalised(matrix[None])[0])
    assert 0.6 < values.min() < values.max() < 1.25
