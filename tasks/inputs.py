"""Fingerprints of what dvc.yaml says a stage reads and writes."""

import hashlib
import json
from dataclasses import dataclass
from functools import reduce
from string import Template
from typing import Any

from pipeline_core.errors import ProjectError, TrainingError
from pipeline_core.files import fingerprint
from pipeline_core.media.typed_files import read_yaml
from pipeline_core.store.project import Project
from tasks.code_links import code_of


@dataclass(frozen=True)
class Inputs:
    project: Project
    stage: str
    profile: str
    params: dict[str, Any]
    data: dict[str, str]
    code: str
    outputs: list[str]

    @classmethod
    def read(cls, project: Project, stage: str, profile: str) -> Inputs:
        # Not through DVC, whose import would add a second to every stage.
        graph, params = read_yaml(project.root / "dvc.yaml"), read_yaml(project.params)
        variables = params | graph["vars"][0] | {"profile": profile}
        if not (declared := graph["stages"].get(stage)):
            raise ProjectError(f"dvc.yaml has no stage {stage}. Run stages with `dvc repro`.")

        def expand(text: str) -> str:
            return Template(text).safe_substitute(variables)

        paths = [expand(dep) for dep in declared["deps"] if not dep.startswith("${code}")]
        data = {path: _fingerprint_or_missing(project, path) for path in paths}
        keys = map(expand, declared.get("params", []))
        values = {
            key: reduce(lambda at, part: (at or {}).get(part), key.split("."), params)
            for key in keys
        }
        outputs = declared["outs"] + declared.get("metrics", [])
        return cls(project, stage, profile, values, data, code_of(stage), outputs)

    @property
    def fingerprint(self) -> str:
        return _digest([self.params, self.data, self.code])

    def require_unmoved(self) -> None:
        """DVC hashes a stage's inputs when it ends, and would file this result under those."""
        now = Inputs.read(self.project, self.stage, self.profile)
        before, after = (i.params | i.data | {"Planemark's code": i.code} for i in (self, now))
        if moved := [name for name in before if before[name] != after.get(name)]:
            raise TrainingError(
                f"{', '.join(moved)} changed while {self.stage} ran, so its result is not kept. "
                "Run it again."
            )


def _fingerprint_or_missing(project: Project, path: str) -> str:
    return fingerprint(project.root / path) if (project.root / path).exists() else "missing"


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
