"""The report's verdict and findings, and the page itself."""

import shutil
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from pipeline_core.evaluate.examples import Example, Truth
from pipeline_core.evaluate.findings import BUDGET_ADVICE, DOUBT_ADVICE, Findings, Rate, trials_of
from pipeline_core.evaluate.gate import PHOTOS, SCENES, Decision
from pipeline_core.evaluate.metrics import Answer, Results, outcome
from pipeline_core.evaluate.report import _caption
from pipeline_core.evaluate.standing import with_standing
from pipeline_core.evaluate.suite import Evaluation
from pipeline_core.evaluate.verdict import Verdict
from pipeline_core.store.bundle import Bundle
from pipeline_core.store.model import shipped_model


def answered(targets, finds):
    """Each target in twenty small views and twenty large ones."""
    outcomes = []
    for target in targets:
        for size_px in [40] * 20 + [400] * 20:
            corners_xy = target.corners_xy * size_px / max(target.wh)
            example = Example("scene", partial(np.zeros, 1), [Truth(target.name, corners_xy)])
            answers = [Answer(target.name, corners_xy)] * finds(target.name, size_px)
            outcomes.append(outcome(example, answers, (800, 600)))
    return Results(outcomes)


def everything(*_):
    return True


def no_small_coffee(name, size_px):
    return name != "coffee" or size_px > 100


@pytest.fixture
def verdict_of(astronaut, coffee, tmp_path):
    def verdict(ours, shipped, promote=True):
        targets = [astronaut, coffee]
        sides = {"candidate": answered(targets, ours), "opponent": answered(targets, shipped)}
        answers = {SCENES: sides, PHOTOS: dict.fromkeys(sides, Results([]))}
        bundle = Bundle(folder=tmp_path, model=shipped_model(), targets=targets)
        evaluation = Evaluation(bundle, None, {"photos": {"sift": sides["opponent"]}})
        return Verdict(evaluation, Decision(promote, "coffee fell", [], answers))

    return verdict


def test_the_interval_is_wilsons():
    assert Rate(23, 40).interval == pytest.approx((0.422, 0.715), abs=1e-3)
    assert Rate(24, 24).interval == pytest.approx((0.862, 1), abs=1e-3)


def test_the_headline_says_better_the_same_or_worse(verdict_of):
    assert "finds more than" in verdict_of(everything, no_small_coffee).headline
    assert "not measurably better" in verdict_of(everything, everything).headline
    worse = verdict_of(no_small_coffee, everything, promote=False)
    assert "is worse than" in worse.headline
    assert worse.sentences[:2] == [
        "Beside it, coffee fell.",
        "Photo targets in synthetic scenes: it finds 60 of 80 (75%), and the shipped model 80. "
        "The worst is coffee, with 20 of 40.",
    ]


def test_the_worst_target_comes_first_and_each_weakness_has_its_remedy(verdict_of):
    (findings,) = verdict_of(no_small_coffee, everything).findings
    assert [(row.name, row.trained.found, row.shipped.found) for row in findings.by_target] == [
        ("coffee", 20, 40),
        ("astronaut", 40, 40),
    ]
    by_size, by_target = findings.weaknesses
    assert by_size.what == "size under 7% of the diagonal: found in 20 of 40"
    assert "homonav.views.size" in by_size.advice
    assert (by_target.what, "labelled/train" in by_target.advice) == (
        "coffee: found in 20 of 40",
        True,
    )
    assert verdict_of(everything, everything).weaknesses == []


def test_a_doubted_find_is_a_miss_that_more_training_would_not_mend(astronaut):
    true_xy = astronaut.corners_xy
    example = Example("scene", partial(np.zeros, 1), [Truth("astronaut", true_xy)])
    in_place, astray = (
        outcome(example, [Answer("astronaut", true_xy + offset, "it is blurred")], (800, 600))
        for offset in (0, 300)
    )
    results = Results([in_place, astray])
    assert (results.summary["found"], results.wrong) == (0, 0)
    assert _caption(in_place) == "scene: astronaut is uncertain (it is blurred)"
    assert _caption(astray) == "scene: astronaut is missed"
    trials = trials_of({"candidate": results, "opponent": results}, [astronaut])
    assert Findings("", trials, {}).weaknesses == [
        ("1 missed, with no one cause", BUDGET_ADVICE),
        ("1 in the right place but uncertain", DOUBT_ADVICE),
    ]


def test_a_decision_stays_text_in_the_page():
    page = with_standing('<dd id="standing">Not judged yet.</dd>', r"refused: <b>\1 fell")
    assert page == r'<dd id="standing">Refused: &lt;b&gt;\1 fell.</dd>'


def test_the_page_opens_with_the_verdict_and_its_facts_and_fits_a_phone(trained_original):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 640})
        page.set_content(trained_original.project.report.read_text())
        headings, text = page.locator("h2").all_inner_texts(), page.locator("dl").first.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert headings[0] == "This model is not measurably better or worse than the shipped one."
    assert headings[-1].startswith("Ablations")
    commit = trained_original.call("git", "rev-parse", "HEAD").stdout[:8]
    for fact in ("project, version 1", f"commit {commit}", "smoke", "Promoted: beside the shipped"):
        assert fact in text
