"""The encoder's share of a training. A project's is the pretraining's, with its own targets."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.weights import load_tensors
from pipeline_core.learn.encoder.network import Encoder
from pipeline_core.learn.encoder.objective import matching_losses, reference_layout
from pipeline_core.learn.views.layout import Layout
from pipeline_core.learn.views.painting import Batch, Grounds, Painter
from pipeline_core.learn.views.source import ViewSource
from pipeline_core.store.model import ENCODER, SHIPPED
from pipeline_core.store.params import Tuning, Views
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.stock import Stock

VALIDATION_VIEWS = 32


def shipped_encoder() -> Encoder:
    network = Encoder()
    network.load_state_dict(load_tensors(SHIPPED / ENCODER))
    network.freeze_statistics()
    return network


def pretrain_encoder(params: PretrainingParams, materials: Materials, session: Session) -> Encoder:
    own, stock = params.encoder, Stock(materials, params.seed, params.compute)
    grounds = Grounds(stock.grounds(own.grounds), stock.roads(own.grounds // 3 + 1))
    sprites, wh = stock.sprites(own.pictures, own.drawings), (own.input_side, own.input_side)
    painter = Painter(sprites, grounds, wh, own.views, session.device)
    torch.manual_seed(params.seed)
    train_encoder(network := Encoder(), ViewSource(painter), own, session)
    painter.views = own.views.model_copy(
        update=own.polish.model_dump(include={*Views.model_fields})
    )
    schedule = own.model_copy(update=own.polish.model_dump(include={*Tuning.model_fields}))
    polishing = replace(session.named("polish"), seed=session.seed + 1)
    train_encoder(network, ViewSource(painter), schedule, polishing)
    return network


def train_encoder(network: Encoder, source: ViewSource, schedule: Tuning, session: Session) -> None:
    def pairs(rng: np.random.Generator, count: int, progress: float) -> tuple[Batch, Batch, Layout]:
        views, layout = source.draw(rng, count, progress, is_rolled=True)
        painter = source.painter
        flat = reference_layout(rng, layout, painter.aspect[layout.target], painter.wh)
        return views, painter.references(rng, flat), flat

    def losses(rng: np.random.Generator, count: int, progress: float) -> dict[str, Tensor]:
        return matching_losses(network, *pairs(rng, count, progress))

    def validate() -> dict[str, float]:
        torch.manual_seed(session.seed)
        terms = losses(np.random.default_rng(session.seed), VALIDATION_VIEWS, 1)
        return {name: term.item() for name, term in terms.items()}

    views, references, _ = pairs(np.random.default_rng(session.seed), 16, 1)
    session.show("views", list(np.concatenate([views.pictures, references.pictures], axis=2)))
    fit(network, losses, validate, schedule, session)
