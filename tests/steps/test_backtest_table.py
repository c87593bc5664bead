import io

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.evaluation import backtest_rows
from forecasting.state.keys import Keys
from tests.cli import run_cli
from tests.shop import day, sales


def test_a_plain_pipeline_keeps_its_rows_and_publishes_none(shop):
    board = shop.deliver(sales(150)).configure().do("run", at=150)["training"]["leaderboard"]
    rows = forecasting.read_forecast("sales", table="backtest")
    errors = (rows["p50"] - rows["actual"]).abs().groupby(rows["model"]).mean()
    assert errors.to_dict() == pytest.approx({name: scores["mae"] for name, scores in board["scores"].items()})
    assert not shop.keys("tables")
    shown = pd.read_csv(io.StringIO(shop.attempt("show", "--table", "backtest").out))
    np.testing.assert_allclose(shown["mean"], rows["mean"])

    shop.do("backtest", "--rows", shop.folder / "new" / "rows.parquet", at=150)
    pd.testing.assert_frame_equal(pd.read_parquet(shop.folder / "new" / "rows.parquet"), rows)


def test_past_the_limit_whole_series_are_kept_and_readers_are_told(shop, monkeypatch):
    shop.deliver(sales(60)).configure().do("backtest", "--rows", shop.folder / "rows.parquet", at=60)
    whole = pd.read_parquet(shop.folder / "rows.parquet")
    monkeypatch.setattr(backtest_rows, "MOST_STORED_ROWS", len(whole) // 2)
    shop.do("run", at=60)
    part = forecasting.read_forecast("sales", table="backtest")
    pd.testing.assert_frame_equal(part, whole[whole["store"].isin(part["store"])].reset_index(drop=True))
    assert (
        len(part) == len(whole) // 2 and "kept for 2 of its 4 series" in shop.attempt("show", "--table", "backtest").err
    )


@pytest.mark.parametrize("name", ["sales.csv", "rows.xlsx", "sales.yaml/rows.parquet"])
def test_rows_go_only_to_a_parquet_file_that_can_be_written(shop, name):
    before = (shop.deliver(sales(60)).configure().folder / "sales.csv").read_bytes()
    refused = shop.attempt("backtest", "--rows", shop.folder / name, at=60)
    assert refused.status == 2 and "--rows" in refused.err
    assert (shop.folder / "sales.csv").read_bytes() == before


def test_an_incumbent_and_weights_reach_the_leaderboard_the_report_and_consumers(shop, tmp_path):
    data = sales(153).assign(revenue=lambda rows: rows["units"] * np.where(rows["store"] == "north", 9, 1))
    old = data.assign(forecast=data["units"] + 20).drop(columns="revenue")
    old.to_csv(shop.folder / "old.csv", index=False)
    shop.deliver(data).configure(weight="revenue", compare={"sap": "old.csv"}, metric="wape")
    printed = shop.attempt("run", at=150).out
    assert "Series count by their 'revenue'" in printed and "Against sap, on the" in printed
    rows = forecasting.read_forecast("sales", table="backtest")
    assert set(rows["model"]) == {"theta", "seasonal_naive", "sap"} and "backtest" in shop.manifest["tables"]
    run_cli("report", shop.file, "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Against sap" in page and "less error" in page and "<b>revenue</b>" in page
    runs = shop.mlflow.search_runs([shop.mlflow.get_experiment_by_name("sales").experiment_id], "run_name = 'sap'")
    logged, theirs = runs[0].data.metrics, rows[rows["model"] == "sap"]
    wape = 100 * 20 * theirs["weight"].sum() / (theirs["actual"] * theirs["weight"]).sum()
    assert [logged["wape"], logged["points"]] == pytest.approx([wape, len(theirs)]) and logged["winner_wape"] < wape

    # Another incumbent needs no retrain, and the forecast that follows can be replayed.
    old.assign(forecast=0).to_csv(shop.folder / "other.csv", index=False)
    shop.configure(weight="revenue", compare={"excel": "other.csv"}, metric="wape")
    first = shop.forecast
    accuracy = shop.do("forecast", at=153)["accuracy"]["overall"]
    assert shop.versions == [1] and shop.do("replay")["run"] == shop.manifest["run"]
    assert shop.store.read(Keys("sales").training(shop.manifest["training"]).backtest_rows)

    known = data[data["date"] < first["date"].min()].groupby("store")
    scored = first.merge(data.astype({"date": first["date"].dtype}))
    scale = known["units"].apply(lambda units: units.diff(7).abs().mean())
    errors = (scored["p50"] - scored["units"]).abs() / scored["store"].map(scale)
    revenue = data.groupby("store")["revenue"].mean()
    assert accuracy["error"] == pytest.approx(np.average(errors, weights=scored["store"].map(revenue)))


def test_overrides_are_scored_by_the_weights_of_the_file_as_it_is_now(shop):
    prices = {"0150": 9.0, "150": 1.0, "NA": 0.0, "north": 1.0}
    data = sales(153).assign(price=lambda rows: rows["store"].map(prices))
    pd.DataFrame({"store": ["0150", "150", "NA"], "start": day(150), "value": [90, 150, 500]}).to_csv(
        shop.folder / "plan.csv", index=False
    )
    shop.deliver(data).configure(overrides="plan.csv").do("run", at=150)
    first = shop.forecast.merge(data.astype({"date": shop.forecast["date"].dtype}))
    planned = first[first["status"] == "overridden"]
    errors = (planned["mean"] - planned["units"]).abs()

    accuracy = shop.configure(overrides="plan.csv", weight="price").do("forecast", at=152)["accuracy"]
    assert (accuracy["overall"]["points"], accuracy["overrides"]["overall"]["points"]) == (6, 2)
    assert accuracy["overrides"]["overall"]["error"] == pytest.approx(np.average(errors, weights=planned["price"]))
    accuracy = shop.configure(overrides="plan.csv").do("forecast", at=153)["accuracy"]
    assert accuracy["overrides"]["overall"]["error"] == pytest.approx(errors.mean())
