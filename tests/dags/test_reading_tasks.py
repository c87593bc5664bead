"""The tasks that pull and read, run by Airflow in one process of its own, where a few files can count as many."""

import json

from tests.dags.one_process import run_with_airflow
from tests.feeds import sales

RUN = """
import json, os
from functools import partial
from airflow.dag_processing.dagbag import DagBag
from forecasting.ingest.parsed import feed_parser
from forecasting.steps import ingest

feed_parser.BATCH_BYTES = 400_000
dag, runs = DagBag(os.environ["AIRFLOW__CORE__DAGS_FOLDER"]).dags["sales_retrain"], []
split = ingest.split
for shard_cells in (100, 100, 10_000):
    ingest.split = partial(split, shard_cells=shard_cells)
    as_of = f"2026-01-31T0{len(runs)}:00Z"
    run = dag.test(run_conf={"as_of": as_of}, mark_success_pattern="backtest_candidate|train|promote")
    runs.append(sorted([task.task_id, task.state] for task in run.get_task_instances()))
json.dump(runs, open(arguments[0], "w"))
"""


def test_many_new_files_are_mapped_and_small_data_skips_the_tasks_for_them(tmp_path):
    (daily := tmp_path / "daily").mkdir()
    for date, rows in sales(30, 4).groupby("date"):
        rows.to_csv(daily / f"{date:%F}.csv", index=False)
    (tmp_path / "sales.yaml").write_text("{source: daily, id: shop, time: date, target: units, horizon: 3}")
    run_with_airflow(RUN, tmp_path / "runs.json", home=tmp_path / "airflow", pipelines=tmp_path)

    def successes(run):
        return [run.count([task, "success"]) for task in ("ingest", "read_files", "split", "clean_shard", "validate")]

    many_files, many_shards, small = map(successes, json.loads((tmp_path / "runs.json").read_text()))
    assert many_files == [1, 2, 1, 2, 1]
    assert many_shards == [1, 1, 1, 2, 1]
    assert small == [1, 0, 0, 0, 1]
