"""HomoNav's share of a training: its network, its views and its held-out check."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from pipeline_core.align.network_locator import NetworkLocator
from pipeline_core.evaluate.examples import scene_examples
from pipeline_core.evaluate.locator import score_locator
from pipeline_core.geometry import Array
from pipeline_core.learn.common.fit import Session, fit
from pipeline_core.learn.common.weights import Start
from pipeline_core.learn.homonav.dense import DenseNet
from pipeline_core.learn.homonav.views import ViewSynthesizer
from pipeline_core.params import HomoNav
from pipeline_core.shards import Row
from pipeline_core.targets.target import Target

# A head brings `losses(batch)`, and a forward pass from one image to votes.
HEADS = {"dense": DenseNet}


def new_homonav(params: HomoNav, targets: int) -> DenseNet:
    return HEADS[params.head](params, targets)


def train_homonav(
    targets: Sequence[Target],
    backgrounds: Iterable[Row],
    validation: Iterable[Row],
    params: HomoNav,
    session: Session,
    start: Start | None = None,
) -> DenseNet:
    torch.manual_seed(session.seed)
    network, schedule = new_homonav(params, len(targets)), params.for_targets(len(targets))
    if start:
        start.load_into(network)
        schedule = start.shortened(schedule)
    else:
        network.backbone.load_pretrained(session.backbone_folder)
    if schedule.steps == 0:
        return network

    grounds = np.stack([row.image for row in backgrounds])
    shares = start.shares if start else None
    views = ViewSynthesizer(
        targets, grounds, params.input_side, params.views, session.device, shares
    )
    samples = views.batch(np.random.default_rng(session.seed), 24).images.permute(0, 2, 3, 1)
    session.show("views", list((255 * samples).byte().cpu().numpy()))
    examples = list(scene_examples(validation, targets))

    def run(image: Array) -> list[Array]:
        return [
            votes.cpu().numpy() for votes in network(torch.tensor(image, device=session.device))
        ]

    locator = NetworkLocator(run, targets, [2 * params.input_side], params.input_side)
    fit(
        network,
        lambda rng, count, _: network.losses(views.batch(rng, count)),
        lambda: score_locator(locator, examples).overall,
        schedule,
        session,
    )
    with torch.no_grad():
        located = score_locator(locator, examples[:16]).second.outcomes
    session.show("located", [outcome.overlay(224) for outcome in located])
    return network
