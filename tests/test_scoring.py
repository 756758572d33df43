from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import TILTED, painted, pasted, proposal_at

from pipeline_core.engine.finder import Finder
from pipeline_core.engine.shape.judge import ALIGNED
from pipeline_core.engine.shape.locator import SpotLocator
from pipeline_core.evaluate.calibration import _error_px, calibrated, error_scale
from pipeline_core.evaluate.contestants import contestants
from pipeline_core.evaluate.examples import Example, Truth, labelled_examples
from pipeline_core.evaluate.gate import Scorecard, decide, in_two_rounds
from pipeline_core.evaluate.keypoints import reconstruction_error, score_keypoints
from pipeline_core.evaluate.methods import FirstTry, in_two_tries
from pipeline_core.evaluate.metrics import Answer, Results, outcome, run_methods, size_error
from pipeline_core.geometry.plane import box_corners, homography_between, shift, stretch
from pipeline_core.media.images import encode
from pipeline_core.store.bundle import Bundle
from pipeline_core.store.model import shipped_model
from pipeline_core.store.shards import Row
from pipeline_core.synthesis import clutter
from pipeline_core.synthesis.sets import Synthesizer
from pipeline_core.targets.labelled import LabelledPhoto, LabelledSet, LabelledTarget
from pipeline_core.targets.render import Source, render_target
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


def judged_in_rounds(params, answers):
    """Of 23 targets whose every scene the opponent finds. Also how many scenes each has had."""

    def answered(scenes):
        sides = {"candidate": [], "opponent": []}
        for name, index in scenes:
            example = Example("", None, [Truth(name, SQUARE)] if name else [])
            right = [Answer(name, SQUARE)] if name else []
            sides["opponent"].append(outcome(example, right, (300, 400)))
            sides["candidate"].append(outcome(example, answers(name, index, right), (300, 400)))
        return {side: Results(outcomes) for side, outcomes in sides.items()}

    cards = Scorecard(), Scorecard()
    sides = in_two_rounds(answered, list("abcdefghijklmnopqrstuvw"), params.retraining)
    for one, results in zip(cards, sides.values(), strict=True):
        one.add("scenes", results)
    decision = decide(*cards, params.retraining)
    return decision, {one.target: one.pictures for one in decision.comparisons}


@pytest.mark.parametrize("lost", [range(7), range(11, 18), range(0, 21, 3)])
def test_the_gate_has_enough_scenes_to_see_three_in_ten_lost(params, lost):
    decision, scenes = judged_in_rounds(
        params, lambda name, index, right: [] if name == "a" and index in lost else right
    )
    assert decision.reason.startswith("a fell from 1.00 to 0.71")
    assert (scenes["a"], scenes["b"]) == (24, 12)


def test_one_more_wrong_answer_gives_every_target_all_its_scenes(params):
    decision, scenes = judged_in_rounds(
        params, lambda name, index, right: right * (2 if (name, index) == ("a", 0) else 1)
    )
    assert decision.reason == "wrong answers rose from 0 to 1"
    assert scenes["b"] == 24


def test_a_symmetric_target_is_right_in_any_of_its_turns(tmp_path, arrow):
    cross = np.zeros((300, 300), np.uint8)
    cross[120:180, 20:280] = cross[20:280, 120:180] = 255
    (tmp_path / "cross.png").write_bytes(encode(cross))
    for target, error in (
        (render_target(Source(tmp_path / "cross.png", "cross")), 0),
        (arrow, 200),
    ):
        truth = Truth.of(proposal_at(target, SQUARE))
        turned = Answer(target.name, np.roll(SQUARE, 1, axis=0))
        scored = outcome(Example("", None, [truth]), [turned], (300, 400))
        assert (scored.errors, scored.wrong) == ([pytest.approx(error, abs=1)], bool(error))
        found = mock.Mock(target=target.name, corners=turned.corners_xy + 2 * RIGHT)
        assert _error_px(found, scored.example) == (None if error else pytest.approx(2, abs=0.3))


def test_labels_of_a_target_that_the_model_lacks_count_for_no_method(astronaut):
    photo = LabelledPhoto(file="b.jpg", target="coffee", corners=SQUARE.tolist())
    labelled = LabelledSet(Path(), [LabelledTarget(name="coffee")], [photo])
    (example,) = labelled_examples(labelled, [astronaut])
    assert (example.truths, labelled.left_out([astronaut])) == ([], {"coffee"})


def test_scenes_that_judge_share_no_photo_with_training(params, backgrounds, arrow):
    sets = Synthesizer([arrow], backgrounds, params.synthesize, 0)

    def photos_in(*names):
        with mock.patch.object(clutter, "_photo", wraps=clutter._photo) as read:
            for name, index in product(names, range(8)):
                sets._row(name, None, index)
        return {call.args[0] for call in read.call_args_list}

    judging = photos_in("test_scenes", "validation_scenes")
    assert len(judging) == len(backgrounds) // 4
    assert not judging & photos_in("backgrounds", "roads")


@pytest.mark.parametrize(("count", "scale"), [(0, 1), (100, 2), (9900, 3.945)])
def test_error_bars_widen_as_far_as_the_scenes_can_vouch(count, scale):
    assert error_scale([4.0] * count) == pytest.approx(scale, abs=1e-3)


def test_calibration_widens_the_bars_of_the_kind_whose_errors_exceed_them(astronaut):
    aligner, photo = Finder([astronaut]), pasted(astronaut.image, TILTED)
    (found,) = aligner.align(photo)
    # A truth that lies eight bars from the answer.
    true_xy = found.corners + 8 * found.error_px * RIGHT
    scenes = [
        Row(encode(photo), "astronaut", homography_between(astronaut.corners_xy, true_xy))
    ] * 4
    before, after = (
        m.calibration.error_scales for m in (aligner.model, calibrated(aligner, scenes))
    )
    assert after["photo"] / before["photo"] == pytest.approx(8 ** (4 / 104), abs=2e-3)
    assert after["shape"] == before["shape"]


def test_what_only_the_second_try_finds_is_found_and_earns_no_promotion(astronaut):
    sound, blind = FirstTry([astronaut]), FirstTry([astronaut])
    blind.looks = lambda photo: iter([])
    photo = pasted(astronaut.image, TILTED)
    example = Example("", lambda: photo, [Truth("astronaut", TILTED)])
    methods = {"sound": in_two_tries(sound, bool), "blind": in_two_tries(blind, bool)}
    scores = Scorecard()
    for name, results in run_methods(methods, [example]).items():
        assert results.summary["found"] == 100
        scores.add(name, results)
    assert scores.scores == {
        ("sound", "astronaut"): [pytest.approx(1, abs=0.05)],
        ("blind", "astronaut"): [0],
    }


def test_the_work_that_the_gates_sides_share_changes_no_answer(arrow, tmp_path):
    alone = FirstTry([arrow])
    sides = contestants(Bundle(tmp_path, alone.model, [arrow]), alone.model)
    for place in (100, 220):
        photo = painted(arrow, arrow.corners_xy * 200 / max(arrow.wh) + place)[0]
        (expected,) = alone.align(photo)
        with mock.patch.object(
            SpotLocator, "propose", autospec=True, side_effect=SpotLocator.propose
        ) as spotter:
            for side in sides:
                (found,) = side.align(photo)
                assert np.array_equal(found.corners, expected.corners)
        assert spotter.call_count == 1


def test_an_opponent_with_another_judge_of_shapes_gives_its_own_answers(arrow, tmp_path):
    model = shipped_model()
    odds = {**model.calibration.odds, ALIGNED: [np.inf]}
    stern = replace(model, calibration=replace(model.calibration, odds=odds))
    photo = painted(arrow, arrow.corners_xy * 200 / max(arrow.wh) + 100)[0]
    sides = contestants(Bundle(tmp_path, model, [arrow]), stern)
    assert [side.align(photo)[0].verdict for side in sides] == ["aligned", "uncertain"]
