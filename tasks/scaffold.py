"""A new project."""

import re
import shutil
import subprocess
from pathlib import Path

from pipeline_core.errors import ProjectError
from pipeline_core.media.typed_files import set_yaml_value
from pipeline_core.store.project import Project
from tasks.code_links import SOURCE

# A checkout is itself a project, and has no copy.
TEMPLATE = packed if (packed := SOURCE / "planemark/template").is_dir() else SOURCE
# A folder may have these already, and then gets our lines after its own.
LISTS = (".gitignore", ".dvcignore")


def create_project(root: Path, examples: bool) -> Project:
    project = Project(root.resolve())
    _, *listed = (SOURCE / "planemark/template.txt").read_text("utf-8").splitlines()
    names = [name for name in listed if examples or not name.startswith("targets/")]
    for name in ["backgrounds", *["targets"] * examples, *names]:
        if name not in LISTS and (root / name).exists():
            raise ProjectError(f"{root / name} exists already. Give a new folder.")
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("ab") as stream:
            stream.write(b"\n" * bool(stream.tell()) + (TEMPLATE / name).read_bytes())
    for own in (project.targets, project.videos):
        own.mkdir(exist_ok=True)

    name = re.sub(r"[^\w-]+", "-", project.root.name).strip("-")
    set_yaml_value(project.params, ["name"], name or "planemark")
    # A checkout's own runs set this.
    set_yaml_value(project.params, ["profile"], "quick")
    # Only training needs it.
    if shutil.which("git"):
        subprocess.run(["git", "init", "--quiet", root], check=True)
    return project
