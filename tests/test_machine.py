"""What the machine does to a run: a full disk, a signal, an upgraded MLflow, other users."""

import errno
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import duckdb
import psutil
import pytest

from tests.dags.runs import eventually
from tests.shop import Shop, sales
from tests.web import serving


@pytest.mark.parametrize(
    ("writer", "error"),
    [
        ("shutil.copyfile", OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))),
        ("forecasting.steps.ingest.split", duckdb.IOException("Could not write file: No space left on device")),
        ("os.fsync", OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))),
    ],
)
def test_a_full_disk_is_named_and_the_data_is_not_blamed(shop, monkeypatch, writer, error):
    def write(*_, **__):
        raise error

    monkeypatch.setattr(writer, write)
    result = shop.attempt("run")
    assert result.status == 1 and "could not be written" in result.err and "TMPDIR" in result.err
    assert shop.do("status")[0]["validation"] is None


def test_sigterm_leaves_no_copy_of_the_source_and_no_process(shop):
    (scratch := shop.folder / "scratch").mkdir()
    with serving(None) as silent:
        command = [sys.executable, "-m", "forecasting", "check", shop.configure(join=silent.url).file]
        environment = os.environ | {"TMPDIR": str(scratch)}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
            eventually(lambda: silent.requests, pause=0.05)
            assert [path for path in scratch.rglob("*") if path.is_file() and b"north" in path.read_bytes()]
            children = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and "Interrupted" in errors and "Traceback" not in errors
    assert children and list(scratch.glob("forecasting-*")) == []
    eventually(lambda: all(not c.is_running() or c.status() == psutil.STATUS_ZOMBIE for c in children), 10, 0.05)


def test_sigterm_removes_a_tasks_temporary_files(tmp_path):
    task = """
import signal, tempfile
from forecasting.services.disk import removed_on_sigterm
with removed_on_sigterm():
    print(tempfile.mkstemp()[1], flush=True)
    signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", task], env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True)
    assert done.returncode == -signal.SIGTERM and bytes(tmp_path) in done.stdout
    assert list(tmp_path.iterdir()) == []


def revision_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("select version_num from alembic_version").fetchone()[0]


def test_the_embedded_database_is_upgraded_after_a_backup_and_another_is_only_named(shop, home, monkeypatch):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    shop.do("run", at=150)
    newest = revision_of(home / "mlflow.db")
    command.downgrade(_get_alembic_config(f"sqlite:///{home}/mlflow.db"), "-1")
    earlier, theirs = revision_of(home / "mlflow.db"), shutil.copy(home / "mlflow.db", shop.folder / "theirs.db")
    assert shop.do("forecast", at=151)["manifest"]["model"]["version"] == 1
    assert [revision_of(path) for path in sorted(home.glob("mlflow.db*"))] == [newest, earlier]

    monkeypatch.setattr("mlflow.store.db.utils._all_tables_exist", lambda engine: True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{theirs}")
    assert "mlflow db upgrade" in shop.attempt("forecast").err
    assert revision_of(theirs) == earlier


def test_a_damaged_database_is_named(shop, home):
    (home / "mlflow.db").write_text("no database " * 100)
    result = shop.attempt("run")
    assert result.status == 1 and "file is not a database" in result.err


def test_other_users_can_read_the_forecasts_and_nothing_else(tmp_path, home):
    before = os.umask(0o022)
    try:
        shop = Shop(tmp_path).deliver(sales()).configure()
        shop.do("run")
        assert shop.attempt("report").status == 0
    finally:
        os.umask(before)

    def readable(path):
        folders = [folder for folder in path.parents if folder.is_relative_to(home)]
        return path.stat().st_mode & (stat.S_IROTH | stat.S_IRGRP) and all(
            folder.stat().st_mode & (stat.S_IXOTH | stat.S_IXGRP) for folder in folders
        )

    files = {path for path in home.rglob("*") if path.is_file() and path.suffix not in (".lock", ".checked")}
    published = {path for path in files if path.is_relative_to(home / "store/forecasts")}
    assert set(filter(readable, files)) == published and len(published) == 5


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"device": "cuda"}, "no CUDA device"),
        ({"expectations": [{"expect_nothing": {}}]}, "unknown expectation"),
        ({"id": "store", "notify": {"webhook": "not a name"}}, "environment variable"),
    ],
)
def test_check_refuses_what_run_refuses(shop, monkeypatch, keys, words):
    monkeypatch.setattr("forecasting.models.device._cuda_fault", lambda: "Found no NVIDIA driver")
    checked, run = shop.configure(**keys).attempt("check"), shop.attempt("run")
    assert checked.status == run.status != 0 and words in checked.err and words in run.err


def test_a_database_error_comes_without_mlflows_traceback(shop, home):
    assert shop.versions == []
    with closing(sqlite3.connect(home / "mlflow.db")) as database:
        database.execute("drop table experiment_tags")
    result = shop.attempt("run")
    assert result.status == 1 and "no such table" in result.err and "Traceback" not in result.err
