"""DVC and git as commands, run in the project by this installation's Python."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from pipeline_core.errors import TrainingError
from pipeline_core.store.project import Project

# -P keeps a user's own tasks.py or flows.py from shadowing ours.
PYTHON = [sys.executable, "-P"]
DVC = [*PYTHON, "-m", "dvc", "--wait-for-lock"]


def environment() -> dict[str, str]:
    """Stages call `planemark`, which must be this one even if its environment is not activated."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"}


def call(project: Project, *command: str | Path) -> str:
    done = subprocess.run(
        command,
        cwd=project.root,
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        words = ["dvc", *command[len(DVC) :]] if list(command[: len(DVC)]) == DVC else command
        raise TrainingError(
            f"`{' '.join(map(str, words))}` failed: {done.stderr.strip() or done.stdout.strip()}"
        )
    return done.stdout


def track(project: Project, folder: Path) -> None:
    # Without --no-relink DVC takes the files away for a moment, under a running `align`.
    call(project, *DVC, "add", "--no-relink", folder.relative_to(project.root))
