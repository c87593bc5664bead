import io
from functools import partial

import mlflow.pyfunc
import numpy as np
import pandas as pd

from forecasting.ingest.shards.split import split
from forecasting.steps import ingest
from tests.cli import run_cli
from tests.planning.promoted_sales import DATES, DAYS, KEYS, promoted_sales
from tests.shop import Shop

ROWS = promoted_sales(shops=4)
PLANS = KEYS | {
    "future": ["price", "promo"],
    "monotone": {"price": "down"},
    "scenarios": {"cut": {"price": {"factor": 0.9}}, "promotion": {"promo": {"value": 1}, "where": {"shop": "003"}}},
    "explain": True,
    "hierarchy": [[]],
    "backtest": {"windows": 1},
}
AS_OF = ("--as-of", f"{DATES[DAYS]:%Y-%m-%d}")


def table_of(shop, name):
    return pd.read_parquet(io.BytesIO(shop.read(f"tables/{name}/latest/{name}.parquet")))


def test_both_tables_are_alike_in_any_number_of_shards_and_from_the_registered_model(shop, monkeypatch):
    shop.deliver(ROWS).configure(**PLANS).do("run", *AS_OF)
    scenarios, explanations = table_of(shop, "scenarios"), table_of(shop, "explanations")
    np.testing.assert_allclose(explanations.select_dtypes(float).sum(axis=1), shop.forecast["mean"])
    assert (scenarios.query("scenario == 'cut'")["change"] > 0).all()
    assert set(scenarios.query("scenario == 'promotion' and change > 20")["shop"]) == {"003"}
    assert len(pd.read_csv(io.StringIO(run_cli("show", shop.file, "--table", "scenarios").out))) == len(scenarios)

    registered = mlflow.pyfunc.load_model(shop.mlflow.get_model_version_download_uri("sales", "1"))
    assert registered.predict(ROWS, params={"table": "scenarios"})["change"].equals(scenarios["change"])

    monkeypatch.setattr(ingest, "split", partial(split, shard_cells=500))
    sharded = Shop(shop.folder, "sharded").deliver(ROWS).configure(**PLANS)
    sharded.do("run", *AS_OF)
    pd.testing.assert_frame_equal(table_of(sharded, "scenarios"), scenarios)
    pd.testing.assert_frame_equal(table_of(sharded, "explanations"), explanations)

    sharded.configure(**PLANS | {"scenarios": {"dearer": {"price": {"add": 1}}}}).do("forecast", *AS_OF)
    assert (sharded.champion, set(table_of(sharded, "scenarios")["scenario"])) == (1, {"dearer"})
    mistaken = sharded.configure(**PLANS | {"scenarios": {"a": {"price": {"add": 1}, "where": {"shop": "3"}}}})
    assert "scenarios.a: no series has '3' in 'shop'" in mistaken.attempt("forecast", *AS_OF).err
