"""A new project."""

import re
import shutil
import subprocess
from pathlib import Path

from pipeline_core.errors import ProjectError
from pipeline_core.media.typed_files import set_yaml_value
from pipeline_core.store.project import Project
from tasks.code_links import SOURCE

TEMPLATE = SOURCE / "planemark/template"
FILES = {
    "dvc.yaml": "dvc.yaml",
    "params.yaml": "params.yaml",
    "experiments.yaml": "experiments.yaml",
    # DVC needs these folders to exist, and git keeps no empty one.
    "labelled.md": "labelled/README.md",
    "train.md": "labelled/train/README.md",
    "harvest.md": "harvest/README.md",
    "dvc-config": ".dvc/config",
    "dvc-gitignore": ".dvc/.gitignore",
}
# A folder may have these already, and then gets our lines after its own.
LISTS = {"gitignore": ".gitignore", "dvcignore": ".dvcignore"}


def create_project(root: Path, examples: bool) -> Project:
    project = Project(root.resolve())
    folders = ["backgrounds", *["targets"] * examples]
    for name in [*FILES.values(), *folders]:
        if (root / name).exists():
            raise ProjectError(f"{root / name} exists already. Give a new folder.")
    for name in FILES.values():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for folder in folders:
        shutil.copytree(TEMPLATE / folder, root / folder, copy_function=shutil.copyfile)
    for own in (project.targets, project.videos):
        own.mkdir(exist_ok=True)
    for source, name in FILES.items():
        shutil.copyfile(TEMPLATE / source, root / name)
    for source, name in LISTS.items():
        with (root / name).open("ab") as stream:
            stream.write(b"\n" * bool(stream.tell()) + (TEMPLATE / source).read_bytes())

    name = re.sub(r"[^\w-]+", "-", project.root.name).strip("-")
    set_yaml_value(project.params, ["name"], name or "planemark")
    # In a checkout the template is the checkout's own file, in which its runs set this.
    set_yaml_value(project.params, ["profile"], "quick")
    subprocess.run(["git", "init", "--quiet", root], check=True)
    return project
