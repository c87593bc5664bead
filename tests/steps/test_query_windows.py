import random
import uuid
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from forecasting.errors import DataRefused, UsageError
from forecasting.services.sources import sql
from forecasting.state.snapshots import restore_snapshot, take_snapshot
from forecasting.state.verdict import Validation, record_verdict
from forecasting.steps.ingest import ingest, scratch
from forecasting.steps.validate import load_shard
from tests.feeds import make_run, pass_gate, sales

QUERY = "select * from {table} where date >= :since"


def day(number):
    return str(date(2026, 1, 1) + timedelta(days=number))


class Database:
    def __init__(self, url, folder):
        self.engine, self.folder, self.table = sa.create_engine(url), folder, f"t{uuid.uuid4().hex}"
        self.fetched = []
        self.do("create table {table} (date date, shop text, units numeric)")

    def do(self, statement, rows=None):
        with self.engine.begin() as connection:
            connection.execute(sa.text(statement.format(table=self.table)), rows)

    def add(self, days, units=1):
        rows = [{"date": day(number), "shop": shop, "units": units} for number in days for shop in "ab"]
        self.do("insert into {table} (date, shop, units) values (:date, :shop, :units)", rows)

    def run(self, number, query=QUERY, window="5d", **flags):
        source = {"uri": "${DATABASE}", "query": query.format(table=self.table), "window": window}
        return make_run(self.folder, number, {"source": source}, **flags)

    def rows(self, number, passed=True, **options):
        """What a run on the morning of that day reads."""
        run = self.run(number, **options)
        with scratch() as folder:
            snapshot = take_snapshot(run, folder)
            restore_snapshot(run, snapshot, folder)
            frame = pd.concat(pd.read_parquet(folder / file.sha256) for file in snapshot.sources[0])
        record_verdict(run, Validation(as_of=run.as_of, passed=passed))
        return sorted((str(time), shop, float(units)) for time, shop, units, *_ in frame.itertuples(index=False))

    def assert_whole(self, number, query=QUERY, **options):
        """A run reads what the query would give without a limit. Returns how many rows it fetched."""
        self.fetched.clear()
        found, fetched = self.rows(number, query=query, **options), sum(self.fetched)
        assert found == self.rows(number, query=query.replace(":since", "'0001-01-01'"), window=None, dry=True)
        return fetched


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/shop.db" if request.param == "sqlite" else request.getfixturevalue("postgres")
    monkeypatch.setenv("DATABASE", url)
    found, export = Database(url.replace("postgresql:", "postgresql+psycopg2:"), tmp_path), sql._export

    def counted(*given, **named):
        export(*given, **named)
        found.fetched.append(len(pd.read_parquet(given[-1])))

    monkeypatch.setattr(sql, "_export", counted)
    yield found
    found.engine.dispose()


@pytest.mark.parametrize("seed", range(2))
def test_only_the_window_is_fetched_and_all_that_changes_in_it_is_seen(database, seed):
    chance, today = random.Random(seed), 40
    database.add(range(today), units=100)
    assert database.assert_whole(today) == 80
    for _ in range(10):
        for change in ("update {table} set units = units + 1", "delete from {table}"):
            database.do(f"{change} where shop = 'a' and date = '{day(today - 1 - chance.randint(0, 5))}'")
        database.add([today - 6], units=7)
        database.add(range(today, today + (gap := chance.choice([1, 1, 9]))))
        today += gap
        assert database.assert_whole(today) <= 2 * (7 + gap) + 8


def test_a_correction_before_the_window_is_seen_with_accept_or_a_new_window(database):
    database.add(range(40))
    for number, cure in ((1, {"accept": True}), (2, {"window": "6d"})):
        before = database.rows(40)
        database.do(f"update {{table}} set units = 9 where date = '{day(number)}'")
        assert database.rows(40) == before
        database.assert_whole(40, **cure)


def test_refused_rows_do_not_settle(database):
    database.add(range(20))
    database.rows(20)
    database.do(f"update {{table}} set units = 0 where date >= '{day(14)}'")
    for today in (25, 30, 35):
        database.add(range(today - 5, today), units=0)
        database.rows(today, passed=False)
    database.do("update {table} set units = 1")
    assert database.assert_whole(35) < 70


def test_a_query_that_sums_by_month_never_gives_part_of_one(database):
    month = (
        "strftime('%Y-%m-01', date)" if database.engine.name == "sqlite" else "date_trunc('month', date::timestamptz)"
    )
    query = f"select {month} as date, shop, sum(units) as units from {{table}} t where t.date >= :since group by 1, 2"
    database.add(range(85))
    for today in range(85, 130, 4):
        database.assert_whole(today, query)
        database.add([today - 5, *range(today, today + 4)])
    assert database.assert_whole(133, query) <= 8


def test_rows_in_the_future_do_not_move_the_window(database):
    database.add([*range(40), 3000, 3001, 3020])
    database.rows(40)
    database.add([38, 40])
    assert database.assert_whole(41) < 30


def test_new_types_new_columns_and_lost_files_are_met_by_fetching_all(database):
    database.add(range(40))
    database.rows(40)
    database.add([40], units=0.25)
    database.assert_whole(41)
    database.do("alter table {table} add column price real")
    assert database.assert_whole(41) > 80
    run = database.run(41)
    for entry in run.store.entries(run.keys.folder("objects")):
        run.store.delete(entry.key)
    assert database.assert_whole(41) > 80
    assert database.assert_whole(41) < 20


def test_another_database_under_the_same_variable_starts_afresh(database, tmp_path, monkeypatch):
    database.add(range(40))
    database.rows(40)
    other = Database(url := f"sqlite:///{tmp_path}/other.db", tmp_path)
    other.do(f"alter table {{table}} rename to {database.table}")
    other.table = database.table
    other.add(range(40), units=2)
    monkeypatch.setenv("DATABASE", url)
    assert {units for *_, units in database.rows(40)} == {2}


def test_the_parameter_is_bound_and_all_other_text_is_sent_as_written(database):
    cast = "::date" if database.engine.name == "postgresql" else ""
    query = f"select date, ' :since :x 5% \\:y' as shop, units from {{table}} where date > :since{cast} -- :since"
    database.add(range(40))
    for _ in range(2):
        assert [shop for _, shop, _ in database.rows(40, query=query)] == [" :since :x 5% \\:y"] * 80


def test_the_panel_is_that_of_the_whole_query_and_an_old_snapshot_stays(database):
    frame, panels = sales(64, 3).astype({"date": str}), {}
    for first, today in ((0, 60), (60, 61), (61, 64)):
        rows = frame[3 * first : 3 * today].to_dict("records")
        database.do("insert into {table} values (:date, :shop, :units)", rows)
        run = database.run(today)
        assert pass_gate(run).passed
        panels[today] = ingest(run).snapshot
    assert database.fetched[-1] < 30
    for today, snapshot in panels.items():
        run = database.run(today, query=f"{QUERY} ")
        expected = frame[: 3 * today].pivot(index="shop", columns="date", values="units")
        np.testing.assert_array_equal(load_shard(run, ingest(run, snapshot), 0).target, expected)


@pytest.mark.parametrize(
    ("time", "error", "words"),
    [("1", UsageError, "one column of dates"), ("'14/03/2026'", DataRefused, "sorts as text")],
)
def test_a_time_that_cannot_be_compared_is_refused(database, time, error, words):
    database.add(range(3))
    with pytest.raises(error, match=words):
        database.rows(3, query=f"select {time} as date, shop, units from {{table}} t where t.date >= :since")


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_dates_without_leading_zeros_are_refused(database):
    database.add(range(20))
    database.do("update {table} set date = replace(date, '-0', '-')")
    with pytest.raises(DataRefused, match=r"2026-1-2.*sorts as text"):
        database.rows(20)


def test_a_table_that_has_lost_its_window_is_refused_until_that_is_accepted(database):
    database.add(range(20))
    database.rows(20)
    database.do(f"delete from {{table}} where date >= '{day(10)}'")
    with pytest.raises(DataRefused, match=r"no rows from 2026-01-14 on.*--accept"):
        database.rows(21)
    assert len(database.rows(21, accept=True)) == 20


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"query": "select ':since'", "window": "7d"}, "where day >= :since"),
        ({"window": "7d"}, "needs a 'query'"),
        ({"query": QUERY}, "window: 7d"),
        ({"query": QUERY, "window": "7d", "accumulate": True}, "Remove 'poll'"),
    ],
)
def test_the_window_and_the_parameter_go_together(tmp_path, source, words):
    with pytest.raises(UsageError, match=words):
        make_run(tmp_path, keys={"source": {"uri": "sqlite:///shop.db"} | source})
