"""An evaluation as files: metrics.json, the curves as CSV, pictures and one self-contained page."""

import csv
import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pipeline_core.engine.keypoints import Keypoints
from pipeline_core.evaluate.gate import Decision
from pipeline_core.evaluate.locator import BASIN
from pipeline_core.evaluate.methods import PEERS
from pipeline_core.evaluate.metrics import FOUND_BELOW, Measure, Outcome, Results
from pipeline_core.evaluate.suite import Evaluation
from pipeline_core.files import write_json
from pipeline_core.geometry.plane import Array
from pipeline_core.media.drawing import sheet, with_keypoints
from pipeline_core.media.images import decode
from pipeline_core.media.pages import embedded, write_page
from pipeline_core.targets.target import of_kind
from pipeline_core.targets.template import Template

CURVE_POINTS = 51


def write_report(
    evaluation: Evaluation, decision: Decision, folder: Path, worst_cases: int
) -> dict[str, Array]:
    """Returns the page's pictures by name."""
    passes = {"pass 1": evaluation.passes.first, "pass 2": evaluation.passes.second}
    write_json(folder / "metrics.json", evaluation.metrics)
    write_json(folder / "times.json", evaluation.times)
    # With no photo target the columns stay, empty, since dvc.yaml names them.
    photos = evaluation.sets.get("photos") or dict.fromkeys(["planemark", *PEERS], Results([]))
    _write_curves(folder / "error_curves.csv", photos, FOUND_BELOW)
    _write_curves(folder / "homonav_curves.csv", passes, 2 * BASIN)

    ours_by_set = [methods["planemark"] for methods in evaluation.sets.values()]
    outcomes = [
        o for results in ours_by_set or [evaluation.passes.second] for o in results.outcomes
    ]
    ranked = sorted(outcomes, key=lambda o: (-o.wrong, -max(o.errors, default=0)))[:worst_cases]
    worst = [(outcome.overlay(520), _caption(outcome)) for outcome in ranked]
    pictures = {f"curves_{name}": _plot(methods) for name, methods in evaluation.sets.items()}
    pictures |= _keypoint_pictures(evaluation, worst_cases)
    write_page(
        folder / "report.html",
        "evaluate/report.html",
        sets={
            name: {method: results.summary for method, results in methods.items()}
            for name, methods in evaluation.sets.items()
        },
        decision=decision,
        pairs=evaluation.pairs,
        keypoints={method: scores.overall for method, scores in evaluation.keypoints.items()},
        shapes={method: scores.per_shape for method, scores in evaluation.keypoints.items()},
        pictures={name: embedded(picture, "PNG") for name, picture in pictures.items()},
        worst=[(embedded(picture, "JPEG"), caption) for picture, caption in worst],
    )
    return pictures | {"worst_scenes": sheet([picture for picture, _ in worst], 400, 4)}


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


def _plot(methods: dict[str, Results]) -> Array:
    figure = Figure((11, 3.6), layout="constrained")
    # The first passes are off by much more than the rest, so the scale is not linear.
    limits = np.linspace(0, np.sqrt(2 * BASIN), 4 * CURVE_POINTS) ** 2
    measures: tuple[Measure, ...] = ("size", "diag")
    for axes, measure in zip(figure.subplots(1, 2), measures, strict=True):
        for method, results in methods.items():
            axes.plot(limits, results.found_within(limits, measure), label=method)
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
        f"{truth.target}, " + (f"error {error:.2f}" if np.isfinite(error) else "missed")
        for truth, error in zip(outcome.example.truths, outcome.errors, strict=True)
    ]
    wrong = f", {outcome.wrong} wrong" if outcome.wrong else ""
    return f"{outcome.example.name}: {'; '.join(parts) or 'no photo target'}{wrong}"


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
