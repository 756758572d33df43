"""What MLflow keeps of a version, and the store itself."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from importlib import metadata

import pytest
import sqlalchemy
from alembic import command
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

from pipeline_core.errors import ProjectError
from pipeline_core.files import fingerprint, read_json, write_json
from pipeline_core.store.model import read_model, write_model
from pipeline_core.store.project import Project
from tasks.database import MIGRATIONS, database_uri
from tasks.history import History
from tasks.promotion import promote_by_hand, promote_if_no_worse


def test_lineage_is_written_once_and_decisions_add_up_beside_a_users_words(trained):
    registry, before = trained.registry, trained.registry.get("1")
    registry.client.update_model_version("project", "1", f"For the hall.\n{before.description}")
    trained.commit()
    with registry.history.run("bundle", {"out.models/bundle": before.tags["bundle"]}):
        pass
    promote_by_hand(trained.project, trained.params, "1")

    after = registry.get("1")
    assert {key for key in after.tags if after.tags[key] != before.tags.get(key)} == {
        "decision",
        "decision.2",
    }
    assert "promoted: beside the shipped model, none of 2" in after.tags["decision.1"]
    assert after.description.startswith(f"For the hall.\n{before.description}\n- [Decision 2]")
    for number, run in enumerate(reversed(registry.history.find(stage="promotion")), 1):
        assert f"[Decision {number}]({registry.history.link(run.info.run_id)})" in after.description


def test_a_smoke_model_never_replaces_a_trained_one(trained):
    champion = trained.project.champion
    model = replace(read_model(champion), made_from={"profile": "quick"})
    (champion / "manifest.json").unlink()
    write_model(model, champion)
    before = fingerprint(champion)
    decision = promote_if_no_worse(trained.project, trained.params)
    assert not decision.promote
    assert decision.reason == f"beside champion {before}, a smoke model only checks the wiring"
    assert fingerprint(champion) == before


def test_a_bundle_registers_whatever_the_runtimes_package_is_called(trained, tmp_path, monkeypatch):
    def renamed(name, real=metadata.Distribution.from_name):
        return real("onnxruntime-gpu" if name == "onnxruntime" else name)

    monkeypatch.setattr(metadata.Distribution, "from_name", renamed)
    other = shutil.copytree(trained.project.bundle, tmp_path / "bundle")
    write_json(other / "manifest.json", read_json(other / "manifest.json") | {"made_from": {}})
    with trained.history.run("promotion", {}) as record:
        version = trained.registry.register(other, record)
    assert int(version.version) == 2
    assert version.description.startswith("Trained elsewhere")


def execute(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_an_earlier_mlflows_history_is_backed_up_and_migrated(tmp_path):
    project = Project(tmp_path)
    head, earlier, *_ = (one.revision for one in ScriptDirectory(MIGRATIONS).walk_revisions())
    Base.metadata.create_all(sqlalchemy.create_engine(uri := database_uri(project.database)))
    command.upgrade(_get_alembic_config(uri), earlier)
    columns = "experiments (experiment_id, name, artifact_location, lifecycle_stage)"
    execute(project.database, f"INSERT INTO {columns} VALUES (7, 'hall', 'file:///old', 'active')")

    assert History(project, "hall").experiment_id == "7"
    for name, schema in (("mlflow.db", head), (f"mlflow.db.{earlier}.backup", earlier)):
        assert execute(tmp_path / name, "SELECT * FROM alembic_version") == [(schema,)]

    execute(project.database, "UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(ProjectError, match=r"newer MLflow.*--upgrade mlflow"):
        History(project, "hall")
