"""HomoNav's share of a training: its network, its views and its held-out check."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline_core.engine.locate.homonav import NetworkLocator
from pipeline_core.evaluate.examples import scene_examples
from pipeline_core.evaluate.locator import score_locator
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.onnx_files import in_torch
from pipeline_core.learn.common.weights import Start
from pipeline_core.learn.homonav.dense import DenseNet
from pipeline_core.learn.homonav.grid import GridNet
from pipeline_core.learn.views.painting import Grounds, ViewSynthesizer
from pipeline_core.learn.views.real_views import RealViews
from pipeline_core.media.images import size_wh
from pipeline_core.store.bundle import InputSides
from pipeline_core.store.harvests import Harvested
from pipeline_core.store.params import HomoNav
from pipeline_core.store.shards import Row
from pipeline_core.synthesis.clutter import clutter, decoy
from pipeline_core.targets.target import Target, of_kind

# A head brings `losses(batch)`, and a forward pass that its reader in `READERS` turns into poses.
HomoNavNet = DenseNet | GridNet
HEADS: dict[str, type[HomoNavNet]] = {"dense": DenseNet, "grid": GridNet}
# With this many photo targets, a third of the backgrounds are cut from their decoys.
DECOYS_FOR_A_THIRD = 10


def new_homonav(params: HomoNav, targets: int) -> HomoNavNet:
    return HEADS[params.head](params, targets)


class HomoNavTraining:
    def __init__(
        self,
        targets: Sequence[Target],
        backgrounds: Iterable[Row],
        roads: Iterable[Row],
        validation: Iterable[Row],
        params: HomoNav,
        session: Session,
        harvest: Sequence[Harvested] = (),
    ) -> None:
        self.harvest = harvest
        self.targets, self.params, self.session = targets, params, session
        pictures = [row.image for row in backgrounds]
        decoys = [decoy(target.image) for target in of_kind(targets, "photo")]
        rng, wh = np.random.default_rng(session.seed), size_wh(pictures[0])
        count = round(len(pictures) * len(decoys) / (len(decoys) + DECOYS_FOR_A_THIRD))
        pictures += [clutter(rng, decoys, wh, 0.3) for _ in range(count)]
        grounds = Grounds(pictures, [row.image for row in roads])
        self.views = ViewSynthesizer(targets, grounds, params, session.device)
        self.examples = list(scene_examples(validation, targets))

    def train(self, start: Start | None = None) -> HomoNavNet:
        session, count = self.session, len(self.targets)
        torch.manual_seed(session.seed)
        network, shapes = new_homonav(self.params, count), len(of_kind(self.targets, "shape"))
        schedule = self.params.for_targets(count - shapes, shapes)
        if start:
            start.load_into(network)
            schedule = start.shortened(schedule)
        else:
            network.backbone.load_pretrained(session.backbone_folder)
        if schedule.steps == 0:
            return network
        samples = self.views.batch(np.random.default_rng(session.seed), self.views.layouts(), 24)
        session.show("views", list((255 * samples.images).permute(0, 2, 3, 1).byte().cpu().numpy()))
        self._fit(network, start.shares if start else np.ones(count), schedule, session)
        located = score_locator(self._locator(network), self.examples[:16]).second.outcomes
        session.show("located", [outcome.overlay(224) for outcome in located])
        return network

    def specialists(self, network: HomoNavNet) -> Iterator[HomoNavNet]:
        """The paper's per-class fine-tuning: a copy for each target, trained on that one alone."""
        changes = {"backbone_rate_share": 1.0, "warmup_share": 0.0, "decay": "cosine"}
        schedule = self.params.model_copy(update=changes | dict(self.params.fine_tuning))
        for index, shares in enumerate(np.eye(len(self.targets)) if schedule.steps else []):
            specialist = copy.deepcopy(network)
            self._fit(specialist, shares, schedule, self.session.named(f"specialist{index}"))
            yield specialist

    def _fit(self, network: HomoNavNet, shares: Array, schedule: HomoNav, session: Session) -> None:
        layouts, locator = self.views.layouts(shares), self._locator(network)
        shown = {target.name for target, share in zip(self.targets, shares, strict=True) if share}
        examples = [e for e in self.examples if any(t.target in shown for t in e.truths)]
        frames = [frame for frame in self.harvest if frame.row.target in shown]
        real = RealViews(frames, self.targets, self.views.wh, session.device)
        # Or a few filmed targets would crowd out the rest.
        filmed = len({frame.row.target for frame in frames}) / len(shown)

        def losses(rng: np.random.Generator, count: int, progress: float) -> dict[str, Tensor]:
            cut = rng.binomial(count - 1, filmed * self.params.harvest_share) if frames else 0
            batch = self.views.batch(rng, layouts, count - cut)
            return network.losses(batch + real.batch(rng, cut, progress) if cut else batch)

        fit(
            network,
            losses,
            lambda: score_locator(locator, examples).overall if examples else {},
            schedule,
            session,
        )

    def _locator(self, network: HomoNavNet) -> NetworkLocator:
        side = self.params.input_side
        sides = InputSides([self.params.input_width or 2 * side], side)
        return NetworkLocator(partial(in_torch, network), self.params.head, self.targets, sides)
