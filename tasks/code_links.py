"""How a project's stages depend on the installed source, without knowing its layout.

dvc.yaml watches links to the source. When that changes, `hash_code` writes a fingerprint of each
stage's own share of it, and only the stages whose fingerprint moved run again.
"""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from pipeline_core.files import fingerprint, write_bytes
from pipeline_core.store.project import Project

SOURCE = Path(__file__).resolve().parents[1]
# The last is the output of the link_code stage. It is missing for DVC whenever the others are.
LINKS = {
    "stages": SOURCE / "tasks",
    "core": SOURCE / "pipeline_core",
    "linked": Path("stages/__init__.py"),
}
TRAINING_STAGES = ("keypoints_stage1", "keypoints_stage2", "homonav", "pairs")
STAGES = ("render", "synthesize", *TRAINING_STAGES, "bundle", "evaluate")
# These carry files and messages, and shape no output.
PLUMBING = ("tasks.stage", "pipeline_core.console", "pipeline_core.errors", "pipeline_core.files")
# A training uses these only for the figures that it logs.
SCORING = (
    "pipeline_core.evaluate",
    "pipeline_core.engine.locate.homonav",
    "pipeline_core.media.drawing",
)
# What a module reads beside its code.
DATA = {
    "pipeline_core.learn.encoder.training": ["pretrained/encoder"],
    "pipeline_core.engine.finder": ["pretrained"],
    "pipeline_core.evaluate.report": ["evaluate/report.html", "media/base.html"],
}
IMPORT = re.compile(r"^\s*from ((?:tasks|pipeline_core)[\w.]*) import (.*)", re.MULTILINE)


def link_code(project: Project) -> None:
    """Point the project at the running installation, so that an upgrade makes its stages stale."""
    folder = project.scratch / "code"
    folder.mkdir(parents=True, exist_ok=True)
    for name, destination in LINKS.items():
        link = folder / name
        if not link.is_symlink() or link.readlink() != destination:
            link.unlink(missing_ok=True)
            link.symlink_to(destination)


def hash_code(project: Project) -> None:
    for stage in STAGES:
        write_bytes(project.scratch / "code/of" / stage, f"{code_of(stage)}\n".encode())


def code_of(stage: str) -> str:
    modules = modules_of(stage)
    paths = [_path(module) for module in sorted(modules)]
    paths += [LINKS["core"] / data for module in sorted(modules) for data in DATA.get(module, [])]
    return hashlib.sha256("".join(map(fingerprint, paths)).encode()).hexdigest()[:16]


def modules_of(stage: str) -> set[str]:
    """The stage's module, and all that it imports which can shape its output."""
    unwatched = PLUMBING + SCORING * (stage in TRAINING_STAGES)
    found, waiting = set(), [f"tasks.{stage}"]
    while waiting:
        if (module := waiting.pop()) not in found and not module.startswith(unwatched):
            found.add(module)
            waiting += _imports(module)
    return found


def _imports(module: str) -> Iterator[str]:
    for home, names in IMPORT.findall(_path(module).read_text("utf-8")):
        candidates = [home, *(f"{home}.{name}" for name in re.findall(r"\w+", names))]
        yield from (name for name in candidates if _path(name).is_file())


def _path(module: str) -> Path:
    return SOURCE / f"{module.replace('.', '/')}.py"
