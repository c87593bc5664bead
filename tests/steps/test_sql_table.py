"""The key `publish`, against real PostgreSQL and SQLite."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from forecasting.config.destination import Destination
from forecasting.errors import ForecastingError, Unavailable, UsageError
from forecasting.pipeline import load_pipeline
from forecasting.services import sql_table
from forecasting.services.database import open_database
from forecasting.services.sql_table import bulk_load, check_destination, write_forecast
from forecasting.state.published import Manifest
from forecasting.state.run import Run
from forecasting.steps import flows
from forecasting.steps.publish import publish
from forecasting.steps.publish_to_sql import publish_to_sql
from tests.seaweed import free_ports
from tests.shop import day, sales

AS_OF = datetime(2026, 9, 1, 5, tzinfo=UTC)
IDS = ["0150", "", 'Zürich, "Ost"', "two\nlines\r", "\\.", "\\N", "'); drop table x; --"]


def forecast(mean=1 / 3, zone=None, **more):
    times = pa.array([AS_OF.replace(tzinfo=None)] * len(IDS), pa.timestamp("ms", zone))
    return pa.table({"store": IDS, "date": times, "mean": [mean] * len(IDS), "revision": [1] * len(IDS)} | more)


@dataclass
class Database:
    url: str
    folder: Path
    table: str

    def write(self, rows, pipeline="sales", days=0, **keys):
        pq.write_table(rows, path := self.folder / uuid.uuid4().hex)
        destination = Destination(**{"uri": "${DATABASE}", "table": self.table} | keys)
        write_forecast(destination, self.folder, path, pipeline, AS_OF + timedelta(days), lambda: True)

    def run(self, statement):
        with open_database(self.url, self.folder, "").begin() as connection:
            connection.exec_driver_sql(statement.replace("@", self.table))

    def rows(self):
        with open_database(self.url, self.folder, "").connect() as connection:
            return pd.read_sql(sa.select(sa.Table(self.table, sa.MetaData(), autoload_with=connection)), connection)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path, monkeypatch):
    """With psycopg, PostgreSQL is written as any other database is: by SQLAlchemy alone."""
    url = "sqlite:///out.db"
    if request.param != "sqlite":
        url = request.getfixturevalue("postgres").replace("postgresql", request.param, 1)
    monkeypatch.setenv("DATABASE", url)
    return Database(url, tmp_path, f"t{uuid.uuid4().hex}")


on_postgres = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


@pytest.mark.parametrize("database", ["sqlite", "postgresql", "postgresql+psycopg"], indirect=True)
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_names_and_values_arrive_as_they_are(database, zone, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    database.table += ' 5% "Of"; --'
    odd = {'Größe %s :a ? "(x)"': [None, *IDS[1:]], "select": [1e-300] * len(IDS)}
    database.write(forecast(zone=zone), days=-1)
    database.write(forecast(zone=zone, **odd))
    rows = database.rows()[len(IDS) :]
    for name, values in forecast(**odd).drop_columns("date").to_pydict().items():
        assert [None if pd.isna(value) else value for value in rows[name]] == values
    assert set(pd.to_datetime(rows["date"])) == {AS_OF if zone else AS_OF.replace(tzinfo=None)}
    assert set(pd.to_datetime(rows["as_of"])) == {AS_OF}


def test_a_forecast_replaces_only_its_own_rows(database):
    for pipeline, days, mean in [("sales", 0, 1.0), ("sales", 1, 2.0), ("returns", 1, 3.0), ("sales", 1, 4.0)]:
        database.write(forecast(mean), pipeline, days)
    assert database.rows()["mean"].value_counts().to_dict() == dict.fromkeys((1, 3, 4), len(IDS))
    database.write(forecast(5.0), days=2, history=False)
    assert set(database.rows()["mean"]) == {3, 5}
    database.write(forecast()[:0], days=3, history=False)
    assert set(database.rows()["mean"]) == {3}


def test_readers_see_no_part_of_a_write_and_a_failed_one_leaves_nothing(database, monkeypatch):
    database.write(forecast(1.0))
    before, seen = database.rows(), []

    def insert_and_fail(*arguments):
        bulk_load.insert_rows(*arguments)
        if "p50" not in arguments[2].column_names:  # While a column is being added, readers wait.
            seen.append(database.rows())
        raise KeyboardInterrupt

    monkeypatch.setattr(sql_table, "BATCH_ROWS", 2)
    monkeypatch.setattr(sql_table, "insert_rows", insert_and_fail)
    for rows in (forecast(2.0), forecast(p50=[1.0] * len(IDS))):
        with pytest.raises(KeyboardInterrupt):
            database.write(rows)
    assert seen[0].equals(before) and database.rows().equals(before)


def test_runs_at_once_leave_one_whole_forecast(database, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c default_transaction_isolation=repeatable\\ read")
    monkeypatch.setattr(sql_table, "BATCH_ROWS", 1)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda mean: database.write(forecast(float(mean))), range(6)))
    assert list(database.rows()["mean"].value_counts()) == [len(IDS)]


def test_a_run_that_waits_too_long_for_another_may_be_retried(database, monkeypatch):
    monkeypatch.setattr(bulk_load, "LOCK_SECONDS", 0.05)
    with open_database(database.url, database.folder, "").connect() as other:
        bulk_load.take_write_lock(other, database.table)
        with pytest.raises(Unavailable, match="was cut short"):
            database.write(forecast())


@on_postgres
def test_so_may_one_that_loses_its_connection(database, monkeypatch):
    def cut_off(connection, *arguments):
        database.run(f"select pg_terminate_backend({connection.connection.get_backend_pid()}, 5000)")
        bulk_load.insert_rows(connection, *arguments)

    monkeypatch.setattr(sql_table, "insert_rows", cut_off)
    with pytest.raises(Unavailable, match="was cut short"):
        database.write(forecast())


def test_a_table_that_was_renamed_is_made_anew(database):
    database.write(forecast(1.0))
    database.run("alter table @ rename to @_old")
    database.write(forecast(2.0), days=1)
    assert set(database.rows()["mean"]) == {2}


def test_columns_are_added_and_never_dropped(database):
    database.write(forecast(p10=[1.0] * len(IDS)))
    database.write(forecast(p5=[2.0] * len(IDS)).rename_columns({"store": "Store"}), days=1)
    assert database.rows()[["store", "p10", "p5"]].count().tolist() == [2 * len(IDS), len(IDS), len(IDS)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("store text", "no column 'pipeline', so it holds something other than forecasts"),
        ("store integer, $", "'store' .* is INTEGER, and the forecast needs TEXT"),
        ("mean integer, $", "'mean' .* is INTEGER"),
        ("mean numeric(9, 0), $", "'mean' .* is NUMERIC"),
        ("date timestamptz, $", "'date' .* the forecast needs (TEXT|TIMESTAMP WITHOUT)"),
        ("owner text not null, $", "(?i)fails: .*not.null"),
    ],
)
def test_a_table_that_cannot_hold_the_forecast_is_left_alone(database, columns, message):
    ours = f"pipeline text, revision integer, as_of {'text' if 'sqlite' in database.url else 'timestamptz'}"
    database.run(f"create table @ ({columns.replace('$', ours)})")
    before = database.rows()
    with pytest.raises(UsageError, match=message):
        database.write(forecast())
    assert database.rows().equals(before)


@on_postgres
def test_a_schema_and_an_airflow_connection_and_their_faults(database, monkeypatch):
    url = sa.make_url(database.url)
    fields = {"conn_type": "postgres", "host": url.host, "port": url.port, "login": url.username, "schema": "postgres"}
    keys = {"uri": None, "connection": "warehouse", "table": f"{database.table}.Daily"}
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(fields | {"password": "hunter2"}))
    with pytest.raises(ForecastingError, match=r"^the connection 'warehouse' rejects the login"):
        database.write(forecast(), **keys)
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(fields | {"password": url.password}))
    with pytest.raises(UsageError, match=r"schema .* does not exist"):
        database.write(forecast(), **keys)
    with pytest.raises(UsageError, match="longer than the 63 bytes"):
        database.write(forecast(**{"é" * 32: IDS}))
    database.run("create schema @")
    database.write(forecast(), **keys)
    database.run('create table @ as select * from @."Daily"')
    assert list(database.rows()["store"]) == IDS


@pytest.mark.parametrize(("first", "then"), [(None, "UTC"), ("UTC", None)])
def test_times_with_and_without_a_zone_never_share_a_column(database, first, then):
    database.write(forecast(zone=first))
    with pytest.raises(UsageError, match=r"The column 'date' .* name a new table"):
        database.write(forecast(zone=then), days=1)
    assert len(database.rows()) == len(IDS)


def test_a_check_finds_that_the_schema_is_absent(database):
    with pytest.raises(UsageError, match="The schema 'absent' does not exist"):
        check_destination(Destination(uri="${DATABASE}", table="absent.forecasts"), database.folder)


def test_a_trial_store_leaves_the_table_alone(shop, monkeypatch):
    database = Database("sqlite:///out.db", shop.file.parent, "forecasts")
    shop.configure(publish={"uri": database.url, "table": database.table}).do("run", at=150)
    before = database.rows()
    monkeypatch.setenv("FORECASTING_STORE", str(shop.folder / "trial"))
    trial = shop.attempt("run", "--models", "seasonal_naive", at=150)
    assert trial.status == 0 and "The table 'forecasts' stays as it is" in trial.err
    assert database.rows().equals(before)


@pytest.mark.parametrize("uri", ["sqlite://", "sqlite:///:memory:", "sqlite:///absent/out.db"])
def test_an_sqlite_database_that_would_not_last_is_refused(tmp_path, uri):
    with pytest.raises(UsageError, match="names no file"):
        Database(uri, tmp_path, "forecasts").write(forecast(), uri=uri)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"publish": {"uri": "postgresql://me:hunter2@db/shop", "table": "a"}}, r"Put \$\{VARIABLE\}"),
        ({"publish": {"uri": "out.db", "table": "a"}}, "a database URL"),
        ({"publish": {"table": "a"}}, "either a 'uri' or a 'connection'"),
        ({"publish": {"connection": "a", "table": "a.b.c"}}, "its schema and name"),
        ({"publish": {"connection": "a", "table": "a"}, "id": "Pipeline"}, "clashes with an output column"),
    ],
)
def test_a_wrong_key_is_refused(shop, keys, message):
    with pytest.raises(UsageError, match=message) as refused:
        load_pipeline(shop.configure(**keys).file)
    assert "hunter2" not in str(refused.value)


@on_postgres
def test_the_table_follows_the_store_through_an_outage_revisions_and_backfills(shop, database, home, monkeypatch):
    def held():
        rows = database.rows()
        return rows.groupby([rows["as_of"].dt.strftime("%F"), "revision"]).size().to_dict()

    def repeat(manifest):
        pipeline = load_pipeline(shop.file)
        run = Run(pipeline=pipeline, as_of=manifest["as_of"], started=AS_OF)
        publish_to_sql(run, Manifest(**manifest), pipeline.publish)

    def retried_as_in_airflow(*arguments):
        with monkeypatch.context() as outage, pytest.raises(Unavailable):
            outage.setenv("DATABASE", unreachable)
            publish(*arguments)
        return publish(*arguments)

    shop.configure(publish={"uri": "${DATABASE}", "table": database.table})
    url = sa.make_url(database.url)
    unreachable = url.set(port=free_ports(1)[0]).render_as_string(hide_password=False)
    monkeypatch.setenv("DATABASE", unreachable)
    down = shop.attempt("forecast", at=150)
    assert down.status == 1 and "is in the store, but not in the table" in down.err and shop.manifest["rows"] == 28
    assert "Cannot reach the database" in shop.attempt("check", at=150).err
    monkeypatch.setenv("DATABASE", database.url)
    first = shop.do("forecast", "--as-of", down.err.split()[-1].rstrip("."))["manifest"]
    expected = shop.forecast.assign(pipeline="sales", as_of=pd.Timestamp(day(150), tz="UTC"))
    pd.testing.assert_frame_equal(database.rows(), expected, check_dtype=False, check_exact=True)

    shop.deliver(sales(seed=1)).do("forecast", "--accept", at=150)
    repeat(first)
    assert held() == {(day(150), 2): 28}
    with monkeypatch.context() as patch:
        patch.setattr(flows, "publish", retried_as_in_airflow)
        newest = shop.do("forecast", at=152)["manifest"]
    repeat(first)
    shop.do("forecast", at=151)
    assert held() == {(day(150), 2): 28, (day(151), 1): 28, (day(152), 1): 28}

    repeat(first | {"run": "a backfill after the newest forecast", "as_of": f"{day(153)}T00:00Z"})
    assert len(held()) == 3

    shop.configure(publish={"uri": "${DATABASE}", "table": database.table, "history": False})
    repeat(newest)
    repeat(first)
    assert held() == {(day(152), 1): 28}
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert url.password not in down.err and url.password.encode() not in stored
    assert database.table.encode() not in stored
