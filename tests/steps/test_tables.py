"""Tables are published with their forecast, under the same commit point."""

import hashlib
import io

import pandas as pd
import pytest

import forecasting
from forecasting.serving import stages
from forecasting.steps import publish
from tests.planned_chain import DAYS, TABLES, latest_copy, open_chain
from tests.shop import sales

WITH_TABLES = {"totals": [7], "explain": True}


def test_each_table_has_a_checksum_a_history_and_a_newest_copy_and_replays(shop):
    chain = open_chain(shop.folder, "chain", hierarchy=[])
    manifest = chain.do("run", at=DAYS)["manifest"]
    assert set(manifest["tables"]) == {*TABLES, "backtest"}
    assert chain.keys("latest/") == ["latest/forecast.parquet"]
    for table, file in manifest["tables"].items():
        assert file["key"].startswith(f"tables/{table}/history/")
        assert hashlib.sha256(chain.read(file["key"])).hexdigest() == file["sha256"]
        rows = forecasting.read_forecast("chain", table=table)
        assert len(rows) and rows.equals(latest_copy(chain, table)) and rows.attrs["manifest"] == manifest
        shown = pd.read_csv(io.StringIO(chain.attempt("show", "--table", table).out))
        assert (list(shown), len(shown)) == (list(rows), len(rows))
    assert chain.attempt("replay").status == 0


def test_a_pipeline_without_tables_publishes_none_and_says_how_to_get_one(shop):
    assert shop.do("run")["manifest"]["tables"] == {}
    assert shop.keys("tables/") == []
    lacking = shop.attempt("show", "--table", "explanations")
    assert lacking.status == 2 and "`explain: true`" in lacking.err
    with pytest.raises(forecasting.UsageError, match="Did you mean 'totals'"):
        forecasting.read_forecast("sales", table="total")


def test_a_table_that_is_switched_on_or_off_makes_a_revision_and_leaves_no_stale_copy(shop):
    first = shop.do("run", at=150)["manifest"]
    second = shop.configure(explain=True).do("forecast", at=150)["manifest"]
    assert (second["revision"], second["model"]) == (2, first["model"])
    assert latest_copy(shop, "explanations")["date"].equals(shop.forecast["date"])

    third = shop.configure().do("forecast", at=150)["manifest"]
    assert (third["revision"], third["tables"]) == (3, {})
    assert sorted(shop.keys("tables/")) == sorted(file["key"] for file in second["tables"].values())


def test_no_table_is_visible_before_the_commit_and_a_retry_publishes_them_all(shop, monkeypatch):
    def newest():
        return [
            shop.read(key) for key in ("latest.json", "latest/forecast.parquet", "tables/totals/latest/totals.parquet")
        ]

    def cut_off(*_):
        raise forecasting.ForecastingError("The worker is lost.")

    shop.configure(**WITH_TABLES).do("run", at=150)
    before = newest()
    with monkeypatch.context() as patch:
        patch.setattr(publish, "commit_latest", cut_off)
        assert shop.attempt("forecast", at=151).status == 1
    assert newest() == before
    assert shop.do("forecast", at=151)["manifest"]["revision"] == 1
    assert all(now != earlier for now, earlier in zip(newest(), before, strict=True))
    assert latest_copy(shop, "totals")["date"].min() == shop.forecast["date"].min()

    latest = newest()
    backfill = shop.do("forecast", at=140)["manifest"]
    assert newest() == latest and shop.read(backfill["tables"]["totals"]["key"])


def test_an_altered_table_is_refused_by_the_reader_and_a_changed_one_by_replay(shop, monkeypatch):
    shop.deliver(sales(days=100)).configure(**WITH_TABLES).do("run")
    key = f"forecasts/sales/{shop.manifest['tables']['totals']['key']}"
    shop.store.write(key, shop.read("latest/forecast.parquet"))
    with pytest.raises(forecasting.ForecastingError, match="does not match its checksum"):
        forecasting.read_forecast("sales", table="totals")

    whole = stages._PARTS["explanations"]
    monkeypatch.setitem(stages._PARTS, "explanations", lambda *arguments: whole(*arguments)[1:])
    replayed = shop.attempt("replay")
    assert replayed.status == 1 and "The table 'explanations'" in replayed.err
