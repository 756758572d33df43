"""`make test-gpu`: train each network briefly on the real device, export it, and align with it.

It needs only what pipeline_core needs, and no network. An argument names the device; with none, it
takes the GPU.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
from trainings import FULL, PAPER, SMOKE, Trainings, changed

from pipeline_core.engine.keypoints import Keypoints
from pipeline_core.engine.match.matcher import Matcher
from pipeline_core.evaluate.examples import scene_examples
from pipeline_core.evaluate.keypoints import score_keypoints
from pipeline_core.evaluate.methods import FirstTry, planemark
from pipeline_core.evaluate.metrics import run_methods
from pipeline_core.learn.common.devices import training_device
from pipeline_core.learn.common.fit import Session
from pipeline_core.learn.common.weights import save_weights
from pipeline_core.learn.export import build_bundle
from pipeline_core.learn.fitter.export import export_shape_networks
from pipeline_core.store.params import Schedule
from pipeline_core.targets.template import Template

FIRST_STAGE = changed(SMOKE.keypoints_stage1, steps=300, input_side=96, width=32)


class Check:
    def __init__(self, folder, device):
        self.folder, self.trainings, self.logged = folder, Trainings(folder, 200), []
        self.session = Session(device, 0, self._log, backbone_folder=folder)

    def _log(self, metrics, step):
        if "loss" in metrics:
            self.logged.append((step, metrics["loss"], perf_counter()))

    def learnt(self, name, train, *params):
        self.logged.clear()
        result = train(self.session, *params)
        losses = [loss for _, loss, _ in self.logged]
        before, after = np.mean(losses[:2]), np.mean(losses[-2:])
        print(f"{name}: the loss went from {before:.3f} to {after:.3f}")
        assert after < before, f"{name} did not learn"
        return result

    def keypoints(self):
        small = FIRST_STAGE.model_dump(include={"backbone", "input_side", "width", "batch_size"})
        printed = changed(PAPER.keypoints_stage1, steps=60, learning_rate=0.003, **small)
        self.learnt("keypoints as printed", self.trainings.keypoints, printed)
        network = self.learnt("keypoints", self.trainings.keypoints, FIRST_STAGE)
        conditions = {"keypoints_stage1": FIRST_STAGE.model_dump(mode="json")}
        save_weights(self.folder / "keypoints", network, self.trainings.targets[1:], conditions)

    def bundle(self, head):
        """Beside a grid head the shipped encoder proposes too."""
        targets, scenes = self.trainings.targets, self.trainings.rows("validation_scenes")
        params = changed(SMOKE.homonav, head=head, steps=100)
        network = self.learnt(head, self.trainings.homonav, params)
        weights = {"homonav": self.folder / head, "keypoints": self.folder / "keypoints"}
        save_weights(
            weights["homonav"], network, targets, {"homonav": params.model_dump(mode="json")}
        )
        build_bundle(bundle := self.folder / f"{head}-bundle", targets, weights, scenes, {})

        aligner, examples = FirstTry.load(bundle), scene_examples(scenes, targets)
        whole = run_methods({head: planemark(aligner)}, examples)[head].summary
        rows, templates = self.trainings.rows("keypoints_test"), [Template.of(targets[1])]
        are = score_keypoints(Keypoints(aligner.model).find, templates, rows).overall["are"]
        print(f"{head}: found {whole['found']:.0f}%, wrong {whole['wrong']:.0f}, ARE {are:.3f}")
        assert whole["found"] >= 75
        assert whole["wrong"] == 0
        assert are < 0.2

    def pairs(self):
        params = changed(SMOKE.pairs, steps=150, batch_size=8, transforms=("affine",))
        matcher = Matcher.load(self.learnt("pairs", self.trainings.pairs, params))
        picture, points_xy = self.trainings.targets[0].image, np.array([[200.0, 256], [300, 256]])
        moved_xy = matcher.match(picture, np.roll(picture, -90, axis=1)).to_a(points_xy)
        shift_px = (moved_xy - points_xy)[:, 0].mean()
        print(f"pairs: a shift of 90 pixels comes out as {shift_px:.0f}")
        assert 30 < shift_px < 150

    def fitter(self):
        """Far too briefly to align by. Its export is checked against torch."""
        settings = SMOKE.pairs.model_dump(include=set(Schedule.model_fields))
        schedule = Schedule(**settings | {"steps": 60, "batch_size": 2, "learning_rate": 0.01})
        export_shape_networks(self.learnt("fitter", self.trainings.fitter, schedule))

    def speed(self, steps):
        self.logged.clear()
        params = changed(FULL.homonav, steps=steps)
        self.trainings.homonav(replace(self.session, seed=1), params, with_real_views=False)
        # Logging waits for the device. The median leaves out the warm-up and the validations.
        step, _, seconds = np.diff(self.logged, axis=0).T
        print(f"full: {params.batch_size * np.median(step / seconds):,.0f} views a second")


def main(wanted="auto"):
    with training_device(wanted) as device, tempfile.TemporaryDirectory() as folder:
        if (wanted, device.type) == ("auto", "cpu"):
            sys.exit("Torch sees no GPU. `make test-gpu DEVICE=cpu` runs the checks without one.")
        check = Check(Path(folder), device)
        check.keypoints()
        check.bundle("encoder")
        check.bundle("grid")
        check.pairs()
        check.fitter()
        if device.type != "cpu":
            check.speed(steps=400)
        print(f"All passed on {device}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
