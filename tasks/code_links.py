"""Links from a project to the installed source, on which its stages depend."""

from pathlib import Path

from pipeline_core.store.project import Project

SOURCE = Path(__file__).resolve().parents[1]


def link_code(project: Project) -> None:
    """Point the project at the running installation, so that an upgrade makes its stages stale."""
    folder = project.scratch / "code"
    folder.mkdir(parents=True, exist_ok=True)
    links = {package: SOURCE / package for package in ("tasks", "pipeline_core")}
    # The output of the link_code stage. It is missing for DVC whenever the other links are.
    links["linked"] = Path("tasks/__init__.py")
    for name, destination in links.items():
        link = folder / name
        if not link.is_symlink() or link.readlink() != destination:
            link.unlink(missing_ok=True)
            link.symlink_to(destination)
