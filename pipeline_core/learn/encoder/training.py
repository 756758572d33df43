"""The encoder's share of a training. A project's is the pretraining's, with its targets mixed in."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.encoder.network import Encoder
from pipeline_core.learn.encoder.objective import matching_losses, reference_layout
from pipeline_core.learn.views.layout import Layout, Layouts
from pipeline_core.learn.views.painting import Batch, Grounds, Painter
from pipeline_core.store.params import Tuning, Views
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.stock import Sprite, Stock
from pipeline_core.targets.target import STRIDE

VALIDATION_VIEWS = 32


class EncoderTraining:
    def __init__(
        self,
        sprites: Sequence[Sprite],
        shares: Array | None,
        grounds: Grounds,
        side: int,
        views: Views,
        session: Session,
    ) -> None:
        """`shares` says how often each sprite is shown."""
        self.session = session
        self.layouts = Layouts(sprites, (side, side), views, shares)
        self.painter = Painter(sprites, grounds, (side, side), views, session.device)

    def train(self, network: Encoder, schedule: Tuning) -> None:
        def losses(rng: np.random.Generator, count: int, progress: float) -> dict[str, Tensor]:
            return matching_losses(network, *self._pairs(rng, count, progress))

        def validate() -> dict[str, float]:
            torch.manual_seed(self.session.seed)
            terms = losses(np.random.default_rng(self.session.seed), VALIDATION_VIEWS, 1)
            return {name: term.item() for name, term in terms.items()}

        views, references, _ = self._pairs(np.random.default_rng(self.session.seed), 16, 1)
        pairs = torch.cat([views.images, references.images[:, :3]], dim=3)
        self.session.show("views", list((255 * pairs).permute(0, 2, 3, 1).byte().cpu().numpy()))
        fit(network, losses, validate, schedule, self.session)

    def _pairs(
        self, rng: np.random.Generator, count: int, progress: float
    ) -> tuple[Batch, Batch, Layout]:
        layout, wh = self.layouts.draw(rng, count), self.painter.wh
        # Or the network would learn where in a view the targets lie.
        reach = wh[0] // 4 // STRIDE
        views = self.painter.seen(rng, layout, rng.integers(-reach, reach + 1, 2).tolist())
        flat = reference_layout(rng, layout, self.layouts.aspect[layout.target], wh)
        return views, self.painter.references(rng, flat), flat


def pretraining(
    params: PretrainingParams, materials: Materials, session: Session
) -> EncoderTraining:
    own, stock = params.encoder, Stock(materials, params.seed, params.compute)
    grounds = Grounds(stock.grounds(own.grounds), stock.roads(own.grounds // 3 + 1))
    sprites = stock.sprites(own.pictures, own.drawings)
    return EncoderTraining(sprites, None, grounds, own.input_side, own.views, session)


def pretrain_encoder(params: PretrainingParams, materials: Materials, session: Session) -> Encoder:
    torch.manual_seed(params.seed)
    network = Encoder()
    pretraining(params, materials, session).train(network, params.encoder)
    return network
