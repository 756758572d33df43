"""What every stage shares: checked params, guarded inputs, an MLflow run and whole outputs."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline_core.drawing import sheet
from pipeline_core.files import fingerprint, whole_folder
from pipeline_core.geometry import Array
from pipeline_core.params import Params, load_params
from pipeline_core.project import Project
from pipeline_core.targets.target import Target, load_targets
from tasks.code_links import link_code
from tasks.history import History, Record
from tasks.inputs import Inputs
from tasks.lifetime import end_with_starters

TRAINING_STAGES = ("keypoints_stage1", "keypoints_stage2", "homonav")


@dataclass(frozen=True)
class Stage:
    """Under torchrun, only the first process has a history and keeps its outputs."""

    project: Project
    params: Params
    inputs: Inputs
    history: History | None = None
    record: Record | None = None

    @cached_property
    def targets(self) -> list[Target]:
        return load_targets(self.project.references)

    @property
    def checkpoint(self) -> Path:
        """Outside the outputs and named by the inputs, so that no other training resumes it."""
        return self.project.scratch / "checkpoints" / self.inputs.stage / self.inputs.fingerprint

    def log(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        if self.record:
            self.record.log(metrics, step)

    def show(self, name: str, pictures: Sequence[Array]) -> None:
        if self.record and pictures:
            self.record.picture(name, sheet(pictures) if len(pictures) > 1 else pictures[0])

    @contextmanager
    def output(self, folder: Path, attach: bool = True) -> Iterator[Path]:
        if self.record is None:
            with tempfile.TemporaryDirectory() as unused:
                yield Path(unused)
            return
        with whole_folder(folder) as partial:
            yield partial
            self.inputs.require_unmoved()
        root = self.project.root
        self.record.tag({f"out.{path}": fingerprint(root / path) for path in self.inputs.outputs})
        if attach:
            self.record.attach(folder, folder.name)


def run_stage(name: str, profile: str) -> None:
    project = Project.here()
    link_code(project)
    load_params(project.params, profile)  # A typing mistake is named here, not met below.
    inputs = Inputs.read(project, name, profile)
    params = load_params(project.params, profile)
    if name in TRAINING_STAGES and params.processes > 1 and "RANK" not in os.environ:
        _become_torchrun(name, profile, params.processes)
    end_with_starters()
    main = importlib.import_module(f"tasks.{name}").main
    if os.environ.get("RANK", "0") != "0" and "TORCHELASTIC_RUN_ID" in os.environ:
        main(Stage(project, params, inputs))
        return

    history = History(project, params.name)
    tags = {"stage": name, "profile": profile, "inputs": inputs.fingerprint, "code": inputs.code}
    tags |= {f"in.{_tag_name(path)}": content for path, content in inputs.data.items()}
    with history.run(name, tags) as record:
        declared = {key.rpartition(".")[2] for key in inputs.params}
        record.set_params(params.model_dump(mode="json", include=declared | {"profile"}))
        stage = Stage(project, params, inputs, history, record)
        main(stage)
        inputs.require_unmoved()
    for checkpoint in stage.checkpoint.parent.glob("*"):
        checkpoint.unlink()
    # Once more as the very last act, and with no slow teardown after it: DVC hashes them next.
    inputs.require_unmoved()
    sys.stdout.flush()
    os._exit(0)


def _tag_name(path: str) -> str:
    """The one path that a user names may hold characters that MLflow refuses."""
    return path if path.startswith(("data/", "models/")) or path == "targets" else "backgrounds"


def _become_torchrun(name: str, profile: str, processes: int) -> None:
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    cores = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
    os.environ["OMP_NUM_THREADS"] = str(max(1, cores // processes))
    os.environ["PYTHONSAFEPATH"] = "1"
    options = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launch = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", *options]
    os.execv(sys.executable, [sys.executable, *launch, "-m", "planemark", "stage", name, profile])
