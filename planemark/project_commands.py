"""Commands that make, train and look after a project."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from pipeline_core.console import say
from pipeline_core.store.project import Project
from tasks.environment import prepare_for_training, quick_imports

Box = Annotated[str | None, Option(metavar="X0,Y0,X1,Y1", help="The target's box, in pixels.")]


def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    examples: Annotated[bool, Option("--examples", help="Add the example targets.")] = False,
) -> None:
    """Make a new project."""
    from tasks.scaffold import create_project

    create_project(folder, examples)
    first = "" if examples else "`planemark add FILE`, then "
    say(f"Made {folder}. In it, {first}`planemark align PHOTOS`.")


def add(
    files: Annotated[list[Path], Argument(help="Pictures, SVGs, or a labelled set's truth.json.")],
    name: Annotated[str | None, Option(help="Instead of the file's name.")] = None,
    box: Box = None,
    corners: Annotated[
        str | None, Option(metavar="X,Y,X,Y,X,Y,X,Y", help="Clockwise from the top-left.")
    ] = None,
    size_mm: Annotated[str | None, Option(metavar="WxH", help="The real size.")] = None,
    regions: Annotated[
        list[str] | None,
        Option("--region", metavar="NAME=X0,Y0,X1,Y1", help="A named box or polygon. Repeatable."),
    ] = None,
) -> None:
    """Add targets to the project."""
    from pipeline_core.apps.add.adding import add_and_assess
    from pipeline_core.media.typed_files import validate
    from pipeline_core.targets.labelled import read_labelled_set
    from pipeline_core.targets.sources import Notes

    sets = [file for file in files if file.suffix.lower() == ".json"]
    if name is not None and len(files) > 1:
        raise BadParameter("--name fits one file only.")
    if sets and (name or box or corners or size_mm or regions):
        raise BadParameter("A truth.json gives its own names, boxes and sizes.")
    named = {
        region.rpartition("=")[0].strip(): region.rpartition("=")[2] for region in regions or []
    }
    if "" in named or len(named) < len(regions or []):
        raise BadParameter("Give each --region a name of its own, as in label=10,20,200,80.")
    typed = {"box": box, "corners": corners, "size_mm": size_mm, "regions": named}
    notes = validate(Notes, typed, files[0])
    sources = [notes.on(file, name or file.stem) for file in files if file not in sets]
    sources += [source for file in sets for source in read_labelled_set(file).sources]
    if not sources:
        raise BadParameter(f"{files[0]} names no reference picture, so there is nothing to add.")
    for line in add_and_assess(sources, Project.here()):
        say(line)


def run(
    profile: Annotated[str | None, Option(help="Switch params.yaml to this profile.")] = None,
) -> None:
    """Train what is stale, and promote the model if it is no worse."""
    prepare_for_training()
    with quick_imports():
        from flows.once import run_once

    run_once(Project.here(), profile)


def table(
    name: Annotated[str, Argument(help="From experiments.yaml: keypoints, homonav or pairs.")],
    profile: Annotated[str, Option(help="The profile to vary.")] = "paper",
    changes: Annotated[
        list[str] | None, Option("--set", "-S", metavar="KEY=VALUE", help="For every variant.")
    ] = None,
    only: Annotated[list[str] | None, Option(metavar="VARIANT", help="Skip the others.")] = None,
) -> None:
    """Run a paper's grid and ablations as DVC experiments, and write its table."""
    prepare_for_training()
    from flows.tables import make_table

    print(make_table(Project.here(), name, profile, changes or [], only or []), end="")


def schedule(
    cron: Annotated[str, Option(help='When to retrain, such as "0 2 * * *".')],
    timezone: Annotated[str | None, Option(help="Instead of this machine's.")] = None,
    work_pool: Annotated[str | None, Option(help="Leave the runs to this pool's worker.")] = None,
) -> None:
    """Retrain on a schedule, until Ctrl-C."""
    prepare_for_training()
    from flows.schedule import serve_schedule
    from flows.settings import configure_prefect

    configure_prefect(project := Project.here())
    serve_schedule(project, cron, timezone, work_pool)


def promote(version: Annotated[str, Argument(help="A version's number in the registry.")]) -> None:
    """Make a version the champion, whatever its scores. Also rolls back."""
    prepare_for_training()
    from flows.locking import one_run_at_a_time
    from pipeline_core.store.params import load_params
    from tasks.promotion import promote_by_hand

    with one_run_at_a_time(project := Project.here()):
        number = promote_by_hand(project, load_params(project.params), version)
    say(f"Version {number} is the champion.")


def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Browse the project's runs and models in MLflow."""
    prepare_for_training()
    from pipeline_core.store.params import load_params
    from tasks.ui import serve_history

    serve_history(project := Project.here(), load_params(project.params), port)


def link_code() -> None:
    """Link the project to this installation's code, after a change of environment."""
    from tasks import code_links
    from tasks.upgrade import require_current

    require_current(project := Project.here())
    code_links.link_code(project)


def upgrade() -> None:
    """Bring a project from an earlier release up to date."""
    from tasks.upgrade import upgrade_project

    changed = upgrade_project(Project.here())
    say(f"Rewrote {', '.join(changed)}." if changed else "The project is up to date.")


def hash_code() -> None:
    """Fingerprint each stage's code. DVC calls this."""
    from tasks import code_links

    code_links.hash_code(Project.here())


def stage(name: str, profile: str) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    prepare_for_training()
    from tasks.launch import run_stage

    run_stage(name, profile)
