"""mlflow.db as a file, which outlives releases of MLflow and moves with its project."""

import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
from alembic.script import ScriptDirectory
from sqlalchemy import URL

from pipeline_core.console import say
from pipeline_core.errors import ProjectError
from pipeline_core.files import whole_file
from pipeline_core.store.project import Project
from tasks.tools import PYTHON, call

MIGRATIONS = Path(mlflow.__file__).with_name("store") / "db_migrations"
# Every column in which MLflow keeps an absolute path.
PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def database_uri(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()


def migrate(project: Project) -> None:
    """To the installed MLflow's schema. On a copy, since a migration cannot be rolled back."""
    database = project.database
    if not (stored := _schema(database)):
        return
    known = [script.revision for script in ScriptDirectory(MIGRATIONS).walk_revisions()]
    if stored == known[0]:
        return
    if stored not in known:
        raise ProjectError(
            f"{database} was written by a newer MLflow than {mlflow.__version__}. "
            "Run `pip install --upgrade mlflow`."
        )
    backup = database.with_name(f"{database.name}.{stored}.backup")
    with whole_file(backup) as partial:
        _copy(database, partial)
    with whole_file(database) as partial:
        _copy(database, partial)
        call(project, *PYTHON, "-m", "mlflow", "db", "upgrade", database_uri(partial))
    say(f"Migrated the history to MLflow {mlflow.__version__}. {backup.name} has it as it was.")


def follow_move(database: Path, old: str, new: str) -> None:
    """MLflow has no call for this, so the paths are rewritten in its tables."""
    with _connection(database) as connection, connection:
        for table, columns in PATH_COLUMNS.items():
            for column in columns:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )


def _schema(database: Path) -> str | None:
    """None for a database that MLflow has yet to fill."""
    with _connection(database) as connection:
        if not connection.execute("PRAGMA table_info(alembic_version)").fetchall():
            return None
        return next(connection.execute("SELECT version_num FROM alembic_version"), [None])[0]


def _copy(database: Path, copy: Path) -> None:
    with _connection(database) as source, _connection(copy) as destination:
        source.backup(destination)


def _connection(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(database, timeout=30))
