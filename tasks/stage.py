"""What a stage is handed: its params and targets, a log, and outputs that appear whole."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline_core.files import fingerprint, whole_folder
from pipeline_core.geometry.plane import Array
from pipeline_core.media.drawing import sheet
from pipeline_core.store.params import Params
from pipeline_core.store.project import Project
from pipeline_core.targets.target import Target, load_targets
from tasks.inputs import Inputs

if TYPE_CHECKING:
    from tasks.history import History, Record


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

    def attach(self, file: Path) -> None:
        if self.record:
            self.record.client.log_artifact(self.record.id, str(file))

    def register_bundle(self) -> dict[str, str]:
        """Returns the version's tags, with its number as "version"."""
        if not (self.history and self.record):
            return {}
        from tasks.registry import Registry

        registry = Registry(self.history)
        version = registry.register(self.project.bundle, self.record)
        if self.inputs.stage == "evaluate":
            registry.add_evaluation(version)
        return version.tags | {"version": str(version.version)}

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
            self.record.attach(folder)
