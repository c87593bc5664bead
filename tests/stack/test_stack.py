"""The production stack as native processes: Celery, two workers with a folder each, and S3. Run in this order."""

import io
import json
import re
import socket
from functools import partial
from types import SimpleNamespace

import boto3
import numpy as np
import pandas as pd
import pytest
import requests

from forecasting.ingest.shards.split import SHARD_CELLS
from tests.dags.runs import eventually, finished, forecast_on_s3, history_on_s3, states, task_of
from tests.shop import Shop, day, sales
from tests.stack.native import running_stack
from tests.stack.proxy import browsing, domains, start_proxy

BUCKET = "forecasting"
LISTINGS = (
    "api/v2/dags/~/dagRuns",
    "api/v2/dags/~/dagRuns/~/taskInstances?task_id=publish",
    "forecasting/",
    "forecasting/metrics",
)
PASSWORD = "the-password-of-a-colleague"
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
    with running_stack(folder, LOST_TASK_SECONDS=20, RETRY_SECONDS=1, **domains()) as stack:
        airflow = stack.admin()
        stack.processes.wait_for("the DAGs", lambda: airflow.knows("sales_retrain", "sales_forecast"))
        store = stack.environment("mlflow")
        s3 = boto3.Session(store["AWS_ACCESS_KEY_ID"], store["AWS_SECRET_ACCESS_KEY"]).client(
            "s3", endpoint_url=store["AWS_ENDPOINT_URL"]
        )
        yield SimpleNamespace(stack=stack, airflow=airflow, s3=s3)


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


def test_a_forecast_overtakes_the_backtests_that_were_queued_before_it(site):
    def is_queued(run, task):
        return states(site.airflow, run).get(task) == "queued"

    site.stack.processes.stop("gpu-worker")
    retrain = site.airflow.trigger("sales_retrain", as_of=day(200))
    eventually(partial(is_queued, retrain, "backtest_candidate:1"))
    forecast = site.airflow.trigger("sales_forecast", as_of=day(200))
    eventually(partial(is_queued, forecast, "choose_model"))
    site.stack.start("gpu-worker")

    chosen = task_of(site.airflow, finished(site.airflow, forecast), "choose_model")
    tasks = site.airflow.tasks(finished(site.airflow, retrain))
    assert chosen["start_date"] < min(task["start_date"] for task in tasks if task["task_id"] == "backtest_candidate")


def test_every_health_check_passes(site):
    for name, service in site.stack.services.items():
        if "healthcheck" in service:
            site.stack.processes.wait_for(name, partial(site.stack.healthy, name), seconds=90)


def test_the_services_listen_on_four_ports_that_other_containers_reach(site):
    stack = site.stack
    lasting = stack.process_ids.keys() - {"initialize"}
    connected = [name for name in lasting if stack.services[name].get("network_mode") != "none"]
    assert len(connected) == 9
    found = {(name, port) for name in connected for _, port in stack.listening(name)}
    expected = {"redis": "6379", "seaweedfs": "8333", "mlflow": "5000", "api-server": "8080"}
    assert found == {(name, int(stack.ports[port])) for name, port in expected.items()}


def test_each_of_those_ports_asks_for_a_login(site):
    for port, method, path in [
        ("8080", "GET", "api/v2/dags"),
        ("8080", "GET", "auth/fab/v1/users"),
        ("8080", "GET", "execution/variables/any"),
        ("8080", "GET", "forecasting/"),
        ("8080", "GET", "forecasting/metrics"),
        ("5000", "GET", ""),
        ("5000", "POST", "api/2.0/mlflow/experiments/create"),
        ("8333", "GET", f"{BUCKET}/forecasts/sales/latest.json"),
        ("8333", "PUT", f"{BUCKET}/new"),
    ]:
        assert requests.request(method, f"{site.stack.url(port)}/{path}").status_code in (401, 403), path
    with socket.create_connection(("127.0.0.1", site.stack.ports["6379"])) as redis:
        redis.sendall(b"PING\r\n")
        assert redis.recv(100).startswith(b"-NOAUTH")


def session_of(site, user, password=PASSWORD):
    """A function that sends a request as this user, to a path of Airflow's."""
    login = requests.post(f"{site.airflow.url}/auth/token", json={"username": user, "password": password})
    headers = {"Authorization": f"Bearer {login.json()['access_token']}"}
    return lambda method, path, **body: requests.request(
        method, f"{site.airflow.url}/{path}", headers=headers, json=body or None
    )


@pytest.fixture(scope="module")
def team(site):
    """Requests by users who are named after their one role."""
    roles = site.stack.execute("api-server", "python", "/opt/forecasting/infra/access.py", "sales")
    assert "sales_viewer, sales_operator are ready" in roles.stdout, roles.stderr
    admin = session_of(site, "admin", site.stack.environment("initialize")["AIRFLOW_PASSWORD"])
    users = {}
    for role in ("sales_viewer", "sales_operator", "Viewer"):
        names = dict.fromkeys(("username", "first_name", "last_name"), role) | {"email": f"{role}@example.test"}
        admin("POST", "auth/fab/v1/users", **names, password=PASSWORD, roles=[{"name": role}]).raise_for_status()
        users[role] = session_of(site, role)
    return users


@pytest.mark.parametrize("role", ["sales_viewer", "sales_operator"])
def test_a_pipelines_role_sees_its_dags_pages_and_downloads_and_no_others(team, role):
    dags = {dag["dag_id"] for dag in team[role]("GET", "api/v2/dags").json()["dags"]}
    assert dags == {f"sales_{kind}" for kind in ("forecast", "retrain", "rollback", "prune")}
    for listing in LISTINGS:
        assert "chain" in team["Viewer"]("GET", listing).text, listing
        shown = team[role]("GET", listing).text
        assert ("sales" in shown, "chain" in shown) == (True, False), listing
    pages = ("", "/report", "/data-docs", "/forecast.csv", "/forecast.parquet")
    for path in ("api/v2/dags/{}_forecast/dagRuns", *(f"forecasting/pipelines/{{}}{page}" for page in pages)):
        assert [team[role]("GET", path.format(name)).status_code for name in ("sales", "chain")] == [200, 403], path
    download = team[role]("GET", "forecasting/pipelines/sales/forecast.parquet")
    assert len(pd.read_parquet(io.BytesIO(download.content))) == 4 * 7
    for path in ("api/v2/connections", "api/v2/variables", "api/v2/importErrors", "auth/fab/v1/users"):
        assert team[role]("GET", path).status_code == 403, path


def test_only_a_pipelines_operator_may_run_it_or_answer_an_approval(site, team):
    def statuses(role, name):
        dag = f"api/v2/dags/{name}_prune"
        run = team[role]("POST", f"{dag}/dagRuns", logical_date=None)
        approval = f"api/v2/dags/{name}_retrain/dagRuns/absent/taskInstances/approve/-1/hitlDetails"
        return run.status_code, team[role]("PATCH", approval, chosen_options=["Approve"]).status_code

    assert statuses("sales_viewer", "sales") == statuses("sales_operator", "chain") == (403, 403)
    assert statuses("sales_operator", "sales") == (200, 404)  # Allowed, and no approval waits.


def test_airflows_own_viewer_has_the_forecasts_menu(team):
    assert "Forecasts" in team["Viewer"]("GET", "api/v2/plugins").text


def test_a_colleague_goes_through_the_proxy_from_a_link_to_the_download_and_to_mlflow(site, team):
    settings = site.stack.environment("api-server")
    airflow, mlflow = settings["AIRFLOW__API__BASE_URL"], settings["FORECASTING_MLFLOW_URL"]
    start_proxy(site.stack)
    login = {"username": "admin", "password": settings["MLFLOW_TRACKING_PASSWORD"], "origin": mlflow}
    with browsing(http_credentials=login) as (tab, faults):
        assert tab.goto(f"{airflow}/forecasting/pipelines/sales").status == 401
        tab.get_by_role("link", name="Log in").click()
        tab.locator("[name=username]").fill("sales_viewer")
        tab.locator("[name=password]").fill(PASSWORD)
        tab.keyboard.press("Enter")
        tab.wait_for_url(re.compile(r"^[^?]*pipelines/sales$"))
        assert tab.locator("h1").inner_text().startswith("sales")
        assert {cookie["name"]: cookie["secure"] for cookie in tab.context.cookies()} == {
            "_token": True,
            "session": True,
        }

        tab.goto(f"{airflow}/dags")
        tab.get_by_role("link", name="Forecasts", exact=True).click()
        pages = tab.frame_locator("iframe[title=Forecasts]")
        pages.get_by_role("link", name="sales", exact=True).click()
        with tab.expect_download() as download:
            pages.get_by_role("link", name="Download CSV").click()
        assert len(pd.read_csv(download.value.path())) == 4 * 7
        assert pages.get_by_role("link", name="MLflow").first.get_attribute("href").startswith(f"{mlflow}/")
        assert [fault for fault in faults if fault.startswith("no TLS")] == []

        faults.clear()
        tab.goto(f"{mlflow}/#/experiments/1/runs")
        tab.get_by_text(re.compile(r"^[1-9]\d* matching runs")).wait_for()  # The UI searches by POST.
        assert [fault for fault in faults if mlflow in fault] == []

        # A new password ends the sessions of the old one.
        admin = session_of(site, "admin", site.stack.environment("initialize")["AIRFLOW_PASSWORD"])
        admin(
            "PATCH", "auth/fab/v1/users/sales_viewer?update_mask=password", password=PASSWORD[::-1]
        ).raise_for_status()
        assert tab.goto(f"{airflow}/forecasting/pipelines/sales").status in (401, 403)
        tab.get_by_role("link", name="Log in").click()
        tab.locator("[name=password]").wait_for()


def test_a_restart_keeps_the_users_and_gives_the_admin_the_password_in_the_settings(site, team):
    site.stack.services["initialize"]["environment"]["AIRFLOW_PASSWORD"] = "a-new-password-for-the-admin"
    site.stack.start("initialize")
    site.stack.processes.finish("initialize")
    assert site.stack.admin().knows("chain_forecast")
    assert session_of(site, "sales_operator")("GET", "api/v2/dags/sales_forecast").ok


def test_no_secret_reaches_a_log(site):
    lines = (site.stack.folder / ".env").read_text().splitlines()
    secrets = {name: value for name, _, value in (line.partition("=") for line in lines) if len(value) >= 32}
    del secrets["PIPELINES_FOLDER"], secrets["SEAWEED_ACCESS_KEY"]
    secrets["the native PostgreSQL's password"] = site.stack.postgres.password
    logs = {path: path.read_text(errors="replace") for path in site.stack.folder.glob("**/logs/**/*.log")}
    assert len(logs) > 20
    assert [(name, path) for name, value in secrets.items() for path, text in logs.items() if value in text] == []
