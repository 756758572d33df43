"""The wheel, built through the sdist, in a fresh environment: bare, then with [train]."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv

import pytest
from servers import serving
from support import (
    REPOSITORY,
    SAMPLES,
    TILTED,
    Workspace,
    corner_error,
    save_visit,
    stages_run,
)

from pipeline_core.store.project import Project
from tasks.code_links import link_code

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

    def install(self, extra="", *options, pins=REPOSITORY / "constraints.txt"):
        """`build` makes the wheel from the sdist."""
        here = self.workspace(self.folder)
        shutil.rmtree(self.folder / "dist", ignore_errors=True)
        here.call(sys.executable, "-m", "build", "--outdir", "dist", self.source)
        (wheel,) = (self.folder / "dist").glob("*.whl")
        options = "--quiet", "--no-compile", "--constraint", pins, *options
        here.call("pip", "install", *options, f"{wheel}{extra}")


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    made = Installation(tmp_path_factory.mktemp("elsewhere"))
    # What a checkout holds once its user has trained in it.
    for name in (".dvc/cache/private", "targets/private.jpg", "models/private", "private.jpg"):
        (made.source / name).parent.mkdir(exist_ok=True)
        (made.source / name).write_text("a user's own")
    link_code(Project(made.source))
    ranges = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [line.replace(">=", "==") for line in ranges]
    (made.folder / "lowest.txt").write_text("\n".join(lowest))
    made.install(pins=made.folder / "lowest.txt")
    yield made
    shutil.rmtree(made.folder)  # Gigabytes.


def test_the_sdist_holds_nothing_of_a_users_and_no_link(installation):
    with tarfile.open(*(installation.folder / "dist").glob("*.tar.gz")) as sdist:
        assert [one.name for one in sdist if "private" in one.name or not one.isfile()] == []
        assert [name for name in sdist.getnames() if name.endswith("planemark/py.typed")]


def test_every_light_command_works_on_the_lowest_versions(installation, tmp_path, clip):
    here, visit = installation.workspace(tmp_path), save_visit(tmp_path / "visit.jpg")
    assert "No module named 'torch'" in here.call("python", "-c", "import torch", status=1).stderr
    shutil.copytree(SAMPLES / "format-1/models", tmp_path / "models")
    (found,) = here.align(visit, "--model", "models/champion", "--out", "out")
    assert corner_error(found["corners"], TILTED) < 1
    assert (tmp_path / "out/index.html").is_file()
    here.planemark("match", visit, visit, "--model", "models/pairs")
    here.planemark("init", "examples", "--examples")
    assert len(list((tmp_path / "examples/targets").iterdir())) == 17

    here.planemark("init", "project")
    project = installation.workspace(tmp_path / "project")
    project.add_examples("astronaut.jpg", "arrow-left.svg")
    assert [line["verdict"] for line in project.align(visit, clip)] == ["aligned"] * 5
    scored = project.planemark("evaluate", tmp_path / "out/truth.json", "--json").stdout
    assert json.loads(scored)["planemark"]["found"] == 100
    assert "in 24 of 24" in project.planemark("track", clip, "--out", "tracked").stderr
    assert "astronaut" in project.planemark("import", visit).stdout
    assert "no change" in project.planemark("compare", visit, visit).stdout.lower()
    for command, page in (("guide", "targets?target="), ("serve", "targets")):
        with serving(project, command) as client:
            assert "astronaut" in client.get(page).text
    for command in (["run"], ["ui"], ["promote", "1"], ["schedule", "--cron", "0 2 * * *"]):
        (line,) = project.planemark(*command, status=2).stderr.splitlines()
        assert "[train] extra" in line
    assert [path for path in tmp_path.rglob("*") if path.is_symlink()] == []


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
