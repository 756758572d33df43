"""When targets change, declare the champion's weights as the start of the next training."""

import shutil

from pipeline_core.files import fingerprint, whole_folder
from pipeline_core.media.typed_files import set_yaml_value
from pipeline_core.store.bundle import TARGETS, WEIGHTS, read_bundle
from pipeline_core.store.params import Params
from pipeline_core.store.project import Project
from pipeline_core.targets.sources import read_sources
from pipeline_core.targets.target import load_targets
from tasks.tools import track


def declare_start(project: Project, params: Params) -> str | None:
    """Returns the hash if it is new. The stages decide for themselves whether it suits them."""
    if not project.champion.exists():
        return None
    # Against the last bundle, so that neither a promotion nor a refusal makes anything stale.
    last = project.bundle if project.bundle.exists() else project.champion
    trained = {target.identity for target in load_targets(last / TARGETS)}
    if trained == {source.identity for source in read_sources(project.targets)}:
        return None
    weights = read_bundle(project.champion).folder / WEIGHTS
    content_hash = f"w{fingerprint(weights)}"
    if content_hash == params.warm_start.weights and project.start(content_hash).exists():
        return None
    with whole_folder(project.start(content_hash)) as folder:
        shutil.copytree(weights, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    track(project, project.start(content_hash))
    set_yaml_value(project.params, ["warm_start", "weights"], content_hash)
    return content_hash
