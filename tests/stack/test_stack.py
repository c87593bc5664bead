"""The production stack as native processes: Celery, two workers with a folder each, and S3. Run in this order."""

import json
from functools import partial
from types import SimpleNamespace

import boto3
import numpy as np
import pandas as pd
import pytest
import requests

from forecasting.ingest.shards.split import SHARD_CELLS
from forecasting.local.client import AirflowClient
from tests.dags.runs import eventually, finished, forecast_on_s3, history_on_s3, states, task_of
from tests.shop import Shop, day, sales
from tests.stack.native import running_stack

BUCKET = "forecasting"
DAYS = 4000
SERIES = SHARD_CELLS // DAYS + 100


def two_shards():
    """One old store makes the grid long, so that few rows fill more than a shard."""
    recent = pd.date_range(end="2024-01-01", periods=60)
    young = pd.MultiIndex.from_product([[f"s{n}" for n in range(SERIES - 1)], recent], names=["store", "date"])
    old = pd.DataFrame({"store": "old", "date": pd.date_range(end=recent[-1], periods=DAYS)})
    rows = pd.concat([old, young.to_frame(index=False)])
    return rows.assign(units=np.random.default_rng(0).poisson(20, len(rows)))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    (folder / "pipelines").mkdir()
    Shop(folder / "pipelines").deliver(sales()).configure(models=["linear"])
    Shop(folder / "pipelines", "chain").deliver(two_shards()).configure(models=["seasonal_naive"])
    with running_stack(folder, LOST_TASK_SECONDS=20, RETRY_SECONDS=1) as stack:
        settings = stack.environment("api-server")
        airflow = AirflowClient(f"http://127.0.0.1:{stack.ports['8080']}", "admin", settings["AIRFLOW_PASSWORD"])
        stack.processes.wait_for("the DAGs", lambda: airflow.knows("sales_retrain", "sales_forecast"))
        store = stack.environment("mlflow")
        s3 = boto3.Session(store["AWS_ACCESS_KEY_ID"], store["AWS_SECRET_ACCESS_KEY"]).client(
            "s3", endpoint_url=store["AWS_ENDPOINT_URL"]
        )
        yield SimpleNamespace(stack=stack, airflow=airflow, s3=s3, settings=settings)


def task_logs(site, worker, dag_id, task_id="*"):
    return list((site.stack.folder / worker / "logs").glob(f"dag_id={dag_id}/*/task_id={task_id}/**/*.log"))


def ran_on(site, worker, dag_id):
    """The tasks that left a log in the worker's own folder."""
    return {
        part.removeprefix("task_id=")
        for path in task_logs(site, worker, dag_id)
        for part in path.parts
        if part.startswith("task_id=")
    }


def test_training_runs_on_the_gpu_worker_and_the_model_lands_on_s3(site):
    finished(site.airflow, site.airflow.trigger("sales_retrain", as_of=day(190)))
    assert ran_on(site, "gpu-worker", "sales_retrain") == {"backtest_candidate", "train"}
    assert ran_on(site, "cpu-worker", "sales_retrain") == {"ingest", "validate", "promote"}
    assert any(entry["Key"].endswith("/MLmodel") for entry in site.s3.list_objects_v2(Bucket="mlflow")["Contents"])


def test_shards_pass_between_workers_that_share_no_folder(site):
    run = finished(site.airflow, site.airflow.trigger("chain_forecast"))
    mapped = [name for name in states(site.airflow, run) if ":" in name]
    assert sorted(mapped) == ["clean_shard:0", "clean_shard:1", "predict_shard:0", "predict_shard:1", "read_files:0"]
    assert ran_on(site, "gpu-worker", "chain_forecast") == {"choose_model", "predict_shard"}
    forecast = forecast_on_s3(site.s3, BUCKET, "chain")
    assert (forecast["store"].nunique(), len(forecast)) == (SERIES, 7 * SERIES)


def test_a_worker_killed_while_it_publishes_leaves_exactly_one_forecast(site):
    run = site.airflow.trigger("sales_forecast", as_of=day(200))
    (log,) = eventually(partial(task_logs, site, "cpu-worker", "sales_forecast", "publish"), pause=0.05)
    eventually(lambda: "::endgroup::" in log.read_text(), pause=0.01)  # Airflow's preamble ends; the step begins.
    site.stack.processes.stop("cpu-worker", seconds=0)
    assert task_of(site.airflow, run, "publish")["state"] == "running"
    site.stack.start("cpu-worker")

    assert task_of(site.airflow, finished(site.airflow, run), "publish")["try_number"] == 2
    manifest = json.load(site.s3.get_object(Bucket=BUCKET, Key="forecasts/sales/latest.json")["Body"])
    assert history_on_s3(site.s3, BUCKET, "sales") == [f"forecasts/sales/{manifest['files'][0]['key']}"]
    assert manifest["revision"] == 1
    assert len(forecast_on_s3(site.s3, BUCKET, "sales")) == 4 * 7


def test_every_health_check_passes(site):
    for name, service in site.stack.services.items():
        if "healthcheck" in service:
            site.stack.processes.wait_for(name, partial(site.stack.healthy, name), seconds=90)


def test_every_published_port_asks_for_a_login(site):
    pages = {"8080": "api/v2/dags", "5000": "", "8333": f"{BUCKET}/forecasts/sales/latest.json"}
    published = {str(port["target"]) for service in site.stack.services.values() for port in service.get("ports", ())}
    assert published == set(pages)
    for port, page in pages.items():
        assert requests.get(f"http://127.0.0.1:{site.stack.ports[port]}/{page}").status_code in (401, 403)


def test_no_secret_reaches_a_log(site):
    lines = (site.stack.folder / ".env").read_text().splitlines()
    secrets = {name: value for name, _, value in (line.partition("=") for line in lines) if len(value) >= 32}
    del secrets["PIPELINES_FOLDER"], secrets["SEAWEED_ACCESS_KEY"]
    secrets["the native PostgreSQL's password"] = site.stack.postgres.password
    logs = {path: path.read_text(errors="replace") for path in site.stack.folder.glob("**/logs/**/*.log")}
    assert len(logs) > 20
    assert [(name, path) for name, value in secrets.items() for path, text in logs.items() if value in text] == []
