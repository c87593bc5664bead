"""The forecast DAG of a pipeline that uses every key of planning, run by `airflow dags test`."""

import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

from tests.planned_chain import DAYS, SMALL_SHARD, assert_same, by_the_api, open_chain, published
from tests.shop import day

# `dags test` runs every task in its own process, in which shards can be made small.
AIRFLOW = """
import sys
from functools import partial

from airflow.__main__ import main

from forecasting.ingest.shards.split import split
from forecasting.steps import ingest

def airflow(*arguments):
    sys.argv = ["airflow", *arguments]
    main()

_, conf, small_shard = sys.argv
airflow("db", "migrate")
airflow("dags", "test", "whole_forecast", "--conf", conf)
ingest.split = partial(split, shard_cells=int(small_shard))
airflow("dags", "test", "sharded_forecast", "--conf", conf)
"""


def test_the_dag_publishes_the_tables_of_the_api_however_many_shards(shop):
    (folder := shop.folder / "pipelines").mkdir()
    whole, sharded = open_chain(folder, "whole"), open_chain(folder, "sharded")
    whole.do("retrain", at=DAYS)  # The other DAG run has to train first.
    settings = {
        "AIRFLOW_HOME": str(shop.folder / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).parents[2] / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "FORECASTING_PIPELINES": str(folder),
    }
    command = [sys.executable, "-c", AIRFLOW, json.dumps({"as_of": day(DAYS)}), str(SMALL_SHARD)]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]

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
