"""A small, seeded chain of stores, for tests of hierarchies."""

import numpy as np
import pandas as pd

from tests.shop import START

HIERARCHY = [[], ["region"], ["store"], ["region", "item"]]
KEYS = {"id": ["store", "item"], "static": ["region"], "time": "date", "target": "units", "horizon": 7}
REGIONS = {"007": "north", "7": "north", "c": "south", "d": "south", "e": "west"}


def chain(days=150, items=("bread", "milk", "salt"), seed=0):
    """Daily sales that share a weekly pattern and a shock each day. The west has a single store."""
    random, day = np.random.default_rng(seed), np.arange(days)
    shared, frames = 1 + 0.3 * np.sin(2 * np.pi * day / 7) + random.normal(0, 0.05, days), []
    for store, region in REGIONS.items():
        for item in items:
            units = (random.uniform(20, 100) * shared * random.lognormal(0, 0.15, days)).round(2)
            dates = START + pd.to_timedelta(day, "D")
            frames.append(pd.DataFrame({"store": store, "item": item, "region": region, "date": dates, "units": units}))
    return pd.concat(frames, ignore_index=True)


def level_rows(totals, level, span="step"):
    return totals[(totals["level"] == level) & (totals["span"] == span)]


def assert_adds_up(forecast, totals, hierarchy=HIERARCHY):
    """Each node's mean at each step is the sum of its series', and its quantiles do not cross."""
    forecast = forecast.assign(region=forecast["store"].map(REGIONS))
    for grouping in hierarchy:
        nodes = level_rows(totals, "/".join(grouping) or "total").set_index([*grouping, "date"])
        sums = forecast.groupby([*grouping, "date"])["mean"].sum()
        assert sums.index.isin(nodes.index).all()
        np.testing.assert_allclose(nodes["mean"], sums.reindex(nodes.index, fill_value=0), rtol=1e-12, atol=1e-9)
        assert (np.diff(nodes.filter(regex=r"^p\d"), axis=1) >= 0).all()
