import io
from functools import partial

import mlflow.pyfunc
import pandas as pd

from forecasting.ingest.shards.split import split
from forecasting.steps import ingest
from tests.chain import HIERARCHY, KEYS, assert_adds_up, chain
from tests.cli import run_cli
from tests.shop import Shop, day


def totals_of(shop):
    return pd.read_parquet(io.BytesIO(shop.read("tables/totals/latest/totals.parquet")))


def test_a_hierarchy_is_published_alike_in_any_number_of_shards_and_by_the_registered_model(shop, monkeypatch):
    rows = chain()
    rows = rows[(rows["store"] != "7") | (rows["date"] < day(120))]  # A whole shard has retired.
    keys = KEYS | {"hierarchy": HIERARCHY, "totals": ["week"], "retire_after": 20, "backtest": {"windows": 2}}
    printed = shop.deliver(rows).configure(**keys).attempt("run", at=150).out
    assert "region/item" in printed
    assert_adds_up(shop.forecast, totals_of(shop))
    shown = pd.read_csv(io.StringIO(run_cli("show", shop.file, "--table", "totals").out))
    assert len(shown) == len(totals_of(shop))

    monkeypatch.setattr(ingest, "split", partial(split, shard_cells=500))
    sharded = Shop(shop.folder, "sharded").deliver(rows).configure(**keys)
    sharded.do("run", at=150)
    assert sharded.forecast.equals(shop.forecast) and totals_of(sharded).equals(totals_of(shop))

    registered = mlflow.pyfunc.load_model(shop.mlflow.get_model_version_download_uri("sales", "1"))
    served = registered.predict(rows, params={"table": "totals"})
    assert served["mean"].equals(totals_of(shop)["mean"])
