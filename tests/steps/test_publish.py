from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.forecaster.forecaster import Forecaster
from tests.relay import webhook
from tests.shop import START, sales

FAULTS = {
    "not finite": lambda f: replace(f, mean=f.mean * np.nan),
    "crossed": lambda f: replace(f, quantiles=f.quantiles[..., ::-1]),
    "out of bounds": lambda f: replace(f, quantiles=f.quantiles - 120),
    "far": lambda f: replace(f, mean=f.mean * 50, quantiles=f.quantiles * 50),
}


def test_a_bad_forecast_is_not_published_and_only_a_far_one_can_be_accepted(shop, monkeypatch):
    shop.configure(bounds={"min": 0}).do("run", at=150)
    good, predict = shop.read("latest.json"), Forecaster.forecast
    for at, (fault, spoil) in enumerate(FAULTS.items(), 151):
        monkeypatch.setattr(Forecaster, "forecast", lambda self, panel, spoil=spoil: spoil(predict(self, panel)))
        result = shop.attempt("forecast", at=at)
        assert result.status == 3 and "0150" in result.err, fault
        assert (shop.read("latest.json"), len(shop.keys("history"))) == (good, 1)
        assert (shop.attempt("forecast", "--accept", at=at).status == 0) == (fault == "far")


def test_odd_series_are_marked_and_retired_ones_counted(shop):
    rows = sales(stores=["late", "retired", "short", *"abcdefghijklmnopqrstuvwxyz"])
    age = (rows["date"] - START).dt.days
    gone = {"late": age > 188, "retired": age > 50, "short": age < 199}
    rows = rows[~np.any([(rows["store"] == store) & days for store, days in gone.items()], axis=0)]
    new = pd.DataFrame({"store": ["new"], "date": [START + pd.Timedelta(days=200)]})
    manifest = shop.deliver(pd.concat([rows, new])).configure(retire_after=30).do("run")["manifest"]
    assert manifest["status"] == {
        "ok": 26,
        "new": 1,
        "short": 1,
        "late": 1,
        "filled": 0,
        "suspect": 0,
        "failed": 0,
        "retired": 1,
    }
    forecast = shop.forecast
    assert all(set(forecast.loc[forecast["store"] == name, "status"]) == {name} for name in ("late", "short", "new"))
    assert "retired" not in set(forecast["store"]) and np.isfinite(forecast["mean"]).all()


def test_the_reader_can_demand_freshness(shop):
    with pytest.raises(forecasting.ForecastingError, match="No forecast is published"):
        forecasting.read_forecast("sales")
    shop.do("run", at=150)
    assert forecasting.read_forecast("sales", max_age=timedelta(days=36_500)).equals(shop.forecast)
    with pytest.raises(forecasting.ForecastingError, match="not fresh"):
        forecasting.read_forecast("sales", max_age=timedelta(days=1))
    assert shop.do("forecast")["manifest"]["stale"]
    with pytest.raises(forecasting.ForecastingError, match="not fresh"):
        forecasting.read_forecast("sales", max_age=timedelta(days=1))


def test_the_webhook_hears_of_promotions_and_refusals_and_cannot_fail_a_run(shop, monkeypatch):
    with webhook() as hook:
        monkeypatch.setenv("HOOK", f"{hook.address}/secret-token")
        hook.status = 500
        first = shop.configure(notify={"webhook": "HOOK"}).attempt("run", at=150)
        shop.configure(notify={"webhook": "HOOK"}, target="<!channel>").attempt("run", at=151)
    assert first.status == 0 and "secret-token" not in first.err
    assert [post["event"] for post in hook.posts] == ["promotion", "refusal"]
    assert "&lt;!channel&gt;" in hook.posts[1]["text"]
