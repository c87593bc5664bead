"""Published pipelines, and their pages without Airflow's server around them."""

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

from forecasting import read_forecast
from forecasting.web import app
from tests.report.pages import MARKUP, Page
from tests.shop import Shop, day, sales

STORES = ("0150", "150", MARKUP, "a" * 200)
REGIONS = dict(zip(STORES, ("a/b?c=d#e", MARKUP, MARKUP, "far"), strict=True))
SCENARIOS = {MARKUP: {"promo": {"value": 1}, "where": {"store": ["150", MARKUP]}}}
KEYS = {"overrides": "overrides.csv", "totals": [7, "month"], "timezone": "Asia/Tokyo", "future": "promo"}
KEYS |= {"scenarios": SCENARIOS, "explain": True, "static": "region", "hierarchy": [[], ["region"]]}

STATIONS = (*(f"Zürich {number}" for number in range(26)), "Zürich", "Genève", "Łódź", "Gießen")
LATE_STATIONS = STATIONS[:13]


class Anyone:
    def may_read(self, name):
        return True


class Site:
    """`before` and `now` are the last two forecasts."""

    def __init__(self, shop, before):
        self.name, self.store, self.before, self.now = shop.name, shop.store, before, shop.forecast
        self.tables = {name: read_forecast(shop.name, table=name) for name in shop.manifest["tables"]}
        self._client = TestClient(app.app)

    def get(self, path, **query):
        return self._client.get(f"/pipelines/{self.name}{path}", params=query)

    def source(self, path, code=200, **query):
        answer = self.get(path, **query)
        assert answer.status_code == code, answer.text[-500:]
        return answer.text

    def text(self, path, code=200, **query):
        return Page(self.source(path, code, **query)).text


def feed():
    rows = sales(stores=STORES)
    rows["region"] = rows["store"].map(REGIONS)
    rows["promo"] = (rows["date"].dt.day_of_year % 13 == 0).astype(int)
    return rows.assign(units=rows["units"] + 60 * rows["promo"])


def plan(shop, *rows):
    columns = ["store", "start", "end", "value", "factor", "reason", "author"]
    pd.DataFrame(rows, columns=columns).to_csv(shop.folder / "overrides.csv", index=False)


def planned_shop(folder):
    """Daily sales with every planning key."""
    shop = Shop(folder).deliver(feed()).configure(**KEYS)
    plan(shop, ("0150", day(175), day(176), None, 2, "hope", "Bo"))
    shop.do("run", at=175)
    before = shop.forecast
    plan(
        shop,
        ("150", day(178), day(179), 500, None, MARKUP, MARKUP),
        ("150", day(180), None, None, 0.5, "", ""),
        (MARKUP, day(183), "9999-12-31", None, 1.1, "b" * 200, "Bo"),
    )
    shop.do("forecast", at=177)
    return Site(shop, before)


def barometers(folder):
    """Hourly air pressure, which moves little for its size, up to the night in which Zurich's clocks go back."""
    hours = pd.date_range("2024-10-17", "2024-10-26 19:00", freq="h", tz="UTC")
    rows = pd.MultiIndex.from_product([STATIONS, hours], names=["station", "date"]).to_frame(index=False)
    noise = np.random.default_rng(0).normal(0, 0.1, len(rows))
    rows["pressure"] = (1013.3 + 0.1 * np.sin(2 * np.pi * rows["date"].dt.hour / 24) + noise).round(2)
    rows = rows[~rows["station"].isin(LATE_STATIONS) | (rows["date"] < hours[-6])]
    keys = {"id": "station", "target": "pressure", "timezone": "Europe/Zurich", "totals": [3], "hierarchy": [[]]}
    shop = Shop(folder, "pressure").deliver(rows).configure(**keys, quantiles=[0.05, 0.1, 0.37, 0.5, 0.9, 0.975])
    shop.do("run", "--as-of", "2024-10-26T10:00Z")
    before = shop.forecast
    shop.do("forecast", "--as-of", "2024-10-26T20:00Z", "--accept")
    return Site(shop, before)
