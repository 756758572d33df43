from pathlib import Path

import numpy as np
import pytest

from pipeline_core.evaluate.examples import Example, Truth, labelled_examples
from pipeline_core.evaluate.gate import Scorecard, decide
from pipeline_core.evaluate.keypoints import reconstruction_error, score_keypoints
from pipeline_core.evaluate.metrics import Answer, Results, outcome, size_error
from pipeline_core.geometry.plane import box_corners, shift, stretch
from pipeline_core.media.images import encode
from pipeline_core.store.shards import Row
from pipeline_core.targets.labelled import LabelledPhoto, LabelledSet, LabelledTarget
from pipeline_core.targets.template import Template

SQUARE = box_corners(0, 0, 100, 100)
RIGHT = np.array([1.0, 0.0])


def test_size_error_is_the_root_of_a_sum():
    assert size_error(SQUARE + np.array([3, 4]), SQUARE) == pytest.approx(10)


def test_misses_count_and_strays_are_wrong():
    holds_a = Example("", None, [Truth("a", SQUARE)], frozenset("c"))
    answers = [
        [Answer("a", SQUARE + 0.5 * RIGHT), Answer("c", SQUARE)],
        [],
        [Answer("a", SQUARE + 10 * RIGHT)],
        [Answer("a", SQUARE), Answer("a", SQUARE), Answer("b", SQUARE)],
    ]
    summary = Results([outcome(holds_a, given, (300, 400)) for given in answers]).summary
    assert (summary["found"], summary["auc"], summary["wrong"]) == (50, pytest.approx(45), 3)


def test_a_target_that_a_set_does_not_list_is_not_wrong_in_its_photos(astronaut, coffee):
    listed = [LabelledTarget(name="coffee", reference="a.jpg")]
    labelled = LabelledSet(Path(), listed, [LabelledPhoto(file="b.jpg", target=None)])
    (example,) = labelled_examples(labelled, [astronaut, coffee])
    answers = [Answer("astronaut", SQUARE), Answer("coffee", SQUARE)]
    assert outcome(example, answers, (300, 400)).wrong == 1


def test_the_diagonal_error_is_the_same_distance_over_the_photos_diagonal():
    example = Example("", None, [Truth("a", SQUARE)])
    results = Results([outcome(example, [Answer("a", SQUARE + np.array([3, 4]))], (300, 400))])
    assert [*results.errors("size"), *results.errors("diag")] == pytest.approx([10, 2])


def test_are_is_the_squared_error_inside_the_warped_mask():
    image = np.zeros((224, 224), np.uint8)
    image[100:140, 100:120] = 255
    template = Template("bar", image, np.eye(3))
    assert reconstruction_error(template, image, np.eye(3)) == 0
    assert reconstruction_error(template, image, shift(5, 0)) == 0.25
    assert reconstruction_error(template, image, shift(110, 0) @ stretch(0.005, 1)) == 1
    assert reconstruction_error(template, image, None) == 1


def test_keypoints_on_one_line_fail_their_pair():
    image = np.zeros((224, 224), np.uint8)
    image[100:140, 100:120] = 255
    on_a_line = np.array([[110.0, 105], [110, 120], [110, 150]])
    rows = [Row(encode(image), "bar", np.eye(3))]
    scores = score_keypoints(
        lambda *_: on_a_line, [Template("bar", image, np.eye(3))], rows
    ).overall
    assert scores == {
        "inside_mask_rate": pytest.approx(200 / 3),
        "success_rate": 0,
        "are": 1,
        "error_px": 0,
    }


def card(wrong=0, **scores):
    return Scorecard({("scenes", target): values for target, values in scores.items()}, wrong)


GOOD, ONE_MISS = [0.95] * 10, [0.95] * 9 + [0.0]


@pytest.mark.parametrize(
    ("candidate", "promote", "reason"),
    [
        (card(a=GOOD, b=GOOD), True, "none of 2"),
        (card(a=ONE_MISS, b=GOOD), True, "none of 2"),
        (card(a=[0.95] * 5 + [0.0] * 5, b=[1.0] * 10), False, "a fell from 0.95 to 0.47"),
        (card(1, a=GOOD, b=GOOD), False, "wrong answers rose from 0 to 1"),
    ],
)
def test_the_gate_tells_noise_from_loss(params, candidate, promote, reason):
    decision = decide(candidate, card(a=GOOD, b=GOOD), params.retraining)
    assert decision.promote == promote
    assert reason in decision.reason


def test_the_gate_sees_a_small_loss_on_every_target(params):
    names = set("abcdefghij")
    before, after = (card(**dict.fromkeys(names, scores)) for scores in (GOOD, ONE_MISS))
    assert "all targets fell" in decide(after, before, params.retraining).reason


def test_the_gate_has_enough_scenes_to_see_three_in_ten_lost(params):
    count = params.retraining.scenes_per_target
    others = dict.fromkeys("bcdefghijklmnopqrstuvw", [0.95] * count)
    after = card(a=np.where(np.arange(count) < int(0.3 * count), 0, 0.95), **others)
    assert "a fell" in decide(after, card(a=[0.95] * count, **others), params.retraining).reason
