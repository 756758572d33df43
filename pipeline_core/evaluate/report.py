"""An evaluation as files: metrics.json, the curves as CSV, pictures and one self-contained page."""

import csv
import io
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pipeline_core.engine.keypoints import Keypoints
from pipeline_core.evaluate.findings import CONDITIONS
from pipeline_core.evaluate.gate import PHOTOS, SCENES
from pipeline_core.evaluate.locator import BASIN
from pipeline_core.evaluate.methods import PEERS
from pipeline_core.evaluate.metrics import FOUND_BELOW, Measure, Outcome, Results, is_found
from pipeline_core.evaluate.standing import as_sentence
from pipeline_core.evaluate.suite import Evaluation
from pipeline_core.evaluate.verdict import Verdict
from pipeline_core.files import write_json
from pipeline_core.geometry.plane import Array
from pipeline_core.media.drawing import sheet, with_keypoints
from pipeline_core.media.images import decode
from pipeline_core.media.pages import embedded, write_page
from pipeline_core.targets.target import of_kind
from pipeline_core.targets.template import Template

CURVE_POINTS = 51
FAILURE_SIDE = 360
MEASURES: tuple[Measure, ...] = ("size", "diag")
METHOD_NAMES = {
    "planemark": "The whole path",
    "pass1": "First look",
    "pass2": "Closer look",
    "sift": "SIFT",
    "orb": "ORB",
    "sift_ecc": "SIFT, then ECC",
}


def write_report(
    verdict: Verdict, facts: Mapping[str, str], standing: str, folder: Path, worst_cases: int
) -> dict[str, Array]:
    """`standing` is the latest decision on promoting it. Returns the page's pictures by name."""
    evaluation = verdict.evaluation
    passes = {"pass 1": evaluation.passes.first, "pass 2": evaluation.passes.second}
    write_json(folder / "metrics.json", evaluation.metrics)
    write_json(folder / "times.json", evaluation.times)
    # With no photo target the columns stay, empty, since dvc.yaml names them.
    photos = evaluation.sets.get("photos") or dict.fromkeys(["planemark", *PEERS], Results([]))
    _write_curves(folder / "error_curves.csv", photos, FOUND_BELOW)
    _write_curves(folder / "homonav_curves.csv", passes, 2 * BASIN)

    failures = {
        test: [(outcome.close_up(FAILURE_SIDE), _caption(outcome)) for outcome in worst]
        for test in (PHOTOS, SCENES)
        if (worst := _worst(verdict.decision.answers[test]["candidate"], worst_cases))
    }
    pictures = {
        f"curves_{name}_{measure}": _plot(methods, measure)
        for name, methods in evaluation.sets.items()
        for measure in MEASURES
    }
    pictures |= _keypoint_pictures(evaluation, worst_cases)
    keypoints = evaluation.keypoints
    write_page(
        folder / "report.html",
        "evaluate/report.html",
        verdict=verdict,
        facts=facts,
        standing=as_sentence(standing),
        conditions=CONDITIONS,
        failures={
            test: [(embedded(picture, "JPEG"), caption) for picture, caption in cards]
            for test, cards in failures.items()
        },
        sets={
            name: {method: _ablation(method, results) for method, results in methods.items()}
            for name, methods in evaluation.sets.items()
        },
        method_names=METHOD_NAMES,
        pairs=evaluation.pairs,
        keypoints={method: scores.overall for method, scores in keypoints.items()},
        shapes=keypoints and keypoints["planemark"].per_shape,
        pictures={name: embedded(picture, "PNG") for name, picture in pictures.items()},
    )
    shown = [picture for cards in failures.values() for picture, _ in cards]
    return pictures | ({"failures": sheet(shown, FAILURE_SIDE, 4)} if shown else {})


def _worst(results: Results, count: int) -> list[Outcome]:
    """Wrong answers first. Then misses, one of each target before a second of any."""
    ranked, seen = [], Counter[str]()
    for outcome in results.outcomes:
        pairs = zip(outcome.example.truths, outcome.errors, strict=True)
        missed = [truth.target for truth, error in pairs if not is_found(truth, error)]
        if outcome.wrong or missed:
            ranked.append(((-outcome.wrong, sum(seen[name] for name in missed)), outcome))
            seen.update(missed)
    return [outcome for _, outcome in sorted(ranked, key=lambda item: item[0])[:count]]


def _ablation(method: str, results: Results) -> dict[str, float]:
    figures = results.summary | {"in_reach": results.found_within([BASIN])[0]}
    # A look always answers, and never claims to have aligned anything.
    unjudged = ("found", "wrong") if method.startswith("pass") else ()
    return {key: value for key, value in figures.items() if key not in unjudged}


def _write_curves(path: Path, methods: dict[str, Results], limit: float) -> None:
    limits = np.linspace(0, limit, CURVE_POINTS).round(3)
    curves = [
        results.found_within(limits) if results.pairs else [None] * len(limits)
        for results in methods.values()
    ]
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["error", *methods])
        writer.writerows(zip(limits, *curves, strict=True))


def _plot(methods: dict[str, Results], measure: Measure) -> Array:
    figure = Figure((5.4, 3.4))
    axes = figure.add_axes((0.12, 0.14, 0.85, 0.83))
    # The first passes are off by much more than the rest, so the scale is not linear.
    limits = np.linspace(0, np.sqrt(2 * BASIN), 4 * CURVE_POINTS) ** 2
    for method, results in methods.items():
        axes.plot(limits, results.found_within(limits, measure), label=METHOD_NAMES[method])
    axes.set_xscale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
    axes.set_xticks([0, 0.25, 1, 2, 5, 10, 25, 50], ["0", ".25", *"125", "10", "25", "50"])
    axes.set(xlabel=f"E_{measure}", ylabel="% within", xlim=(0, limits[-1]), ylim=(0, 101))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return decode(stream.getvalue())[..., :3]


def _caption(outcome: Outcome) -> str:
    parts = [
        f"{truth.target} {_fault(outcome.doubt_of(truth), error)}"
        + (f", {truth.lost:.0%} worn or hidden" if (truth.lost or 0) >= 0.005 else "")
        for truth, error in zip(outcome.example.truths, outcome.errors, strict=True)
        if not is_found(truth, error)
    ]
    if outcome.wrong:
        answered = ", ".join(answer.target for answer in outcome.answers)
        parts.append(f"{outcome.wrong} wrong among the answers {answered}")
    return f"{outcome.example.name}: {'; '.join(parts)}"


def _fault(doubt: str, error: float) -> str:
    if doubt:
        return f"is uncertain ({doubt})"
    return f"is off by {error:.0f}% of its size" if np.isfinite(error) else "is missed"


def _keypoint_pictures(evaluation: Evaluation, count: int) -> dict[str, Array]:
    if not evaluation.keypoints:
        return {}
    find, scores = Keypoints(evaluation.bundle.model, 1).find, evaluation.keypoints["planemark"]
    templates = [Template.of(shape).image for shape in of_kind(evaluation.bundle.targets, "shape")]
    worst = [(pair.shape, pair.row.image) for pair in scores.worst(count)]
    return {
        name: sheet(
            [with_keypoints(image, find(image, shape)) for shape, image in images], columns=columns
        )
        for name, images, columns in (
            ("keypoints", enumerate(templates), 5),
            ("worst_views", worst, 4),
        )
    }
