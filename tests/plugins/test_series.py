"""Finding one series among many, in a folder and on S3."""

from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import ForecastingError
from forecasting.ingest.shards.split import split
from forecasting.state import parts, series_index
from forecasting.state.published import require_latest
from forecasting.steps import ingest
from forecasting.web.views import Browser
from tests.shop import sales

IDS = [(region, f"item {n}") for region in ("a", "a / b", "Zürich") for n in range(12)] + [("a", "b / item 1")]


@pytest.fixture(params=["folder", "s3"])
def shop(shop, request, monkeypatch):
    """Several shards and row groups, whose edges fall inside series."""
    if request.param == "s3":
        monkeypatch.setenv("FORECASTING_STORE", f"s3://{request.getfixturevalue('s3')}/prefix")
    monkeypatch.setattr(ingest, "split", partial(split, shard_cells=1000))
    monkeypatch.setattr(parts, "_ROW_GROUP", 10)
    monkeypatch.setattr(series_index, "_GROUP_CELLS", 200)
    frame = sales(60, range(len(IDS)))
    frame[["region", "item"]] = np.array(IDS)[frame.pop("store")]
    return shop.deliver(frame).configure(id=["region", "item"], quantiles=[0.025, 0.5, 0.975])


def test_each_series_is_found_with_its_own_history_and_forecasts(shop):
    shop.do("run", at=55)
    shop.configure(id=["region", "item"]).do("run", at=60)
    store = shop.store
    browser, truth = Browser(store, require_latest(store, shop.name)), pd.read_csv(shop.folder / "sales.csv")
    assert len(browser.catalogue.histories) > 1
    published = dict(list(shop.forecast.groupby(["region", "item"])))
    for ids, rows in truth.groupby(["region", "item"]):
        view = browser.series(list(ids))
        assert view.history.tolist() == rows["units"].tolist()
        assert view.forecast.rows["p90"].tolist() == published[ids]["p90"].tolist()
    assert browser.series(["a", "item 12"]) is None

    (earlier,) = view.comparison(None).shown
    assert (earlier.as_of, earlier.outcome.steps) == (datetime(2024, 2, 25, tzinfo=UTC), 5)
    assert list(earlier.forecast.levels.values()) == ["p2_5", "p50", "p97_5"]

    def names(text, status=""):
        return [match.name for match in browser.catalogue.matches(browser.catalogue.search(text, status))]

    assert names("ZÜRICH 1") == ["Zürich / item 11", "Zürich / item 10", "Zürich / item 1"]
    assert names("a / item 1")[0] == "a / item 1"
    assert names(".*") == names("", "late") == names("a", "late") == []

    for kind in ("history-", "names-"):
        store.write(browser.catalogue.histories[0].key.replace("history-", kind), b"a damaged file")
        with pytest.raises(ForecastingError, match="list of series is missing or damaged"):
            Browser(store, require_latest(store, shop.name)).series(list(min(IDS)))
