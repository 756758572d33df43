"""The command that serves HTTP."""

from typing import Annotated

from typer import BadParameter, Option

from pipeline_core.console import say
from pipeline_core.store.project import Project
from planemark.photo_commands import Model, Threads

LEAST_TOKEN_LETTERS = 16


def serve(
    host: Annotated[str, Option(help="Any but this machine's own needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8700,
    token: Annotated[
        str | None, Option(envvar="PLANEMARK_TOKEN", help="What callers must send as Bearer.")
    ] = None,
    model: Model = None,
    threads: Threads = None,
    queue: Annotated[int, Option(min=1, help="The most uploads held at once.")] = 64,
    most_mb: Annotated[float, Option(min=0.01, help="The largest upload.")] = 64,
) -> None:
    """Align, compare and manage targets over HTTP."""
    from pipeline_core.apps.web import LOOPBACK_NAMES

    if (token or host not in LOOPBACK_NAMES) and len(token or "") < LEAST_TOKEN_LETTERS:
        raise BadParameter(
            f"Set PLANEMARK_TOKEN to a secret of at least {LEAST_TOKEN_LETTERS} characters. "
            "Only 127.0.0.1 can do without one."
        )
    from pipeline_core.apps.aligner import Aligner
    from pipeline_core.apps.serve import running
    from pipeline_core.apps.serve.shelf import PassingShelf, ProjectShelf, Shelf
    from planemark.models import model_at

    shelf: Shelf
    if model:
        with model_at(model) as folder:
            is_project = Project(folder).exists
            shelf = (
                ProjectShelf(Project(folder)) if is_project else PassingShelf(Aligner.load(folder))
            )
    else:
        project = Project.find()
        shelf = ProjectShelf(project) if project else PassingShelf(Aligner())
    if isinstance(shelf, PassingShelf):
        say("Targets that are added or removed are forgotten when the service stops.")
    running.serve(shelf, (host, port), token, threads, queue, most_mb)
