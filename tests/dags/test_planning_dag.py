"""The forecast DAG of a pipeline that uses every key of planning, run by `airflow dags test`."""

import json
import sqlite3

import pandas as pd

import forecasting
from tests.dags.one_process import run_with_airflow
from tests.planned_chain import DAYS, SMALL_SHARD, assert_same, by_the_api, open_chain, published
from tests.shop import Shop, day, sales
from tests.test_several_targets import BOTH, ROLES, with_revenue

# `dags test` runs every task in its own process, in which shards can be made small.
AIRFLOW = """
from functools import partial

from forecasting.ingest.shards.split import split
from forecasting.steps import ingest

conf, small_shard, warehouse, days = arguments
airflow("connections", "add", "warehouse", "--conn-uri", warehouse)
airflow("dags", "test", "whole_forecast", "--conf", conf)
ingest.split = partial(split, shard_cells=int(small_shard))
airflow("dags", "test", "sharded_forecast", "--conf", conf)
ingest.split = partial(split, shard_cells=3 * int(days))  # Some stores have their two targets in different shards.
airflow("dags", "test", "two_forecast", "--conf", conf)
"""


def test_the_dag_publishes_the_tables_of_the_api_however_many_shards(shop, postgres):
    (folder := shop.folder / "pipelines").mkdir()
    whole, sharded = open_chain(folder, "whole"), open_chain(folder, "sharded")
    whole.do("retrain", at=DAYS)  # The other DAG run has to train first.
    (folder / "base.yaml").write_text("publish: {connection: warehouse, table: planned}")
    for chain in (whole, sharded):
        chain.file.write_text(f"extends: base.yaml\n{chain.file.read_text()}")
    two, keys = with_revenue(sales(DAYS)), {"target": BOTH, "hierarchy": [[]]}
    Shop(folder, "two").deliver(two).configure(**keys)
    conf = json.dumps({"as_of": day(DAYS)})
    run_with_airflow(AIRFLOW, conf, SMALL_SHARD, postgres, DAYS + 10, home=shop.folder / "airflow", pipelines=folder)

    database = sqlite3.connect(shop.folder / "airflow/airflow.db")
    succeeded = database.execute("SELECT dag_id, task_id FROM task_instance WHERE state = 'success'").fetchall()
    database.close()
    assert succeeded.count(("sharded_forecast", "reconcile")) == 1
    assert (
        succeeded.count(("sharded_forecast", "draft_shard"))
        == succeeded.count(("sharded_forecast", "predict_shard"))
        > 1
    )
    assert not {("whole_forecast", task) for task in ("draft_shard", "reconcile", "predict_shard")} & set(succeeded)

    expected = by_the_api()
    assert_same(published(whole), expected)
    assert_same(published(sharded), expected)
    rows = pd.read_sql("SELECT pipeline, mean FROM planned", postgres.replace("postgresql", "postgresql+psycopg2"))
    for chain in (whole, sharded):
        assert sorted(rows.loc[rows["pipeline"] == chain.name, "mean"]) == sorted(chain.forecast["mean"])

    model = forecasting.fit(two, **ROLES, **keys, models=["theta"], ensemble=False)
    for table in (None, "totals"):
        frames = forecasting.read_forecast("two", table=table), model.predict(two, table=table)
        pd.testing.assert_frame_equal(*(frame[["store", "target", "mean", "p90"]] for frame in frames))
