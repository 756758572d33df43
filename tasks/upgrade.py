"""Bring the files of a project from an earlier release up to date."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pipeline_core.errors import ProjectError
from pipeline_core.files import write_bytes
from pipeline_core.media.typed_files import edit_yaml, read_yaml
from pipeline_core.store.migrations import migrate_experiments, migrate_graph, migrate_params
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
from tasks.code_links import link_code
from tasks.scaffold import TEMPLATE


def require_current(project: Project) -> None:
    if "hash_code" not in read_yaml(project.root / "dvc.yaml")["stages"]:
        raise ProjectError(f"{project.root} was made by Planemark 0.1.0. Run `planemark upgrade`.")


def upgrade_project(project: Project) -> list[str]:
    """Returns the names of the files that changed."""
    load_params(project.params)  # A mistake in it is named before anything is touched.
    link_code(project)
    if not (project.root / (note := "labelled/train/README.md")).parent.exists():
        write_bytes(project.root / note, (TEMPLATE / note).read_bytes())
    # dvc.yaml last, since it is what marks a project as outdated.
    migrations: dict[str, Callable[[Any], None]] = {
        "params.yaml": migrate_params,
        "experiments.yaml": migrate_experiments,
        "dvc.yaml": partial(migrate_graph, template=read_yaml(TEMPLATE / "dvc.yaml")),
    }
    return [
        name
        for name, migrate in migrations.items()
        if (project.root / name).exists() and edit_yaml(project.root / name, migrate)
    ]
