"""Exchanging a project's outputs with its DVC remote, and their pointers with its git remote."""

from pipeline_core.console import say
from pipeline_core.errors import TrainingError
from pipeline_core.store.project import Project
from tasks.tools import DVC, call


def update_checkout(project: Project) -> None:
    """A checkout that pushes must also follow, or its next push would be refused."""
    if call(project, "git", "remote"):
        call(project, "git", "pull", "--ff-only")


def pull(project: Project) -> None:
    """Stages take their outputs from the fetched cache themselves, when they are current."""
    call(project, *DVC, "fetch", "--run-cache")
    for pointer in _pointers(project):
        try:
            call(project, *DVC, "checkout", pointer)
        except TrainingError as error:
            # DVC refuses to overwrite what a user has changed, and that is no reason to stop.
            say(f"Kept the local {pointer.removesuffix('.dvc')}. {error}")


def push(project: Project) -> None:
    call(project, *DVC, "push", "--run-cache")


def commit_and_push(project: Project, message: str) -> None:
    """dvc.lock holds only for the graph and params that made it, so they go too."""
    paths = [
        "dvc.lock",
        "dvc.yaml",
        "params.yaml",
        *(p for p in _pointers(project) if p.startswith(("models/", "harvest/"))),
    ]
    call(project, "git", "add", "--", *paths)
    if call(project, "git", "status", "--porcelain", "--", *paths):
        call(project, "git", "commit", "--only", "--message", message, "--", *paths)
    if call(project, "git", "remote"):
        call(project, "git", "push")


def _pointers(project: Project) -> list[str]:
    return [path.relative_to(project.root).as_posix() for path in project.pointers]
