"""A small chain of shops whose pipeline uses every key of planning at once, and the tables that it must publish."""

import io

import numpy as np
import pandas as pd

import forecasting
from tests.shop import START, Shop, day

DAYS, HORIZON = 150, 14
STORES = {"0150": "north", "150": "north", "NA": "south"}
TABLES = ("totals", "scenarios", "explanations")
KEYS = {
    "id": ["store", "item"],
    "time": "date",
    "target": "units",
    "horizon": HORIZON,
    "static": ["region"],
    "future": ["price"],
    "models": ["linear"],
    "ensemble": False,
    "hierarchy": [[], ["region"], ["item"]],
    "totals": [7, "week"],
    "scenarios": {"cut": {"price": {"factor": 0.9}, "where": {"region": "north"}}},
    "explain": True,
}
OVERRIDES = pd.DataFrame(
    [["NA", "tea", day(DAYS + 2), day(DAYS + 3), 300, "a fair", "ana"]],
    columns=["store", "item", "start", "end", "value", "reason", "author"],
)
SMALL_SHARD = 400
"""In cells: it holds two or three of the six series."""


def history():
    """Sales that fall with the price, with the prices of the horizon."""
    random, days = np.random.default_rng(0), np.arange(DAYS + HORIZON)
    frames = []
    for number, (store, item) in enumerate((store, item) for store in STORES for item in ("bread", "tea")):
        price = random.choice([1.6, 2.0, 2.4], len(days))
        units = 150 + 10 * number - 30 * price + 15 * np.sin(2 * np.pi * days / 7) + random.normal(0, 3, len(days))
        labels = {"store": store, "item": item, "region": STORES[store], "date": START + pd.to_timedelta(days, "D")}
        frames.append(pd.DataFrame(labels | {"price": price, "units": np.where(days < DAYS, units.round(1), np.nan)}))
    return pd.concat(frames, ignore_index=True)


def open_chain(folder, name, **keys):
    OVERRIDES.to_csv(folder / "overrides.csv", index=False)
    return Shop(folder, name).deliver(history()).configure(**KEYS | {"overrides": "overrides.csv"} | keys)


def by_the_api():
    """The forecast under None, and each table under its name."""
    model = forecasting.fit(history(), **KEYS, overrides=OVERRIDES)
    return {table: model.predict(history(), table=table) for table in (None, *TABLES)}


def published(shop):
    """The same, as `read_forecast` gives them."""
    return {table: forecasting.read_forecast(shop.name, table=table) for table in (None, *TABLES)}


def assert_same(found, expected):
    """To the bit. Only a published forecast has a `revision`."""
    assert found.keys() == expected.keys()
    for table, rows in found.items():
        one, other = (each.drop(columns="revision", errors="ignore") for each in (rows, expected[table]))
        pd.testing.assert_frame_equal(one, other, check_exact=True, obj=table or "forecast")


def latest_copy(shop, table):
    return pd.read_parquet(io.BytesIO(shop.read(f"tables/{table}/latest/{table}.parquet")))
