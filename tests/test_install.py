"""The built wheel in a fresh environment outside the checkout: bare, then with [train]."""

import os
import shutil
import subprocess
import sys
import venv

import pytest
from support import (
    REPOSITORY,
    SAMPLES,
    TILTED,
    Workspace,
    corner_error,
    save_visit,
    stages_run,
)

pytestmark = pytest.mark.install


class Installation:
    def __init__(self, folder):
        self.folder, self.source = folder, folder / "source"
        listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=REPOSITORY, text=True)
        for name in filter(None, listed.split("\0")):
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, self.source / name, follow_symlinks=False)
        venv.create(folder / "environment", with_pip=True)

    def workspace(self, root):
        place = Workspace(root)
        others = [folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix)]
        path = os.pathsep.join([str(self.folder / "environment/bin"), *others])
        place.variables |= {"PATH": path, "PYTHONPATH": ""}
        return place

    def install(self, extra="", *options):
        here = self.workspace(self.folder)
        shutil.rmtree(self.folder / "dist", ignore_errors=True)
        here.call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", self.source)
        (wheel,) = (self.folder / "dist").iterdir()
        pins = ["--constraint", REPOSITORY / "constraints.txt"]
        here.call("pip", "install", "--quiet", "--no-compile", *pins, *options, f"{wheel}{extra}")


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    made = Installation(tmp_path_factory.mktemp("elsewhere"))
    made.install()
    yield made
    shutil.rmtree(made.folder)  # Gigabytes.


def test_without_the_extra_a_copied_bundle_aligns_and_training_names_it(installation, tmp_path):
    here = installation.workspace(tmp_path)
    assert "No module named 'torch'" in here.call("python", "-c", "import torch", status=1).stderr
    shutil.copytree(SAMPLES / "format-1/models/champion", tmp_path / "model")
    (found,) = here.align(save_visit(tmp_path / "visit.png"), "--model", "model", "--out", "out")
    assert corner_error(found["corners"], TILTED) < 1
    assert (tmp_path / "out/index.html").is_file()

    here.planemark("init", "project")
    project = installation.workspace(tmp_path / "project")
    project.add_examples("astronaut.jpg")
    assert project.align(tmp_path / "visit.png")[0]["verdict"] == "aligned"
    for command in (["run"], ["ui"], ["promote", "1"], ["schedule", "--cron", "0 2 * * *"]):
        (line,) = project.planemark(*command, status=2).stderr.splitlines()
        assert "[train] extra" in line


def test_with_it_a_project_trains_and_an_upgrade_reruns_what_changed(installation, tmp_path):
    installation.install("[train]")
    installation.workspace(tmp_path).planemark("init", "project")
    project = installation.workspace(tmp_path / "project")
    project.add_examples("astronaut.jpg", "arrow-left.svg")
    project.set("retraining.scenes_per_target", 4)
    project.set("homonav.encoder.made_up", 40)
    printed = project.planemark("run", "--profile", "smoke").stderr
    assert "Promoted: beside the shipped model" in printed
    assert (project.project.scratch / "code/stages").resolve().is_relative_to(installation.folder)
    assert project.align(save_visit(tmp_path / "visit.png"))[0]["verdict"] == "aligned"
    assert stages_run(project.dvc("repro")) == []

    with (installation.source / "pipeline_core/learn/homonav/grid.py").open("a") as code:
        code.write("CHANGED = True\n")
    installation.install("", "--force-reinstall", "--no-deps")
    # Whether `evaluate` follows depends on the threads: with as many, the bundle is the same again.
    assert stages_run(project.dvc("repro"))[:2] == ["homonav", "bundle"]
