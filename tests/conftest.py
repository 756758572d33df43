import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from support import ODD_FOLDER, REPOSITORY, TILTED, Workspace, filmed

from pipeline_core.media.video import video_writer
from pipeline_core.memory import keep_freed_memory
from pipeline_core.store.params import load_params
from pipeline_core.store.shards import read_rows
from pipeline_core.synthesis.clutter import find_photos
from pipeline_core.targets.render import Source, render_target
from tasks.environment import prepare_for_training

prepare_for_training()
keep_freed_memory()
# Tests must never write to a developer's own servers.
for variable in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL", "PREFECT_HOME", "DVC_ROOT"):
    os.environ.pop(variable, None)
# Or each of their hundreds of commands would compile our source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def params():
    return load_params(REPOSITORY / "params.yaml", "smoke")


@pytest.fixture(scope="session")
def backgrounds():
    return find_photos(REPOSITORY / "backgrounds")


@pytest.fixture(scope="session")
def astronaut():
    return render_target(Source(REPOSITORY / "targets/astronaut.jpg", "astronaut"))


@pytest.fixture(scope="session")
def coffee():
    return render_target(Source(REPOSITORY / "targets/coffee.jpg", "coffee"))


@pytest.fixture(scope="session")
def arrow():
    return render_target(Source(REPOSITORY / "targets/arrow-left.svg", "arrow-left"))


@pytest.fixture(scope="session")
def sets(tmp_path_factory, params, backgrounds, astronaut, arrow):
    from pipeline_core.synthesis.sets import (
        Synthesizer,  # After Albumentations is told to be quiet.
    )

    folder = tmp_path_factory.mktemp("shards")
    scenes = params.synthesize.scenes.model_copy(update={"size": (0.4, 0.7)})
    sizes = {"stage1_per_shape": 200, "test_per_shape": 30, "validation_scenes": 16}
    synthesize = params.synthesize.model_copy(update=sizes | {"scenes": scenes})
    Synthesizer([astronaut, arrow], backgrounds, synthesize, 0).write(folder, params.compute)
    return lambda name: read_rows(folder / name)


@pytest.fixture(scope="session")
def clip(tmp_path_factory, astronaut):
    """24 frames in which the astronaut starts at TILTED and moves 3 pixels up and left in each."""
    path, rng = tmp_path_factory.mktemp("clip") / "clip.mp4", np.random.default_rng(0)
    with video_writer(path) as writer:
        for index in range(24):
            writer.add(filmed(astronaut.image, TILTED - 3 * index, rng), index / 30)
    return path


@pytest.fixture
def empty(tmp_path):
    """A project with no target."""
    return Workspace.create(tmp_path / "project")


@pytest.fixture(scope="session")
def trained_original(tmp_path_factory):
    """One photo and one shape, briefly trained, and promoted by the flow.

    The sessions of one CI run train it only once, and share it through a folder.
    """
    root = tmp_path_factory.mktemp("trained") / ODD_FOLDER / "project"
    if "PLANEMARK_TEST_SHARED" not in os.environ:
        return _newly_trained(root)
    shared = Path(os.environ["PLANEMARK_TEST_SHARED"])
    with FileLock(shared / "lock"):
        if not (first_run := shared / "first_run").exists():
            project = _newly_trained(root)
            project.copied_to(shared / "project")
            first_run.write_bytes(pickle.dumps(project.first_run))
            return project
    project = Workspace(shared / "project").copied_to(root)
    project.first_run = pickle.loads(first_run.read_bytes())
    return project


def _newly_trained(root):
    project = Workspace.create(root)
    project.add_examples("astronaut.jpg", "arrow-left.svg")
    project.set("profiles.smoke.homonav.steps", 80)
    project.set("profiles.smoke.synthesize.test_scenes_per_target", 2)
    project.set("profiles.smoke.synthesize.backgrounds", 64)
    project.set("synthesize.scenes.size", [0.4, 0.7])
    project.set("compute.checkpoint_seconds", 0.5)
    project.set("retraining.retry_seconds", 0)
    project.commit()
    project.first_run = project.planemark("run")
    return project


@pytest.fixture
def trained(trained_original, tmp_path):
    """A copy of that project, to change freely."""
    project = trained_original.copied_to(tmp_path / "project")
    yield project
    project.end_processes()
