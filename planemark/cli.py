"""The command line. Each command imports what it needs, so that the others start fast."""

import atexit
import gc
import sys

import typer

from pipeline_core.console import say
from pipeline_core.errors import PlanemarkError, TrainingError
from planemark import (
    capture_commands,
    pair_commands,
    photo_commands,
    project_commands,
    service_commands,
)

app = typer.Typer(
    help="From one picture of a flat thing, find and align it in any photo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    project_commands.init,
    project_commands.add,
    project_commands.run,
    photo_commands.align,
    photo_commands.evaluate,
    capture_commands.track,
    capture_commands.guide,
    capture_commands.import_photos,
    capture_commands.compare,
    capture_commands.harvest,
    pair_commands.match,
    service_commands.serve,
    project_commands.table,
    project_commands.schedule,
    project_commands.promote,
    project_commands.ui,
    project_commands.upgrade,
    project_commands.link_code,
):
    app.command("import" if command is capture_commands.import_photos else None)(command)
app.command(hidden=True)(project_commands.stage)
app.command(hidden=True)(project_commands.hash_code)


@app.callback()
def _before_any_command() -> None:
    from pipeline_core.media.limits import lift_pillows_limit

    lift_pillows_limit()


def main() -> None:
    # A name that the terminal's encoding lacks must not end the run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Or Python would spend a tenth of a second at the end on freeing what it has imported.
    atexit.register(gc.freeze)
    try:
        app(prog_name="planemark")
    except PlanemarkError as error:
        say(f"planemark: {error}")
        sys.exit(1 if isinstance(error, TrainingError) else 2)
    except OSError as error:
        say(f"planemark: {error}")
        sys.exit(1)
