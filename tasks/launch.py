"""Run a stage with checked params, guarded inputs and an MLflow run."""

import importlib
import os
import re
import sys

from pipeline_core.console import say
from pipeline_core.memory import keep_freed_memory
from pipeline_core.store.params import Params, load_params
from pipeline_core.store.project import Project
from tasks.code_links import TRAINING_STAGES, link_code
from tasks.environment import quick_imports
from tasks.inputs import Inputs
from tasks.lifetime import end_with_starters
from tasks.stage import Stage
from tasks.witness import witnessed

SHOWN_FIGURES = 6


def run_stage(name: str, profile: str) -> None:
    project = Project.here()
    link_code(project)
    load_params(project.params, profile)  # A typing mistake is named here, not met below.
    inputs = Inputs.read(project, name, profile)
    params = load_params(project.params, profile)
    under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
    if name in TRAINING_STAGES and params.processes > 1 and not under_torchrun:
        _become_torchrun(name, profile, params)
    end_with_starters()
    keep_freed_memory()
    with quick_imports():
        main = importlib.import_module(f"tasks.{name}").main
    if under_torchrun and os.environ["RANK"] != "0":
        main(Stage(project, params, inputs))
        return

    with quick_imports():
        from tasks.history import History, close_dead_runs

        history = History(project, params.name)
    tags = {"profile": profile, "inputs": inputs.fingerprint, "code": inputs.code}
    tags |= {f"in.{_tag_name(path)}": content for path, content in inputs.data.items()}
    with witnessed(close_dead_runs, params.name), history.run(name, tags) as record:
        declared = {
            key.removeprefix(f"profiles.{profile}.").partition(".")[0] for key in inputs.params
        }
        record.set_params(params.model_dump(mode="json", include=declared | {"profile"}))
        stage = Stage(project, params, inputs, history, record)
        main(stage)
        inputs.require_unmoved()
        say(_result(inputs, history.client.get_run(record.id).data.metrics))
    for checkpoint in stage.checkpoint.parent.glob("*"):
        checkpoint.unlink()
    # Once more as the very last act, and with no slow teardown after it: DVC hashes them next.
    inputs.require_unmoved()
    sys.stdout.flush()
    os._exit(0)


def _tag_name(path: str) -> str:
    """A folder that a user names may hold what MLflow refuses: brackets, `..` or a last slash."""
    return "/".join(re.sub(r"[^\w-]", "_", part) for part in path.split("/") if part)[-200:]


def _result(inputs: Inputs, metrics: dict[str, float]) -> str:
    """With the most telling figures: the held-out ones, the whole path's, and the most general."""

    def rank(key: str) -> tuple[bool, int, str]:
        return not re.search(r"^validation|planemark\.(found|wrong)", key), key.count("."), key

    figures = [f"{key} {metrics[key]:.4g}" for key in sorted(metrics, key=rank)[:SHOWN_FIGURES]]
    return "; ".join([f"Made {os.path.commonpath(inputs.outputs)}", *figures]) + "."


def _become_torchrun(name: str, profile: str, params: Params) -> None:
    from pipeline_core.learn.common.devices import require_devices

    # Here, since torchrun would bury each process's message under a traceback.
    require_devices(params.compute.device, processes := params.processes)
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    cores = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
    os.environ["OMP_NUM_THREADS"] = str(max(1, cores // processes))
    os.environ["PYTHONSAFEPATH"] = "1"
    options = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launch = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", *options]
    os.execv(sys.executable, [sys.executable, *launch, "-m", "planemark", "stage", name, profile])
