"""The SQLite database in the home, which is ours to create, to upgrade and to keep private."""

import logging
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from forecasting import settings
from forecasting.errors import ForecastingError
from forecasting.services.disk import make_private_file, make_private_folder

log = logging.getLogger(__name__)

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_LOCK_WAIT_SECONDS = 30


def _connect(path: Path) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS))


def _schema_revision(path: Path) -> str | None:
    """None for a database without tables."""
    try:
        with _connect(path) as database:
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
                return None
            return database.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise ForecastingError(
            f"Cannot open MLflow's database {path}: {error}. "
            "Check the free space and the file's permissions, or restore it from a backup."
        ) from None


def _upgrade(path: Path, revision: str) -> None:
    """Migrate from `revision`, unless that is the newest. SQLite cannot undo a migration, so a copy comes first."""
    import sqlalchemy
    from alembic.script import ScriptDirectory
    from mlflow.store.db import utils as migrations

    steps = ScriptDirectory.from_config(migrations._get_alembic_config(""))
    if revision == steps.get_current_head():
        return
    if revision not in {step.revision for step in steps.walk_revisions()}:
        raise ForecastingError(f"A later MLflow than {version('mlflow')} wrote {path}. Install that one again.")
    backup = path.with_name(f"{path.name}.{revision}.backup")
    make_private_file(backup)
    with _connect(path) as database, _connect(backup) as copy:
        database.backup(copy)
    log.warning("Upgrading %s for MLflow %s. Its earlier state is kept in %s", path, version("mlflow"), backup.name)
    try:
        migrations._upgrade_db(
            sqlalchemy.create_engine(settings.embedded_tracking_uri(), poolclass=sqlalchemy.NullPool)
        )
    except BaseException:
        with _connect(path) as database, _connect(backup) as copy:
            copy.backup(database)
        raise


def prepare_home() -> None:
    """Make the models' folder and the embedded database ready for this MLflow. The caller holds `mlflow.lock`."""
    make_private_folder(settings.home() / "artifacts")
    if settings.tracking_uri() != settings.embedded_tracking_uri():
        return
    make_private_file(path := settings.home() / "mlflow.db")
    if (revision := _schema_revision(path)) is None:
        return
    # Finding the newest revision loads every migration script, so it is done once for each release of MLflow.
    checked = settings.home() / "mlflow.checked"
    if not checked.exists() or checked.read_text() != f"{version('mlflow')} {revision}":
        _upgrade(path, revision)
        checked.write_text(f"{version('mlflow')} {_schema_revision(path)}")


def move_artifacts(old: str, new: str) -> None:
    """MLflow stores absolute paths and has no call to change them, so a moved home would lose its models."""
    with _connect(settings.home() / "mlflow.db") as database, database:
        for table, column in _PATH_COLUMNS:
            database.execute(f"UPDATE {table} SET {column} = replace({column}, :old, :new)", {"old": old, "new": new})
