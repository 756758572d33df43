"""What a look's evidence is worth, fitted on all that the search proposes in made-up scenes."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from pipeline_core.engine.finder import Finder
from pipeline_core.engine.locate.search import Sighting
from pipeline_core.engine.symmetry import symmetries
from pipeline_core.evaluate.cores import on_each_core
from pipeline_core.evaluate.examples import Example
from pipeline_core.geometry.fitting import logistic_weights
from pipeline_core.geometry.plane import extent, overlap
from pipeline_core.media.pyramid import Pyramid
from pipeline_core.store.model import Model
from pipeline_core.targets.target import Target

# The search that the first fit observes goes by votes and support alone.
FIRST_ODDS = {
    f"{look} {kind}": odds
    for kind in ("photo", "shape")
    for look, odds in {
        "voted": (-2.0, 1.0, 1.0, -0.5, 0.0, 10.0, 0.0),
        "grown": (-7.0, 1.0, 8.0, 0.0),
        "focused": (-8.0, 1.0, 8.0, 0.0),
    }.items()
}
ROUNDS = 2
# The mean corner error, as a share of the size, from which the next step can mend a pose.
NEAR_ENOUGH = {"voted": 0.5, "grown": 0.4, "focused": 0.3}


def with_fitted_odds(model: Model, sets: Sequence[tuple[list[Target], list[Example]]]) -> Model:
    """Each set has targets, and scenes in which they are sought."""
    for _ in range(ROUNDS):
        evidence, is_right = defaultdict(list), defaultdict(list)
        for targets, examples in sets:
            for sighting, is_true in _sightings(Finder(targets, model, 1), examples):
                evidence[sighting.look].append(sighting.evidence)
                is_right[sighting.look].append(is_true)
        odds = {
            look: logistic_weights(np.array(rows), np.array(is_right[look])).round(3).tolist()
            for look, rows in evidence.items()
        }
        model = replace(
            model, calibration=replace(model.calibration, odds={**model.calibration.odds, **odds})
        )
    return model


def _sightings(finder: Finder, examples: list[Example]) -> list[tuple[Sighting, bool]]:
    def seen_in(example: Example) -> list[tuple[Sighting, bool]]:
        locator, seen = copy(finder.locator), list[Sighting]()
        locator.witness = seen.extend
        list(locator.propose(Pyramid(example.read())))
        labelled = [(one, _is_right(one, example)) for one in seen]
        # The right target in another pose is no false alarm, and leads nowhere either.
        return [pair for pair in labelled if pair[1] or not _is_on_its_target(pair[0], example)]

    return [pair for pairs in on_each_core(seen_in, examples) for pair in pairs]


def _is_right(sighting: Sighting, example: Example) -> bool:
    """A shape has only to be in the right place: its measurer tries the other names."""
    near_enough = NEAR_ENOUGH[sighting.look.split()[0]]
    turned = [sighting.moved(sighting.photo_from_target @ t) for t in symmetries(sighting.target)]
    return any(
        np.hypot(*(pose.corners_xy - truth.corners_xy).T).mean()
        < near_enough * extent(truth.corners_xy)
        for truth in example.truths
        if sighting.target.kind == "shape" or truth.target == sighting.target.name
        for pose in turned
    )


def _is_on_its_target(sighting: Sighting, example: Example) -> bool:
    return sighting.is_plausible and any(
        overlap(sighting.corners_xy, truth.corners_xy) > 0
        for truth in example.truths
        if sighting.target.kind == "shape" or truth.target == sighting.target.name
    )
