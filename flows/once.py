"""One run of the retraining flow, from a terminal."""

from flows.descendants import marked_descendants
from flows.idle import idle_outcome
from flows.locking import one_run_at_a_time
from flows.server import require_named_server
from flows.settings import configure_prefect, say_if_smoke
from pipeline_core.console import say
from pipeline_core.media.typed_files import set_yaml_value
from pipeline_core.store.params import load_params
from pipeline_core.store.project import Project
from tasks.code_links import link_code
from tasks.environment import quick_imports
from tasks.lifetime import interrupt_on_terminate


def run_once(project: Project, profile: str | None) -> None:
    # Before Prefect's slow start, so that a typing mistake is named at once.
    params = load_params(project.params, profile)
    require_named_server()
    if profile:
        with one_run_at_a_time(project):
            set_yaml_value(project.params, ["profile"], profile)
        say(f"params.yaml has `profile: {profile}` from now on, for scheduled runs too.")
    link_code(project)
    if outcome := idle_outcome(project):
        say_if_smoke(params)
        say(f"Every stage is up to date.\n{outcome}")
        return

    interrupt_on_terminate()
    configure_prefect(project)
    with marked_descendants():
        with quick_imports():
            from flows.retrain import retrain

        retrain(str(project.root))
