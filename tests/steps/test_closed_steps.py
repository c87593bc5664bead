import numpy as np
import pandas as pd

import forecasting
from forecasting.state.keys import Keys
from tests.shop import sales

ROLES = {"time": "date", "target": "units", "models": ["theta"], "ensemble": False}


def without_sundays(rows, stores):
    return rows[(rows.date.dt.day_of_week < 6) | ~rows.store.isin(stores)]


def test_a_shop_that_closes_on_sundays_gets_no_row_for_them(shop):
    manifest = shop.deliver(without_sundays(sales(), ["north"])).configure().do("run", at=200)["manifest"]
    days = shop.forecast.groupby("store")["date"].agg(lambda dates: dates.dt.day_of_week.eq(6).sum())
    assert days.to_dict() == {"0150": 1, "150": 1, "NA": 1, "north": 0}
    assert manifest["rows"] == len(shop.forecast) == 27


def test_a_forecast_for_a_closed_day_alone_is_empty(shop):
    shop.deliver(without_sundays(sales(202, ["north"]), ["north"])).configure(horizon=1, csv=True).do("run", at=202)
    assert (shop.manifest["rows"], len(shop.forecast)) == (0, 0)
    assert shop.store.read(Keys(shop.name).published.latest_csv).startswith(b'"store","date"')


def test_summed_sales_are_exactly_zero_on_closed_days():
    rows = without_sundays(sales(), ["north"])
    forecast = forecasting.fit(rows, id="store", horizon=7, aggregate="sum", **ROLES).predict(rows)
    closed = (forecast.store == "north") & (forecast.date.dt.day_of_week == 6)
    assert forecast.loc[closed, ["mean", "p10", "p90"]].to_numpy().tolist() == [[0, 0, 0]]
    assert (forecast.loc[~closed, "mean"] > 50).all()


def test_a_price_that_is_not_recorded_at_night_keeps_its_level_by_day():
    hours = pd.date_range("2024-01-01", periods=24 * 21, freq="h")
    hours = hours[(hours.hour >= 9) & (hours.hour < 17)]
    rows = pd.DataFrame({"date": hours, "units": np.random.default_rng(0).normal(1500, 1, len(hours))})
    forecast = forecasting.fit(rows, horizon=24, **ROLES).predict(rows)
    assert forecast.date.dt.hour.tolist() == list(range(9, 17))
    np.testing.assert_allclose(forecast["mean"], 1500, atol=3)
