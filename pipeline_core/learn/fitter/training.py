"""The pretraining of the spotter and the fitter."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.fitter.networks import ShapeNetworks
from pipeline_core.learn.fitter.objective import losses_and_scores, random_scenes
from pipeline_core.learn.fitter.painting import Supply
from pipeline_core.store.params import Schedule
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.synthesis.markings.designs import random_design
from pipeline_core.synthesis.markings.streets import Street, random_street
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.stock import Stock

FRAME_WH = (384, 256)


def pretrain_fitter(
    params: PretrainingParams, materials: Materials, session: Session
) -> ShapeNetworks:
    own, stock = params.fitter, Stock(materials, params.seed, params.compute)
    designs, streets = stock.drawn(random_design, own.designs), stock.drawn(street, own.streets)
    torch.manual_seed(params.seed)
    networks = ShapeNetworks()
    train(networks, Supply(designs, streets, session.device), own, session)
    return networks


def street(rng: np.random.Generator, materials: Materials) -> Street:
    return random_street(rng, materials, FRAME_WH)


def train(networks: ShapeNetworks, supply: Supply, schedule: Schedule, session: Session) -> None:
    def losses(rng: np.random.Generator, count: int, progress: float) -> dict[str, Tensor]:
        with _whole_floats():
            return losses_and_scores(networks, supply, count, int(rng.integers(2)))[0]

    def validate() -> dict[str, float]:
        torch.manual_seed(session.seed)
        with _whole_floats():
            scores = losses_and_scores(networks, supply, schedule.batch_size, 1)[1]
        return {name: score.item() for name, score in scores.items()}

    frames = 255 * random_scenes(supply, 8).frames
    session.show("streets", list(frames.permute(0, 2, 3, 1).byte().cpu().numpy()))
    fit(networks, losses, validate, schedule, session)


@contextmanager
def _whole_floats() -> Iterator[None]:
    """A GPU's fast products keep ten bits, which would put a pose off by a part of a pixel."""
    matmul = torch.backends.cuda.matmul
    was_allowed, matmul.allow_tf32 = matmul.allow_tf32, False
    try:
        yield
    finally:
        matmul.allow_tf32 = was_allowed
