"""A project's own locator: the shipped encoder tuned on its targets, or the paper's grid head."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline_core.engine.locate.homonav import HomoNavLocator
from pipeline_core.evaluate.examples import scene_examples
from pipeline_core.evaluate.locator import score_locator
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.onnx_files import in_torch
from pipeline_core.learn.encoder.network import Encoder
from pipeline_core.learn.encoder.training import shipped_encoder, train_encoder
from pipeline_core.learn.homonav.grid import GridNet
from pipeline_core.learn.views.painting import Grounds, Painter
from pipeline_core.learn.views.real_views import RealViews
from pipeline_core.learn.views.source import ViewSource
from pipeline_core.store.harvests import Harvested
from pipeline_core.store.model import HomoNavSetup
from pipeline_core.store.params import HomoNav
from pipeline_core.store.shards import Row
from pipeline_core.synthesis.stock import Sprite
from pipeline_core.targets.target import Target, of_kind


def grid_setup(params: HomoNav, targets: Sequence[Target]) -> HomoNavSetup:
    side, identities = params.input_side, [target.identity for target in targets]
    return HomoNavSetup("grid", params.input_width or 2 * side, side, identities)


class HomoNavTraining:
    def __init__(
        self,
        targets: Sequence[Target],
        grounds: Grounds,
        validation: Iterable[Row],
        params: HomoNav,
        session: Session,
        made_up: Sequence[Sprite] = (),
        harvest: Sequence[Harvested] = (),
    ) -> None:
        """`made_up` targets keep the encoder able to find those that are added later."""
        self.targets, self.params, self.session = targets, params, session
        self.made_up, self.harvest = len(made_up), harvest
        wh = params.input_width or params.input_side, params.input_side
        sprites = [*map(Sprite.of, targets), *made_up]
        self.painter = Painter(sprites, grounds, wh, params.views, session.device)
        self.examples = list(scene_examples(validation, targets))
        shapes = len(of_kind(targets, "shape"))
        self.schedule = params.for_targets(len(targets) - shapes, shapes)

    def train(self) -> Encoder | GridNet:
        torch.manual_seed(self.session.seed)
        return self._tuned() if self.params.head == "encoder" else self._grid()

    def specialists(self, network: GridNet) -> Iterator[GridNet]:
        """The paper's per-class fine-tuning: a copy for each target, trained on that one alone."""
        changes = {"backbone_rate_share": 1.0, "warmup_share": 0.0, "decay": "cosine"}
        schedule = self.params.model_copy(update=changes | dict(self.params.fine_tuning))
        for index, shares in enumerate(np.eye(len(self.targets)) if schedule.steps else []):
            specialist = copy.deepcopy(network)
            self._fit_grid(specialist, shares, schedule, self.session.named(f"specialist{index}"))
            yield specialist

    def _tuned(self) -> Encoder:
        network, tuning, count = shipped_encoder(), self.params.encoder, len(self.targets)
        shares = np.full(count + self.made_up, tuning.made_up_share / max(1, self.made_up))
        shares[:count] = (1 - tuning.made_up_share) / count
        rate = self.schedule.learning_rate * tuning.rate_share
        schedule = self.schedule.model_copy(update={"learning_rate": rate})
        train_encoder(network, self._source(shares), schedule, self.session)
        return network

    def _grid(self) -> GridNet:
        network, shares = GridNet(self.params, len(self.targets)), np.ones(len(self.targets))
        network.backbone.load_pretrained(self.session.backbone_folder)
        samples, _ = self._source(shares).draw(np.random.default_rng(self.session.seed), 24, 1)
        self.session.show("views", samples.pictures)
        self._fit_grid(network, shares, self.schedule, self.session)
        located = score_locator(self._locator(network), self.examples[:16]).second.outcomes
        self.session.show("located", [outcome.overlay(224) for outcome in located])
        return network

    def _fit_grid(
        self, network: GridNet, shares: Array, schedule: HomoNav, session: Session
    ) -> None:
        source, locator, shown = self._source(shares), self._locator(network), self._shown(shares)
        examples = [e for e in self.examples if any(t.target in shown for t in e.truths)]

        def losses(rng: np.random.Generator, count: int, progress: float) -> dict[str, Tensor]:
            return network.losses(*source.draw(rng, count, progress))

        def validate() -> dict[str, float]:
            return score_locator(locator, examples).overall if examples else {}

        fit(network, losses, validate, schedule, session)

    def _shown(self, shares: Array) -> set[str]:
        return {target.name for target, share in zip(self.targets, shares, strict=False) if share}

    def _source(self, shares: Array) -> ViewSource:
        shown = self._shown(shares)
        if not (frames := [frame for frame in self.harvest if frame.row.target in shown]):
            return ViewSource(self.painter, shares)
        # Or a few filmed targets would crowd out the rest.
        share = self.params.harvest_share * len({f.row.target for f in frames}) / len(shown)
        real = RealViews(frames, self.targets, share, self.painter.wh, self.session.device)
        return ViewSource(self.painter, shares, real)

    def _locator(self, network: GridNet) -> HomoNavLocator:
        setup = grid_setup(self.params, self.targets)
        return HomoNavLocator(partial(in_torch, network), setup, self.targets)
