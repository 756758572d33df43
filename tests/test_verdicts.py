"""What was replaced is told from what was hidden, filled in, glared or worn."""

import json
import pickle
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from printed import aligner_of, answer, card, code, form, packet, sign
from support import SAMPLES, TILTED, corner_error, pasted

from pipeline_core.engine.alignment import without_overlaps
from pipeline_core.engine.finder import Finder
from pipeline_core.geometry.plane import shift, stretch
from pipeline_core.store.model import read_model, shipped_model
from pipeline_core.store.verdict import read_verdict, write_verdict
from pipeline_core.synthesis.materials import Materials
from planemark import Tracker

UPRIGHT = np.array([[190.0, 20], [610, 30], [620, 585], [180, 575]])


@pytest.mark.parametrize(
    ("draw", "own", "other"),
    [(sign, "25", "35"), (packet, 250, 500), (code, 1, 2), (card, "cat", "coffee"), (form, 1, 2)],
)
def test_another_edition_is_uncertain_and_has_its_pose(tmp_path, draw, own, other):
    aligner = aligner_of(tmp_path, draw(own))
    same, sibling = (answer(aligner, draw(shown), UPRIGHT) for shown in (own, other))
    assert (same.verdict, same.reason_code, same.confidence > 0.8) == ("aligned", None, True)
    assert (sibling.verdict, sibling.confidence < 0.5) == ("uncertain", True)
    if draw is not form:
        assert sibling.reason_code == "edition"
        assert corner_error(sibling.corners, UPRIGHT) < 2


def test_the_reason_says_where_it_differs(tmp_path):
    found = answer(aligner_of(tmp_path, sign("25")), sign("35"))
    x, y = map(
        int, re.search(r"at the bottom.* (\d+),(\d+) in the reference", found.reason).groups()
    )
    assert (50 < x < 210, 270 < y < 450) == (True, True)
    line = json.loads(json.dumps(pickle.loads(pickle.dumps(found)).to_json()))
    assert (line["reason_code"], line["reason"]) == ("edition", found.reason)


def hidden(picture):
    cv2.ellipse(picture, (110, 380), (90, 130), 20, 0, 360, (205, 150, 120), -1)


def written_on(picture):
    x = np.arange(60, 330)
    for y in (150, 350):
        stroke = np.column_stack([x + 9 * np.cos(x / 3), y + 14 * np.sin(x / 3.7)])
        cv2.polylines(picture, [np.int32(stroke)], False, (25, 25, 40), 2, cv2.LINE_AA)


def glared(picture):
    y, x = np.indices(picture.shape[:2])
    light = 400 * np.exp(-((x - 150) ** 2 + (y - 350) ** 2) / 70**2)
    picture[:] = (picture + light[..., None]).clip(0, 255)


def worn(picture):
    flakes = cv2.resize(np.random.default_rng(0).random((30, 30)), picture.shape[1::-1])
    picture[flakes > 0.75] = 240


@pytest.mark.parametrize("mishap", [hidden, written_on, glared, worn])
@pytest.mark.parametrize(("draw", "own"), [(sign, "25"), (packet, 250), (form, 1)])
def test_a_mishap_is_no_edition(tmp_path, draw, own, mishap):
    aligner = aligner_of(tmp_path, picture := draw(own))
    mishap(picture)
    found = answer(aligner, picture, UPRIGHT)
    assert found.reason is None
    assert corner_error(found.corners, UPRIGHT) < 1


def test_a_form_with_one_more_line_gives_no_skewed_compromise(tmp_path):
    moved = form()
    moved[414:, :330] = form()[400:-14, :330]
    found = answer(aligner_of(tmp_path, form()), moved, UPRIGHT)
    assert found.verdict == "uncertain" or corner_error(found.corners, UPRIGHT) < 1


def test_a_poor_fit_within_another_edition_is_dropped_and_a_copy_in_front_is_not(tmp_path):
    aligner = aligner_of(tmp_path, sign("25"))
    edition, copy = answer(aligner, sign("35"), UPRIGHT), answer(aligner, sign("25"), UPRIGHT)
    copy = copy.on_plane(stretch(0.5, 0.5) @ shift(400, 300) @ copy.pose.photo_from_target)
    agrees = np.arange(len(copy.measurement.agrees)) % 3 == 0
    echo = replace(copy, measurement=replace(copy.measurement, agrees=agrees), score=0.5)
    assert without_overlaps([echo, edition]) == [edition]
    assert without_overlaps([copy, edition]) == [copy, edition]


def test_a_tracked_marker_that_is_exchanged_is_not_held(tmp_path):
    tracker = Tracker(aligner_of(tmp_path, sign("25")))
    frames = [pasted(sign(number), TILTED) for number in ("25", "35", "25") for _ in range(3)]
    verdicts = [tracker.track(frame)[0].verdict for frame in frames]
    assert verdicts == ["aligned"] * 3 + ["uncertain"] * 3 + ["aligned"] * 3


@pytest.mark.parametrize(
    ("mix_up", "reason_code", "true_xy"),
    [
        (lambda photo: photo[:, ::-1], "mirrored", (799, 0) + TILTED * (-1, 1)),
        (lambda photo: 255 - photo, "negative", TILTED),
        (lambda photo: photo[..., ::-1], "bgr", TILTED),
    ],
)
def test_a_mix_up_is_named(astronaut, coffee, mix_up, reason_code, true_xy):
    found = Finder([astronaut, coffee]).align(mix_up(pasted(astronaut.image, TILTED)))[0]
    assert (found.target, found.verdict, found.reason_code) == (
        "astronaut",
        "uncertain",
        reason_code,
    )
    assert corner_error(found.corners, true_xy) < 1


def test_a_bundle_of_format_1_is_judged_as_the_shipped_model_judges():
    assert np.array_equal(
        read_model(SAMPLES / "format-1/models/champion").verdict["strokes"].hidden,
        shipped_model().verdict["strokes"].hidden,
    )


def test_a_verdict_model_is_fitted_to_made_up_pictures_and_stored(tmp_path, backgrounds):
    from pipeline_core.learn.verdict.cases import cases
    from pipeline_core.learn.verdict.training import figures, fitted

    materials = Materials.of_photos(backgrounds)
    made = [case for index in range(12) for case in cases(materials, 1, index)]
    write_verdict(fitted(made, 0), tmp_path)
    for model in (read_verdict(tmp_path), shipped_model().verdict):
        shares = figures(model, made)
        assert shares["aligned_same"] > 0.85
        assert shares["aligned_wrong"] < 0.1
        assert shares["aligned_other_strokes"] < 0.5
