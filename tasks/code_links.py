"""Links from a project to the installed source, which its stages depend on."""

from pathlib import Path

from pipeline_core.project import Project

SOURCE = Path(__file__).resolve().parents[1]
LINKS = ".planemark/code"


def link_code(project: Project) -> None:
    """Point the project at the running installation, so that an upgrade makes its stages stale."""
    if project.root.resolve() == SOURCE:
        return
    for package in ("tasks", "pipeline_core"):
        link = project.root / LINKS / package
        if link.resolve() != SOURCE / package:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(SOURCE / package, target_is_directory=True)
