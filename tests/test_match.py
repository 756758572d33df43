import json

import cv2
import numpy as np
import pytest
import torch
from huggingface_hub.constants import HF_HUB_CACHE
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import REPOSITORY

from pipeline_core.engine.match.warps import IDENTITY, Spline, lattice, warp_from
from pipeline_core.errors import FormatError
from pipeline_core.evaluate.pair_list import read_pairs
from pipeline_core.evaluate.pairs import mask_scores, pck
from pipeline_core.learn.common.fit import Session
from pipeline_core.learn.pairs import training
from pipeline_core.learn.pairs.regressor import LOSS_GRID, Regressor, correlation
from pipeline_core.learn.pairs.synthesis import PixelPairs, random_thetas
from pipeline_core.learn.pairs.training import build_pair_model
from pipeline_core.media.images import read_rgb
from planemark import Matcher

CPU = torch.device("cpu")
PHOTO = REPOSITORY / "targets/astronaut.jpg"
A_FROM_B = np.array([[0.8, 0.1, 40], [-0.08, 0.85, 60]])
B_XY = np.array([[120.0, 100], [380, 130], [250, 250], [140, 390], [370, 380]])


@given(st.integers(0, 99))
def test_a_spline_passes_through_its_controls_and_keeps_an_affine_map(seed):
    rng = np.random.default_rng(seed)
    controls, points, linear = (
        rng.normal(size=(9, 2)),
        rng.uniform(-1, 1, (5, 2)),
        rng.normal(size=(2, 2)),
    )
    assert Spline(controls)(lattice(3)) == pytest.approx(controls)
    assert Spline(lattice(3) @ linear + 0.2)(points) == pytest.approx(points @ linear + 0.2)


@pytest.mark.parametrize(("transform", "count"), [("affine", 6), ("homography", 8), ("spline", 18)])
def test_the_grid_loss_is_the_mean_squared_distance_under_the_two_warps(transform, count):
    regressor = Regressor(transform, "correlation", 15, 512)
    assert (regressor.linear.in_features, regressor.linear.out_features) == (1600, count)
    thetas = random_thetas(np.random.default_rng(0), transform, 2)
    first, second = (warp_from(transform, theta)(LOSS_GRID) for theta in thetas)
    loss = regressor.grid_loss(*torch.tensor(thetas).float()[:, None]).item()
    assert loss == pytest.approx(((first - second) ** 2).sum(axis=1).mean(), rel=1e-3)


def test_correlation_drops_negative_matches_and_weakens_ambiguous_ones():
    a = torch.tensor([[[[1.0, 0], [1, 0]], [[0, 1], [-1, 0]]]])
    b = torch.tensor([[[[1.0, 0], [0, 1]]]])
    assert correlation(a, b)[0, 0].numpy() == pytest.approx(
        np.array([[0.5**0.5] * 2 + [0, 0], [0, 0, 1, 0]])
    )


def test_a_synthetic_b_shows_a_at_the_warped_place():
    class Unchanged:
        grids = staticmethod(lambda images: images)

    theta = IDENTITY["affine"] + [[0, 0, 0.25], [0, 0, 0]]
    a, b = PixelPairs([PHOTO], Unchanged, 64, CPU)(np.random.default_rng(0), "affine", theta[None])
    assert torch.allclose(b[..., :-8], a[..., 8:], atol=1e-3)


def test_pck_is_within_a_tenth_of_the_longer_side():
    true_xy = np.array([[0.0, 0], [200, 0], [0, 50], [9, 9]])
    assert pck(true_xy + np.array([[20, 0], [0, 21], [3, 3], [15, 15]]), true_xy) == 50


def test_mask_scores_for_a_box_shifted_by_half():
    mask = np.zeros((20, 20), bool)
    mask[5:15, 5:15] = True
    b_xy = np.mgrid[:20, :20].reshape(2, -1).T
    assert mask_scores(mask, mask, b_xy, b_xy + np.array([5.0, 0])) == pytest.approx(
        {"lt_acc": 0.75, "iou": 1 / 3, "loc_err": 5 / 9}
    )


@pytest.fixture
def listed(tmp_path):
    """A photo, an affine view of it, and a pairs.csv with keypoints and masks."""
    a, mask = read_rgb(PHOTO), np.pad(np.full((256, 256), 255, np.uint8), 128)
    (tmp_path / "set").mkdir()
    for name, picture in {"a": a, "mask-a": mask}.items():
        moved = cv2.warpAffine(
            picture, A_FROM_B, (512, 512), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        Image.fromarray(picture).save(tmp_path / f"set/{name}.png")
        Image.fromarray(moved).save(tmp_path / f"set/{name[:-1]}b.png")
    names = [f"{axis}{n}" for axis in ("XA", "YA", "XB", "YB") for n in range(1, 6)]
    numbers = np.c_[B_XY @ A_FROM_B[:, :2].T + A_FROM_B[:, 2], B_XY].T.ravel() + 1
    files = [f"set/{name}.png" for name in ("a", "b", "mask-a", "mask-b")]
    lines = [["imageA", "imageB", "maskA", "maskB", *names], files + [f"{n:.2f}" for n in numbers]]
    (tmp_path / "pairs.csv").write_text("\n".join(map(",".join, lines)) + "\n")
    return tmp_path / "pairs.csv"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").replace("/", "\\").encode("utf-8-sig") + b",,\r\n",
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: (
            "sep=;\n" + text.replace(",", ";").replace(".", ",").replace(",png", ".png")
        ).encode(),
        lambda text: text.replace(",", ", ").replace("imageA", "Image A").encode(),
        lambda text: f"My pairs\n\n{text}".encode(),
    ],
)
def test_pairs_read_alike_however_they_were_saved(listed, resave):
    listed.write_bytes(resave(listed.read_text()))
    (pair,) = read_pairs(listed)
    assert (pair.b.name, pair.masks[0].name) == ("b.png", "mask-a.png")
    assert pair.b_xy == pytest.approx(B_XY)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("XB3", "XB33", "columns named"),
        ("121.00", "12l", "line 2: xb1 is '12l'"),
        ("set/b", "b", "not a file"),
    ],
)
def test_a_faulty_pair_list_names_the_cause(listed, old, new, message):
    listed.write_text(listed.read_text().replace(old, new))
    with pytest.raises(FormatError, match=message):
        read_pairs(listed)


def test_the_command_makes_the_default_model_and_matches_outside_a_project(empty, listed, tmp_path):
    empty.variables |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HF_HUB_CACHE": HF_HUB_CACHE}
    empty.root = listed.parent
    figures = json.loads(empty.planemark("match", "--pairs", listed, "--json").stdout)
    assert (figures["pck"], figures["warps"]["ransac"]["pck"]) == (100, 100)
    assert figures["iou"] > 0.9
    done = empty.planemark("match", "set/a.png", "set/b.png", "--json", "--out", "out")
    assert "Making" not in done.stderr
    moved = cv2.perspectiveTransform(B_XY[None], np.array(json.loads(done.stdout)["homography"]))[0]
    assert np.abs(moved - read_pairs(listed)[0].a_xy).max() < 6
    warped, b = (
        read_rgb(tmp_path / name)[60:-60, 60:-60] for name in ("out/warped.png", "set/b.png")
    )
    assert cv2.absdiff(warped, b).mean() < 20
    assert {"overlay.png", "difference.png", "warp.json"} < {
        p.name for p in (tmp_path / "out").iterdir()
    }


@pytest.mark.parametrize(
    ("matching", "warping", "steps"),
    [
        ("correlation", "descriptors", 60),
        ("concatenation", "pixels", 1),
        ("subtraction", "descriptors", 1),
    ],
)
def test_a_regressor_trains_exports_and_chains(
    tmp_path, params, backgrounds, monkeypatch, matching, warping, steps
):
    def train_then_answer_a_shift(regressors, *rest, train=training._train):
        train(regressors, *rest)
        for one in regressors:
            assert one.linear.weight.any()
            step = torch.zeros_like(one.identity)
            step[0, 2 if one.transform == "affine" else slice(None)] = 2 * 32 / 512
            one.linear.weight.data *= 1e-4
            one.linear.bias.data = step.flatten()

    monkeypatch.setattr(training, "_train", train_then_answer_a_shift)
    errors = []
    changes = {"method": "regressor", "matching": matching, "warping": warping, "steps": steps}
    pairs = params.pairs.model_copy(
        update=changes | {"transforms": ("affine", "spline"), "batch_size": 8}
    )
    session = Session(CPU, 0, lambda metrics, _: errors.append(metrics.get("validation.affine")))
    build_pair_model(tmp_path, backgrounds, pairs, session)
    found = Matcher.load(tmp_path).match(PHOTO, PHOTO)
    assert list(found.warps) == ["affine", "spline", "affine_spline"]
    for warp, shift_px in (("affine", 32), ("spline", 32), ("affine_spline", 64)):
        assert np.abs(found.to_a(B_XY, warp) - B_XY - [shift_px, 0]).max() < 0.5
    assert steps == 1 or errors[-1] < 0.9 * errors[0]
