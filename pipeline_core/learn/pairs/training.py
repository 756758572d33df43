"""A pair model: the exported descriptors and, if asked for, a trained regressor for each warp."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pipeline_core.engine.match.matcher import DESCRIPTORS, PairModel
from pipeline_core.errors import ParamsError
from pipeline_core.learn.common.devices import on_device
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.onnx_files import export_checked
from pipeline_core.learn.pairs.descriptors import Descriptors
from pipeline_core.learn.pairs.regressor import Regressor
from pipeline_core.learn.pairs.synthesis import DescriptorPairs, PixelPairs, random_thetas
from pipeline_core.store.params import Pairs

HELD_OUT_SHARE = 0.1
HELD_OUT_PAIRS = 32
TOLERANCE = 2e-3


def build_pair_model(
    folder: Path, photos: Sequence[Path], params: Pairs, session: Session
) -> dict[str, float]:
    """Returns how far each ONNX file is from torch."""
    descriptors = Descriptors(params, session.backbone_folder)
    image = np.random.default_rng(0).integers(
        256, size=(params.input_side,) * 2 + (3,), dtype=np.uint8
    )
    with torch.no_grad():
        grid = descriptors(torch.tensor(image)).numpy()
    regressors = []
    if params.method == "regressor":
        torch.manual_seed(session.seed)
        regressors = [Regressor(t, params.matching, *grid.shape[1:]) for t in params.transforms]
        _train(regressors, descriptors.to(session.device), photos, params, session)

    differences = {
        "descriptors": export_checked(
            descriptors, folder / DESCRIPTORS, {"image": image}, TOLERANCE
        )
    }
    for regressor in regressors:
        inputs, path = {"a": grid[None], "b": grid[None]}, folder / f"{regressor.transform}.onnx"
        differences[regressor.transform] = export_checked(regressor, path, inputs, TOLERANCE)
    transforms = [regressor.transform for regressor in regressors]
    PairModel(params.input_side, transforms, params.warping == "pixels").write(folder)
    return differences


def build_untrained_model(folder: Path, params: Pairs) -> None:
    untrained = params.model_copy(update={"method": "fit"})
    build_pair_model(folder, [], untrained, Session(torch.device("cpu"), 0))


def _train(
    regressors: list[Regressor],
    descriptors: Descriptors,
    photos: Sequence[Path],
    params: Pairs,
    session: Session,
) -> None:
    if len(photos) < 2:
        raise ParamsError("params.yaml: pair_photos holds one photo. Name a folder of many.")
    order = np.random.default_rng(session.seed).permutation(len(photos))[: params.most_photos]
    split = int(np.ceil(HELD_OUT_SHARE * len(order)))
    source = PixelPairs if params.warping == "pixels" else DescriptorPairs
    held_out, training = (
        source([photos[i] for i in part.tolist()], descriptors, params.input_side, session.device)
        for part in (order[:split], order[split:])
    )

    def losses(
        pairs: PixelPairs | DescriptorPairs, rng: np.random.Generator, count: int
    ) -> dict[str, Tensor]:
        terms = {}
        for regressor in regressors:
            thetas = random_thetas(rng, regressor.transform, count)
            a, b = (grid.permute(0, 2, 3, 1) for grid in pairs(rng, regressor.transform, thetas))
            loss = regressor.grid_loss(regressor(a, b), on_device(thetas, a.device))
            terms[str(regressor.transform)] = loss
        return terms

    def validate() -> dict[str, float]:
        terms = losses(held_out, np.random.default_rng(session.seed), HELD_OUT_PAIRS)
        return {transform: loss.item() for transform, loss in terms.items()}

    network = nn.ModuleList(regressors)
    fit(network, lambda rng, count, _: losses(training, rng, count), validate, params, session)
