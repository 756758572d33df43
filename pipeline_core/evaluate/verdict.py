"""What a report says first, in words: is this model better, and what would make it so."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pipeline_core.evaluate.findings import (
    WRONG_ADVICE,
    Findings,
    Tally,
    Trial,
    Weakness,
    Z,
    rates_by_target,
    trials_of,
)
from pipeline_core.evaluate.gate import PHOTOS, SCENES, Decision
from pipeline_core.evaluate.suite import Evaluation


@dataclass(frozen=True)
class Verdict:
    evaluation: Evaluation
    # Against the shipped model.
    decision: Decision

    @cached_property
    def findings(self) -> list[Findings]:
        """Real photos first, since they weigh the most."""
        synthetic = self._trials(SCENES)
        groups = {
            "real": ("Labelled photos", self._trials(PHOTOS)),
            "photos": ("Photo targets in synthetic scenes", _of_kind(synthetic, "photo")),
            "shapes": ("Shapes in synthetic scenes", _of_kind(synthetic, "shape")),
        }
        return [
            Findings(title, trials, rates_by_target(methods.get("sift") or methods["sift_ecc"]))
            for name, (title, trials) in groups.items()
            if trials and (methods := self.evaluation.sets[name])
        ]

    @property
    def headline(self) -> str:
        if not self.decision.promote:
            return "This model is worse than the shipped one."
        trials = self._trials(SCENES) + self._trials(PHOTOS)
        changes = [trial.is_found - trial.is_found_by_shipped for trial in trials]
        # A sign test, on the pictures that only one of the two finds.
        if sum(changes) > Z * math.sqrt(sum(map(abs, changes))):
            return "This model finds more than the shipped one."
        return "This model is not measurably better or worse than the shipped one."

    @property
    def sentences(self) -> list[str]:
        said = [] if self.decision.promote else [f"Beside it, {self.decision.reason}."]
        for findings in self.findings:
            whole, worst = findings.overall, findings.by_target[0]
            said.append(f"{findings.title}: it finds {_beside_shipped(whole)}.")
            if worst.trained.share < whole.trained.share:
                said[-1] += f" The worst is {worst.name}, with {worst.trained}."
        if late := self._late("candidate"):
            said.append(
                f"Pictures that took the slower second try, and so count as misses for promotion: "
                f"{late}, and {self._late('opponent')} for the shipped model."
            )
        ours, theirs = self._wrong("candidate"), self._wrong("opponent")
        said.append(f"Wrong answers: {ours}, and {theirs} from the shipped model.")
        if not self._trials(PHOTOS):
            said.append("No real photo has judged it. Put a truth.json under labelled/.")
        if left_out := self.evaluation.left_out:
            names = ", ".join(left_out)
            said.append(f"Labels of {names} are left out: no target has that name and box.")
        return said

    @property
    def weaknesses(self) -> list[Weakness]:
        wrong = self._wrong("candidate")
        return [Weakness(f"Wrong answers: {wrong}", WRONG_ADVICE)] * bool(wrong) + [
            Weakness(f"{findings.title}, {what}", advice)
            for findings in self.findings
            for what, advice in findings.weaknesses
        ]

    def _trials(self, test: str) -> list[Trial]:
        return trials_of(self.decision.answers[test], self.evaluation.bundle.targets)

    def _late(self, side: str) -> int:
        tests = self.decision.answers.values()
        return sum(outcome.is_late for sides in tests for outcome in sides[side].outcomes)

    def _wrong(self, side: str) -> int:
        return sum(sides[side].wrong for sides in self.decision.answers.values())


def _of_kind(trials: Iterable[Trial], kind: str) -> list[Trial]:
    return [trial for trial in trials if trial.target.kind == kind]


def _beside_shipped(tally: Tally) -> str:
    ours, theirs = tally.trained, tally.shipped
    return f"{ours} ({ours.share:.0%}), and the shipped model {theirs.found}"
