"""A hierarchy, totals, a scenario, an override and explanations in one pipeline, by every way to get them."""

from functools import partial

import mlflow.pyfunc
import numpy as np
import pytest

from forecasting.ingest.shards.split import split
from forecasting.services.mlflow.registry import Registry
from forecasting.steps import ingest
from tests.planned_chain import (
    DAYS,
    SMALL_SHARD,
    STORES,
    assert_same,
    by_the_api,
    history,
    open_chain,
    published,
)

ROW = ["store", "item", "date"]


@pytest.fixture(scope="module")
def expected():
    return by_the_api()


def test_the_tables_agree_with_each_other(expected):
    forecast, totals, scenarios, explanations = expected.values()
    forecast = forecast.assign(region=forecast["store"].map(STORES))
    assert list(forecast.loc[forecast["status"] == "overridden", "mean"]) == [300, 300]

    assert set(totals["level"]) == {"total", "region", "item", "series"}
    assert set(totals["span"]) == {"step", "7", "week"}
    for row in totals[totals["date"] >= forecast["date"].min()].itertuples():
        grouping = {"total": [], "series": ["store", "item"]}.get(row.level, [row.level])
        own = (forecast[grouping] == [getattr(row, column) for column in grouping]).all(axis=1)
        assert row.mean == pytest.approx(forecast.loc[own & forecast["date"].between(row.date, row.end), "mean"].sum())

    assert explanations[ROW].equals(forecast[ROW])
    effects = explanations.drop(columns=[*ROW, "mean"], errors="ignore")
    assert {"base", "calendar", "price", "hierarchy", "override"} <= set(effects)
    np.testing.assert_allclose(effects.sum(axis=1), forecast["mean"])

    both = scenarios.merge(forecast, on=ROW, suffixes=("", "_base"))
    np.testing.assert_allclose(both["mean"] - both["change"], both["mean_base"])
    assert ((both["change"] > 0) == (both["region"] == "north")).all() and both["change"].any()


@pytest.mark.parametrize("shard_cells", [1_000_000, SMALL_SHARD])
def test_the_command_and_the_registered_model_give_the_same_however_many_shards(
    shard_cells, expected, shop, home, monkeypatch
):
    monkeypatch.setattr(ingest, "split", partial(split, shard_cells=shard_cells))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # Shards are then predicted side by side.
    chain = open_chain(shop.folder, "chain")
    chain.do("run", at=DAYS)
    names = [entry for entry in chain.store.entries("pipelines/chain/datasets/") if "/names-" in entry.key]
    assert (len(names) > 1) == (shard_cells == SMALL_SHARD)
    assert_same(published(chain), expected)
    assert chain.attempt("replay").status == 0

    registered = mlflow.pyfunc.load_model(Registry("chain").client.get_model_version_download_uri("chain", "1"))
    assert_same({table: registered.predict(history(), {"table": table or ""}) for table in expected}, expected)
