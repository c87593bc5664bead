"""The DAGs under one real `forecasting up`, with S3 as the store. The tests run in this order."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import boto3
import numpy as np
import psutil
import pytest
import requests

from forecasting.local.client import AirflowClient
from forecasting.services.mlflow.aliases import read_aliases
from tests.dags.runs import events, eventually, finished, forecast_on_s3, history_on_s3, states, task_of
from tests.relay import webhook
from tests.report.pages import Page
from tests.seaweed import free_ports
from tests.shop import Shop, day, sales
from tests.web import serving

BUCKET = "through-airflow"


@pytest.fixture(scope="module")
def up(tmp_path_factory, s3_endpoint):
    root = tmp_path_factory.mktemp("up")
    (folder := root / "pipelines").mkdir()
    (folder / "broken.yaml").write_text("horizn: 3")
    shop = Shop(folder).deliver(sales()).configure(approval=True, notify={"webhook": "HOOK"})
    s3 = boto3.Session().client("s3", endpoint_url=s3_endpoint)
    s3.create_bucket(Bucket=BUCKET)
    ports = free_ports(2)
    with webhook() as hook:
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("FORECASTING_", "MLFLOW_"))
        } | {
            "FORECASTING_STORE": f"s3://{BUCKET}",
            "AWS_ENDPOINT_URL": s3_endpoint,
            "HOOK": hook.address,
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        }
        command = [sys.executable, "-m", "forecasting", "up", "--port", str(ports[0]), "--mlflow-port", str(ports[1])]
        with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                shown = {}
                while (line := process.stdout.readline()) and "Ctrl-C" not in line:
                    shown.update([line.strip().split(maxsplit=1)])
                assert shown, "`up` did not start"
                yield SimpleNamespace(
                    process=process,
                    shown=shown,
                    ports=ports,
                    home=root / ".forecasting",
                    airflow=AirflowClient(shown["Airflow"], shown["User"], shown["Password"]),
                    shop=shop,
                    s3=s3,
                    announced=hook.posts,
                )
            finally:
                process.terminate()


def manifest(up):
    return json.load(up.s3.get_object(Bucket=BUCKET, Key="forecasts/sales/latest.json")["Body"])


def announced(up, event, name="sales"):
    return [news["message"] for news in up.announced if (news["pipeline"], news["event"]) == (name, event)]


def question(airflow, run):
    eventually(lambda: task_of(airflow, run, "promote")["state"] == "awaiting_input")
    return airflow.get(f"{run}/taskInstances/promote/-1/hitlDetails")


def asked_again(airflow):
    """The retrain that decay started, with its question put once more."""
    (found,) = airflow.get("dags/sales_retrain/dagRuns?run_type=asset_triggered")["dag_runs"]
    clear = {"dry_run": False, "only_failed": False, "task_ids": ["promote"], "dag_run_id": found["dag_run_id"]}
    airflow.call("POST", "dags/sales_retrain/clearTaskInstances", clear)
    question(airflow, run := f"dags/sales_retrain/dagRuns/{found['dag_run_id']}")
    return run


def page(up, link):
    """The text of the Forecasts page that a link into Airflow's UI shows."""
    login = {"username": up.shown["User"], "password": up.shown["Password"]}
    token = requests.post(f"{up.airflow.url}/auth/token", json=login).json()["access_token"]
    address = f"{up.airflow.url}/forecasting/{link.split('/plugin/forecasts#')[1]}"
    return Page(requests.get(address, headers={"Authorization": f"Bearer {token}"}).text).text


def log_of(airflow, run, task_id):
    """The messages of a task's last try, without the marks of folds."""
    lines = airflow.get(f"{run}/taskInstances/{task_id}/logs/{task_of(airflow, run, task_id)['try_number']}")["content"]
    return [line["event"] for line in lines if not line["event"].startswith("::")]


def answer(airflow, run, option):
    question(airflow, run)
    airflow.call("PATCH", f"{run}/taskInstances/promote/-1/hitlDetails", {"chosen_options": [option]})


def test_the_servers_listen_on_loopback_alone_and_ask_for_a_login(up):
    family = psutil.Process(up.process.pid).children(recursive=True)
    pids = {member.pid for member in family}
    listening = {tuple(c.laddr) for c in psutil.net_connections() if c.pid in pids and c.status == "LISTEN"}
    assert listening == {("127.0.0.1", port) for port in up.ports}
    assert requests.get(f"{up.shown['Airflow']}/api/v2/dags").status_code == 401
    for page in ("", "api/2.0/mlflow/registered-models/search"):
        address = f"http://127.0.0.1:{up.ports[1]}/{page}"
        assert requests.get(address).status_code == 401
        assert requests.get(address, auth=("admin", up.shown["Password"])).status_code == 200


def test_the_password_lies_only_in_private_files(up):
    password = up.shown["Password"].encode()
    holders = [path for path in up.home.rglob("*") if path.is_file() and password in path.read_bytes()]
    assert holders
    assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}


def test_a_broken_file_is_an_import_error_and_spares_the_others(up):
    (error,) = eventually(lambda: up.airflow.get("importErrors")["import_errors"])
    assert "broken.yaml" in error["stack_trace"]
    assert "Did you mean 'horizon'?" in error["stack_trace"]
    dags = up.airflow.get("dags")["dags"]
    own = {"sales_retrain", "sales_forecast", "sales_rollback", "sales_prune"}
    assert {dag["dag_id"] for dag in dags} == {*own, "forecasting_health"}
    assert not any(dag["is_paused"] or dag["has_import_errors"] for dag in dags)


def test_both_dags_put_a_forecast_on_s3(up):
    retrain = finished(up.airflow, up.airflow.trigger("sales_retrain", as_of=day(180), models=["linear"]))
    assert states(up.airflow, retrain) == {
        "ingest": "success",
        "read_files": "skipped",
        "split": "skipped",
        "clean_shard": "skipped",
        "validate": "success",
        "backtest_candidate:seasonal_naive": "success",
        "backtest_candidate:linear": "success",
        "train": "success",
        "promote": "success",
    }
    finished(up.airflow, up.airflow.trigger("sales_forecast", logical_date=f"{day(190)}T00:00:00Z"))

    forecast = forecast_on_s3(up.s3, BUCKET, "sales")
    truth = sales().merge(forecast.astype({"date": "datetime64[us]"}), on=["store", "date"])
    assert len(truth) == len(forecast) == 4 * 7
    assert f"{forecast['date'].min():%Y-%m-%d}" == day(190)
    assert (truth["units"] - truth["p50"]).abs().mean() < 8
    assert [event["version"] for event in events(up.airflow, "sales_champion")] == [1]
    assert [event["as_of"] for event in events(up.airflow, "sales_forecast")] == [manifest(up)["as_of"]]
    assert events(up.airflow, "sales_decay") == []


def test_mlflow_shows_the_champion_of_the_embedded_registry(up):
    found = requests.get(
        f"http://127.0.0.1:{up.ports[1]}/api/2.0/mlflow/registered-models/alias?name=sales&alias=champion",
        auth=("admin", up.shown["Password"]),
    )
    assert found.json()["model_version"]["version"] == "1"
    assert (up.home / "mlflow.db").exists()
    assert up.shown["MLflow"].endswith(f":{up.ports[1]}/#/experiments/1/runs?workflowType=machine_learning")


def test_a_backfill_adds_to_the_history_and_tells_nobody(up):
    before = manifest(up)
    forecast = up.airflow.trigger("sales_forecast", as_of=day(185))
    retrain = up.airflow.trigger("sales_retrain", as_of=day(185), models=["seasonal_naive"])
    assert "is a backfill" in up.airflow.get(finished(up.airflow, forecast))["note"]
    assert states(up.airflow, finished(up.airflow, retrain))["promote"] == "skipped"
    assert len(history_on_s3(up.s3, BUCKET, "sales")) == 2
    assert manifest(up) == before
    assert len(events(up.airflow, "sales_forecast")) == len(events(up.airflow, "sales_champion")) == 1


def test_a_lost_candidate_does_not_stop_the_retrain_and_an_approval_promotes(up):
    airflow = up.airflow
    airflow.call("PATCH", "pools/gpu?update_mask=slots", {"pool": "gpu", "slots": 0, "include_deferred": False})
    run = airflow.trigger("sales_retrain", as_of=day(195))
    eventually(lambda: list(states(airflow, run).values()).count("scheduled") == 3)
    contest = airflow.get(f"{run}/taskInstances/validate/xcomEntries/Contest?deserialize=true")["value"]
    theta = [candidate["name"] for candidate in contest["plan"]["candidates"]].index("theta")
    airflow.call("PATCH", f"{run}/taskInstances/backtest_candidate/{theta}", {"new_state": "failed"})
    airflow.call("PATCH", "pools/gpu?update_mask=slots", {"pool": "gpu", "slots": 1, "include_deferred": False})

    body = question(airflow, run)["body"]
    assert "Champion: version 1" in body and "Error in this backtest" in body
    assert "awaits approval" in page(up, re.search(r"\[Open the report\]\((.+?)\)", body)[1])
    assert "awaits approval to replace version 1" in page(up, "/plugin/forecasts#pipelines/sales")
    answer(airflow, run, "Approve")
    assert list(states(airflow, finished(airflow, run)).values()).count("failed") == 1
    assert [event["version"] for event in events(airflow, "sales_champion")] == [1, 2]
    assert "Approved by admin." in airflow.get(run)["note"] and len(announced(up, "approval")) == 1


def test_decay_starts_a_retrain_and_a_rejection_is_recorded(up):
    airflow = up.airflow
    (decay,) = airflow.get("assets?name_pattern=sales_decay")["assets"]
    event = airflow.call("POST", "assets/events", {"asset_id": decay["id"]})
    (started,) = eventually(lambda: airflow.get("dags/sales_retrain/dagRuns?run_type=asset_triggered")["dag_runs"])
    run = f"dags/sales_retrain/dagRuns/{started['dag_run_id']}"

    answer(airflow, run, "Reject")
    finished(airflow, run)
    resolved = airflow.get(f"{run}/taskInstances/ingest/xcomEntries/Run?deserialize=true")["value"]
    assert resolved["as_of"][:19] == event["timestamp"][:19]
    assert "source" not in resolved["pipeline"]
    standing = json.load(up.s3.get_object(Bucket=BUCKET, Key="pipelines/sales/state/standing.json")["Body"])
    assert (standing["events"][-1]["version"], standing["events"][-1]["outcome"]) == (3, "kept")
    assert standing["events"][-1]["rejected_by"] == "admin" and "Rejected by admin." in airflow.get(run)["note"]
    assert len(events(airflow, "sales_champion")) == 2


def test_a_question_that_nobody_answers_in_three_days_leaves_the_champion(up):
    run = asked_again(up.airflow)
    waiting = "task_id = 'promote' AND state = 'awaiting_input'"
    with closing(sqlite3.connect(up.home / "servers/airflow/airflow.db", timeout=60)) as database, database:
        ((days,),) = database.execute(
            f"SELECT julianday(trigger_timeout) - julianday('now') FROM task_instance WHERE {waiting}"
        )
        # The three days pass, and Airflow's scheduler does the rest.
        database.execute(f"UPDATE task_instance SET trigger_timeout = '2020-01-01 00:00:00.000000' WHERE {waiting}")
    assert days == pytest.approx(3, abs=0.01)
    assert "not promoted. Nobody answered in time." in up.airflow.get(finished(up.airflow, run))["note"]
    assert "Nobody answered in time." in announced(up, "answer")[-1]
    assert "awaits approval" not in page(up, "/plugin/forecasts#pipelines/sales")
    assert len(events(up.airflow, "sales_champion")) == 2


def test_a_rollback_publishes_the_earlier_champions_forecast_and_overtakes_an_approval(up):
    retrain = asked_again(up.airflow)
    tries = task_of(up.airflow, retrain, "promote")["try_number"]
    finished(up.airflow, up.airflow.trigger("sales_rollback"))
    answer(up.airflow, retrain, "Approve")
    assert "the pin overtook it" in up.airflow.get(finished(up.airflow, retrain))["note"]
    assert task_of(up.airflow, retrain, "promote")["try_number"] == tries
    told = "\n".join([*log_of(up.airflow, retrain, "promote"), *announced(up, "answer"), *announced(up, "rollback")])
    assert "'Release a pinned champion' ticked" in told and "--release" not in told

    assert manifest(up)["model"]["version"] == 1
    assert events(up.airflow, "sales_champion")[-1]["outcome"] == "rolled_back"
    assert len(events(up.airflow, "sales_forecast")) == 2


def test_refused_data_fails_at_once_is_announced_once_and_leaves_the_forecast(up):
    before = manifest(up)
    up.shop.deliver(sales().eval("units = units * 1000"))
    runs = [up.airflow.trigger(dag) for dag in ("sales_forecast", "sales_retrain")]
    for run in runs:
        validate = task_of(up.airflow, finished(up.airflow, run, "failed"), "validate")
        assert (validate["state"], validate["try_number"]) == ("failed", 1)
        cause, data_docs = log_of(up.airflow, run, "validate")[-1].split("\nData Docs: ")
        assert cause.startswith("The data of 'sales' is refused.") and "--accept" not in cause
        assert data_docs.startswith(up.airflow.url) and "the data was refused" in page(up, data_docs)
    assert states(up.airflow, runs[1])["train"] == "upstream_failed"
    eventually(lambda: len(announced(up, "refusal")) >= 2)
    assert all("'Accept a change in the data' ticked" in message for message in announced(up, "refusal"))
    assert manifest(up) == before


def test_a_rollback_publishes_while_the_data_is_refused(up):
    run = finished(up.airflow, up.airflow.trigger("sales_rollback", to=2))
    assert manifest(up)["model"]["version"] == 2 and manifest(up)["data_as_of"]
    assert forecast_on_s3(up.s3, BUCKET, "sales")["mean"].max() < 200
    assert "last accepted data" in up.airflow.get(run)["note"]


def test_a_form_that_was_left_open_means_now_and_a_cleared_task_follows_the_champion(up):
    up.shop.deliver(sales())
    now = datetime.now(UTC).replace(microsecond=0)
    opened = (now - timedelta(hours=5)).replace(second=17).isoformat()
    form = {"as_of": None, "accept": False, "preset": None, "models": None}
    run = finished(up.airflow, up.airflow.trigger("sales_forecast", opened, **form))
    assert datetime.fromisoformat(manifest(up)["as_of"]) >= now and manifest(up)["model"]["version"] == 2

    # The champion changes with no forecast of its own, as after a retrain.
    key = {"Bucket": BUCKET, "Key": "pipelines/sales/state/standing.json"}
    standing = json.load(up.s3.get_object(**key)["Body"])
    up.s3.put_object(**key, Body=json.dumps(standing | {"lineage": [1]}))
    clear = {"dry_run": False, "only_failed": False, "task_ids": ["publish"], "include_downstream": True}
    up.airflow.call(
        "POST", "dags/sales_forecast/clearTaskInstances", clear | {"dag_run_id": up.airflow.get(run)["dag_run_id"]}
    )
    finished(up.airflow, run)
    assert (manifest(up)["model"]["version"], manifest(up)["revision"]) == (1, 2)


def test_a_new_files_first_forecast_trains_a_model_and_outlasts_a_passing_fault(up):
    with serving((503, {}, b"")) as feed:
        Shop(up.shop.folder, "fresh").configure(source=f"{feed.url}/sales.csv")
        eventually(lambda: up.airflow.knows("fresh_forecast"))
        run = up.airflow.trigger("fresh_forecast")
        eventually(lambda: task_of(up.airflow, run, "ingest")["try_number"] > 1)
        feed.answers = [sales().to_csv(index=False).encode()]
        finished(up.airflow, run)
    assert len(forecast_on_s3(up.s3, BUCKET, "fresh")) == 4 * 7
    assert [event["outcome"] for event in events(up.airflow, "fresh_champion")] == ["promoted"]
    assert (len(announced(up, "refusal")), announced(up, "failure"), announced(up, "failure", "fresh")) == (2, [], [])


@pytest.fixture
def beside(up, s3_endpoint, monkeypatch):
    """Commands in this process use the servers' store, registry and folder."""
    monkeypatch.setenv("FORECASTING_HOME", str(up.home))
    monkeypatch.setenv("FORECASTING_STORE", f"s3://{BUCKET}")
    monkeypatch.setenv("FORECASTING_PIPELINES", str(up.shop.folder))
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)


def test_a_forecast_that_finds_decay_starts_a_retrain(up, beside):
    rows = sales()
    rows["units"] += np.where(rows["date"] >= day(151), np.random.default_rng(1).choice([-25, 25], len(rows)), 0)
    shop = Shop(up.shop.folder, "drifting").deliver(rows).configure(notify={"webhook": "HOOK"})
    for at in range(151, 155):
        shop.do("forecast", at=at)
    eventually(lambda: up.airflow.knows("drifting_forecast") and up.airflow.knows("drifting_retrain"))
    finished(up.airflow, up.airflow.trigger("drifting_forecast", as_of=day(155)))

    assert [event["ratio"] > 1.5 for event in events(up.airflow, "drifting_decay")] == [True]
    (started,) = eventually(lambda: up.airflow.get("dags/drifting_retrain/dagRuns")["dag_runs"])
    assert started["run_type"] == "asset_triggered"
    finished(up.airflow, f"dags/drifting_retrain/dagRuns/{started['dag_run_id']}")
    assert (shop.champion, len(announced(up, "decay", "drifting"))) == (2, 1)


def test_mlflows_server_says_which_versions_have_the_alias(up, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{up.ports[1]}")
    assert read_aliases().versions == {}
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", up.shown["Password"])
    monkeypatch.setattr("forecasting.services.mlflow.aliases._LARGEST_PAGE", 1)
    assert read_aliases().versions["drifting"] == 2


def test_failed_runs_and_a_broken_file_are_recorded_and_announced_once(up, beside):
    shop, airflow = Shop(up.shop.folder, "drifting"), up.airflow

    def health():
        return shop.do("status")[0]["health"]

    # A mistyped parameter is no state of the pipeline. A failure after validation is.
    finished(airflow, airflow.trigger("drifting_forecast", as_of="soon"), "failed")
    eventually(lambda: announced(up, "failure", "drifting"))
    assert not health()["trouble"]
    for model in (up.home / "artifacts/drifting").rglob("forecaster.json"):
        model.write_text("{}")
    run = finished(airflow, airflow.trigger("drifting_forecast"), "failed")
    eventually(lambda: len(announced(up, "failure", "drifting")) == 2)
    assert health()["state"] == "failed" and "cannot be loaded" in health()["reason"]
    assert health()["concerns"][0]["link"].endswith(run.replace("dagRuns", "runs"))

    for keys in ({"horizn": 3}, {"horizn": 3}, {}):
        shop.configure(notify={"webhook": "HOOK"}, **keys)
        finished(airflow, airflow.trigger("forecasting_health"))
    _, _, broken = announced(up, "failure", "drifting")
    (recovery,) = announced(up, "recovery", "drifting")
    assert "Did you mean 'horizon'?" in broken and "The file is in order again. The state is now 'failed'" in recovery


def test_nothing_is_left_after_ctrl_c_in_the_middle_of_a_task(up):
    with serving(None) as silent:
        Shop(up.shop.folder, "fresh").configure(source=f"{silent.url}/sales.csv")
        up.airflow.trigger("fresh_forecast")
        eventually(lambda: silent.requests)
        family = psutil.Process(up.process.pid).children(recursive=True)
        up.process.send_signal(signal.SIGINT)
        assert up.process.wait(120) == 0
    assert [member for member in family if member.is_running() and member.status() != psutil.STATUS_ZOMBIE] == []
