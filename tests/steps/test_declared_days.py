import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.steps.ingest import ingest
from forecasting.steps.report import read_report
from forecasting.steps.validate import load_shard
from tests import feeds
from tests.report.pages import MARKUP, Page
from tests.shop import day, sales


def test_events_closures_and_holidays_reach_the_forecast_the_report_and_the_registered_model(shop):
    rows = sales(207)
    rows["country"] = np.where(rows["store"] == "north", "NO", "FR")
    rows["shut"] = (rows["store"] == "NA") & rows["date"].isin(pd.to_datetime([day(50), day(199), day(203)]))
    events = pd.DataFrame({"name": MARKUP, "start": [day(30), day(100), day(201)], "store": "0150"})
    events.to_csv(shop.folder / "events.csv", index=False)
    rows["units"] *= np.where((rows["store"] == "0150") & rows["date"].isin(pd.to_datetime(events["start"])), 3, 1)
    truth = rows["units"].mask(rows["shut"], 0)
    rows["units"] = truth.mask(rows["date"] >= day(200))
    keys = {"events": "events.csv", "closed": "shut", "holidays": {"column": "country"}, "bounds": {"min": 1}}
    shop.deliver(rows.assign(units=rows["units"].mask(rows["shut"]))).configure(**keys, exclude=[[day(5), day(9)]])
    shop.do("run", at=200)

    forecast = shop.forecast.merge(rows.assign(truth=truth).astype({"date": "M8[ms]"}))
    np.testing.assert_allclose(forecast["mean"], forecast["truth"], rtol=0.15)
    assert list(forecast["status"]) == list(np.where(forecast["shut"], "closed", "ok"))
    page = Page(read_report(shop.store, shop.name).decode())
    assert f"{MARKUP} event +" in page.text and "img" not in page.tags
    registered = mlflow.pyfunc.load_model(shop.mlflow.get_model_version_download_uri(shop.name, "1"))
    np.testing.assert_allclose(registered.predict(rows)["mean"], shop.forecast["mean"])


def test_a_replay_reads_the_events_of_its_snapshot(tmp_path):
    feeds.sales().to_csv(tmp_path / "sales.csv", index=False)
    run = feeds.make_run(tmp_path, keys={"events": "events.csv"})
    datasets = []
    for name in ("fair", "sale"):
        (tmp_path / "events.csv").write_text(f"name,start\n{name},2026-02-01")
        datasets.append(ingest(run))
    replayed = ingest(feeds.make_run(tmp_path, 121, {"events": "events.csv"}), datasets[0].snapshot)
    assert [load_shard(run, dataset, 0).events for dataset in (*datasets, replayed)] == [["fair"], ["sale"], ["fair"]]


@pytest.mark.parametrize("key, factor", [("closed", 0), ("closed", np.nan), ("exclude", 1000), ("events", 8)])
def test_declared_days_pass_the_gate_that_refuses_them_otherwise(key, factor, tmp_path):
    rows = feeds.sales(135)
    first, last = rows["date"].unique()[[120, 125]]
    rows["shut"] = rows["date"].between(first, last)
    rows["units"] *= np.where(rows["shut"], factor, 1)
    (tmp_path / "events.csv").write_text(f"name,start,end\nsale,{first:%F},{last:%F}")
    keys = {key: {"closed": "shut", "exclude": [[f"{first:%F}", f"{last:%F}"]], "events": "events.csv"}[key]}

    def deliver(days, keys):
        known = rows["units"].where(rows["date"] < rows["date"].unique()[days])
        feeds.deliver(tmp_path, rows.assign(units=known), days, keys | {"schedule": {"forecast": "0 5 * * *"}})

    deliver(120, {})
    with pytest.raises(DataRefused):
        deliver(125, {})
    for days in (125, 127):
        deliver(days, keys)
