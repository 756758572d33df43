"""A paper's grid and ablations, each as a DVC experiment, and their figures as one table."""

import fnmatch
import json
import os
import platform
import subprocess
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import dvc.api
from pydantic import RootModel
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from tabulate import tabulate

from pipeline_core.console import say
from pipeline_core.errors import ParamsError, ProjectError, TrainingError
from pipeline_core.files import whole_file
from pipeline_core.media.typed_files import Strict, flattened, read_yaml, suggestion, validate
from pipeline_core.store.params import PROFILE_SECTIONS, Params, load_params
from pipeline_core.store.project import Project
from tasks.tools import DVC, call, environment

Figures = Mapping[str, float]


class Table(Strict):
    sections: list[str]
    variants: dict[str, dict[str, Any]]
    columns: dict[str, str]
    peers: dict[str, tuple[str, str]] = {}  # noqa: RUF012


def make_table(
    project: Project, name: str, profile: str, changes: Sequence[str], only: Sequence[str]
) -> str:
    """The experiments run in temporary copies, so the project's own outputs stay as they are."""
    path = project.root / "experiments.yaml"
    tables = validate(RootModel[dict[str, Table]], read_yaml(path), path).root
    table = _chosen(path, "table", tables, name)
    variants = {v: _chosen(path, "variant", table.variants, v) for v in only or table.variants}
    common = dict(map(_change, changes))
    # All are checked before the first one trains.
    plans = {v: _plan(project, table, profile, common | own) for v, own in variants.items()}
    _require_committed(project)

    figures, rows = {}, {}
    for variant, plan in plans.items():
        say(f"{name}: {variant}")
        started = time.monotonic()
        figures[variant] = _run(project, f"{name}-{variant}-{time.strftime('%m%d-%H%M%S')}", plan)
        minutes = round((time.monotonic() - started) / 60, 1)
        rows[variant] = table_row(table.columns, figures[variant]) | {"Minutes": minutes}
    for peer, (ours, theirs) in table.peers.items():
        columns = {c: key.replace(ours, theirs) for c, key in table.columns.items() if ours in key}
        rows[peer] = table_row(columns, next(iter(figures.values())))

    records = [{"Variant": variant} | row for variant, row in rows.items()]
    text = (
        f"{tabulate(records, 'keys', 'github', floatfmt='.4g')}\n\n"
        f"Profile `{profile}`{''.join(f', `{change}`' for change in changes)}; "
        f"{platform.machine()} with {os.cpu_count()} cores. Minutes leave out cached stages.\n"
    )
    with whole_file(project.root / "tables" / f"{name}-{profile}.md") as partial:
        partial.write_text(text, encoding="utf-8")
    return text


def table_row(columns: Mapping[str, str], figures: Figures) -> dict[str, float]:
    """A column is a figure's name, or "min" or "max" and a pattern. Absent ones are left out."""
    row = {}
    for heading, column in columns.items():
        how, _, pattern = column.rpartition(" ")
        if values := [figures[key] for key in fnmatch.filter(figures, pattern)]:
            row[heading] = min(values) if how == "min" else max(values)
    return row


def _chosen(path: Path, what: str, known: Mapping[str, Any], name: str) -> Any:
    if name not in known:
        raise ParamsError(f"{path} has no {what} {name!r}. {suggestion(name, list(known))}")
    return known[name]


def _change(typed: str) -> tuple[str, Any]:
    key, equals, value = typed.partition("=")
    try:
        if equals:
            return key.strip(), YAML(typ="safe", pure=True).load(value)
    except YAMLError:
        pass
    raise ParamsError(f"--set {typed} cannot be read. Write it as in homonav.steps=2000.")


def _plan(project: Project, table: Table, profile: str, changes: dict[str, Any]) -> dict[str, Any]:
    """The experiment's overrides. A profile wins over the shared sections, so they go into it."""
    studied, idle = (
        load_params(project.params, p).model_dump(mode="json") for p in (profile, "smoke")
    )
    content = deepcopy(studied) | {s: idle[s] for s in PROFILE_SECTIONS if s not in table.sections}
    for key, value in changes.items():
        *parents, last = key.split(".")
        holder = content
        for parent in parents:
            holder = holder.setdefault(parent, {}) if isinstance(holder, dict) else {}
        if not isinstance(holder, dict):
            raise ParamsError(f"{key} is not a param. docs/params.md lists them.")
        holder[last] = value
    wanted = flattened(validate(Params, content, "The experiment").model_dump(mode="json"))
    return {"profile": profile} | {
        f"profiles.{profile}.{key}" if key.partition(".")[0] in PROFILE_SECTIONS else key: value
        for key, value in wanted.items()
        if value != flattened(studied)[key]
    }


def _require_committed(project: Project) -> None:
    """An experiment's copy holds only what git knows of."""
    params = load_params(project.params)
    inputs = [project.targets, project.labelled, project.params]
    inputs += [p for p in (params.backgrounds, params.pair_photos) if not p.is_absolute()]
    untracked = call(project, "git", "ls-files", "--others", "--exclude-standard", "--", *inputs)
    if untracked or not call(project, "git", "rev-list", "--all", "--max-count=1"):
        raise ProjectError(
            f"Experiments run from git, which does not have {untracked.partition(chr(10))[0]}. "
            "Run `git add --all && git commit --message 'Add the inputs'`."
        )


def _run(project: Project, name: str, overrides: Mapping[str, Any]) -> Figures:
    options = [f"--set-param=++{key}={json.dumps(value)}" for key, value in overrides.items()]
    command = [*DVC, "exp", "run", "--temp", "--name", name, *options]
    if subprocess.run(command, cwd=project.root, env=environment(), stdout=2).returncode:
        raise TrainingError(
            f"The experiment {name} failed, as said above. Mend that and run again."
        )
    return {
        key: value
        for file in ("reports/metrics.json", "reports/times.json")
        for key, value in flattened(json.loads(dvc.api.read(file, str(project.root), name))).items()
    }
