"""Drawn photos with known truth, and a project driven from outside as a user drives it."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import cv2
import numpy as np
import psutil
from PIL import Image
from ruamel.yaml import YAML

from pipeline_core.engine.proposal import Proposal
from pipeline_core.geometry.plane import homography_between, resizing
from pipeline_core.geometry.warp import Warp
from pipeline_core.media.images import read_rgb
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
from pipeline_core.synthesis.roads import wear
from pipeline_core.targets.render import Source, render_target
from tasks.history import History
from tasks.registry import Registry
from tasks.tools import environment

REPOSITORY = Path(__file__).resolve().parents[1]
SAMPLES = REPOSITORY / "tests/samples"
TILTED = np.array([[250.0, 90], [610, 150], [560, 500], [190, 470]])
STAGES = ["render", "synthesize", "keypoints_stage1", "keypoints_stage2", "homonav"]
STAGES += ["pairs", "bundle", "evaluate"]
# Databases and artifacts are named by URLs, in which these signs mean something.
ODD_FOLDER = "what? a%20b"
GIT_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Tests"), ("EMAIL", "tests@example.invalid"))
}


@cache
def _palace():
    return read_rgb(REPOSITORY / "backgrounds/palace.jpg")


def ground(wh=(800, 600)):
    return cv2.resize(_palace(), wh)


def pasted(picture, corners_xy, scene=None):
    """`picture` with its corner pixels at `corners_xy`."""
    scene = ground() if scene is None else scene
    height, width = picture.shape[:2]
    own_xy = np.array([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]])
    matrix, wh = homography_between(own_xy, corners_xy), scene.shape[1::-1]
    alpha = cv2.warpPerspective(np.ones((height, width), np.float32), matrix, wh)[..., None]
    soft = cv2.GaussianBlur(picture, (0, 0), 0.6)
    warped = cv2.warpPerspective(soft, matrix, wh, borderMode=cv2.BORDER_REPLICATE)
    return np.uint8(alpha * warped + (1 - alpha) * scene)


def filmed(picture, corners_xy, rng, wh=(800, 600)):
    noise = 3 * rng.standard_normal((*wh[::-1], 1), np.float32)
    return np.uint8((pasted(picture, corners_xy, ground(wh)) + noise).clip(0, 255))


def painted(shape, corners_xy, seed=0, most_lost=0.0):
    """The shape on asphalt, and the share of its paint that is left."""
    rng, matrix = np.random.default_rng(seed), homography_between(shape.corners_xy, corners_xy)
    fine = cv2.warpPerspective(shape.mask, resizing((1, 1), (4, 4)) @ matrix, (2560, 1920))
    whole = cv2.resize(fine, (640, 480), interpolation=cv2.INTER_AREA) / 255
    paint = wear(rng, whole, 150, most_lost) if most_lost else whole
    photo = cv2.GaussianBlur(80 + 120 * paint + rng.normal(0, 6, paint.shape), (0, 0), 0.7)
    return np.dstack([np.uint8(photo)] * 3), paint.sum() / whole.sum()


def save_visit(path):
    """A photo of the astronaut example at TILTED."""
    Image.fromarray(pasted(read_rgb(REPOSITORY / "targets/astronaut.jpg"), TILTED)).save(path)
    return path


def label(folder, dose):
    """A target that differs from its other editions in one number."""
    picture = cv2.resize(read_rgb(REPOSITORY / "targets/cat.jpg"), (480, 420))
    picture[300:400, 30:450] = 240
    cv2.putText(picture, f"Dose {dose} mg", (45, 365), 0, 1.5, (20, 20, 20), 3, cv2.LINE_AA)
    Image.fromarray(picture).save(folder / f"{dose}.png")
    return render_target(Source(folder / f"{dose}.png", dose))


def proposal_at(target, corners_xy):
    return Proposal(target, Warp.between(target.corners_xy, corners_xy))


def corner_error(corners_xy, true_xy):
    return np.linalg.norm(np.array(corners_xy) - true_xy, axis=1).mean()


def wait_for(condition, seconds=240, pause=0.1):
    """Asking takes the CPU from what is waited for, so a costly question needs a longer pause."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def answers(address):
    with suppress(OSError), urllib.request.urlopen(f"{address}/health", timeout=2):
        return True
    return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def stages_run(done):
    return [stage for stage in STAGES if f"Running stage '{stage}'" in done.stdout]


class Workspace:
    def __init__(self, root):
        self.root, self.project = root, Project(root)
        # Every process started here inherits the mark, so strays can be found and ended.
        self.variables = GIT_IDENTITY | {"PLANEMARK_TEST_MARK": str(root)}

    @classmethod
    def create(cls, root, *options):
        root.parent.mkdir(exist_ok=True)
        cls(root.parent).planemark("init", root, *options)
        workspace = cls(root)
        workspace.set("profile", "smoke")
        workspace.set("retraining.scenes_per_target", 4)
        workspace.set("homonav.encoder.made_up", 40)
        return workspace

    def copied_to(self, root):
        return Workspace(shutil.copytree(self.root, root, symlinks=True))

    def _launch(self, launcher, command, **options):
        place = {"cwd": self.root, "env": environment() | self.variables}
        return launcher(list(map(str, command)), stdin=subprocess.DEVNULL, **place, **options)

    def call(self, *command, status=0):
        done = self._launch(subprocess.run, command, capture_output=True, text=True, timeout=900)
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def start(self, *command, logs=None):
        """In the background. `.output()` reads what it has printed so far."""
        log = (logs or self.root.parent) / f"{time.monotonic_ns()}.log"
        with log.open("w") as stream:
            process = self._launch(
                subprocess.Popen,
                command,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        process.output = log.read_text
        return process

    def planemark(self, *arguments, status=0):
        return self.call("planemark", *arguments, status=status)

    def dvc(self, *arguments, status=0):
        return self.call("dvc", *arguments, status=status)

    def commit(self):
        self.call("git", "add", "--all")
        self.call("git", "commit", "--allow-empty", "--message", "Save")

    def share(self, folder):
        """Push everything to a git remote and a DVC remote in `folder`."""
        self.call("git", "init", "--bare", folder / "origin.git")
        self.call("git", "remote", "add", "origin", folder / "origin.git")
        self.dvc("remote", "add", "--default", "store", folder / "store")
        self.commit()
        self.call("git", "push", "--set-upstream", "origin", "HEAD")
        self.dvc("push", "--run-cache")

    def shadow_our_modules(self):
        """A user's own modules of these names must never be imported."""
        for name in ("tasks", "flows"):
            (self.root / f"{name}.py").write_text("raise SystemExit('shadowed')")

    def add_examples(self, *names):
        self.planemark("add", *(REPOSITORY / "targets" / name for name in names))

    def set(self, key, value):
        *path, last = key.split(".")
        document = YAML().load(self.project.params)
        reduce(getitem, path, document)[last] = value
        YAML().dump(document, self.root / "params.new")
        (self.root / "params.new").replace(self.project.params)

    def align(self, *arguments, status=0):
        done = self.planemark("align", *arguments, "--json", status=status)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def serves(self, *options):
        """Whether its own model, not the shipped one, aligns a photo to under a pixel."""
        done = self.planemark(
            "align", save_visit(self.root.parent / "visit.png"), "--json", *options
        )
        line = json.loads(done.stdout.splitlines()[0])
        is_exact = line["verdict"] == "aligned" and corner_error(line["corners"], TILTED) < 1
        return is_exact and "shipped model" not in done.stderr

    @property
    def params(self):
        return load_params(self.project.params)

    @property
    def history(self):
        return History(self.project, self.params.name)

    @property
    def registry(self):
        return Registry(self.history)

    @property
    def metrics(self):
        return json.loads((self.root / "reports/metrics.json").read_text())

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("PLANEMARK_TEST_MARK") == str(self.root):
                    found.append(process)
        return [process for process in found if process.pid != os.getpid()]

    def stage_process(self, stage):
        for process in self.processes():
            with suppress(psutil.Error):
                if process.cmdline()[-3:-1] == ["stage", stage]:
                    return process
        return None

    def wait_for_checkpoint(self, stage):
        wait_for(lambda: list((self.project.scratch / "checkpoints" / stage).glob("[!.]*")))

    def end_processes(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
