"""A home that release 0.1.0 wrote, opened with the present code. `make_home.py` says what it holds."""

import io
import json
import tarfile
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import requests

import forecasting
from forecasting.local import servers
from tests.cli import run_cli
from tests.report.pages import Page
from tests.shop import Shop

ROUNDING = 1e-4
"""Another processor adds float32 numbers in another order. Two swapped features move a forecast by percents."""


@pytest.fixture
def team(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "team"
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FORECASTING_HOME", str(folder / ".forecasting"))
    return folder


def assert_as_released(forecast, team, name, version):
    released = pd.read_parquet(team / f"{name}-by-version-{version}.parquet").drop(columns="revision")
    pd.testing.assert_frame_equal(forecast.drop(columns="revision", errors="ignore"), released, rtol=ROUNDING)


def test_the_published_forecast_is_shown_and_read(team):
    assert run_cli("show", "sales.yaml").out == (team / "sales-shown.csv").read_text()
    assert_as_released(forecasting.read_forecast("sales"), team, "sales", 1)


def test_a_refusal_that_the_release_stored_is_the_state(team):
    verdict = team / ".forecasting/store/pipelines/sales/state/validation.json"
    verdict.write_text(json.dumps(json.loads(verdict.read_text()) | {"passed": False, "failures": ["A rule."]}))
    result = run_cli("status", "--check")
    assert result.status == 4 and "sales, refused: The data was refused. A rule." in result.out


def test_status_knows_the_champion_the_pin_and_the_live_accuracy(team):
    sales, visits = run_cli("status", "--json").json
    assert (sales["champion"]["version"], sales["standing"]["pinned"], sales["validation"]["passed"]) == (1, True, True)
    assert [event["outcome"] for event in sales["standing"]["events"]] == ["promoted", "refreshed", "rolled_back"]
    assert sales["accuracy"]["overall"]["points"] == 28
    assert sales["accuracy"]["overall"]["promise"] > 0
    assert visits["champion"]["version"] == 1
    assert "ensemble v1 pinned" in run_cli("status").out
    assert run_cli("status", "--check").status == 0


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_has_its_report(team, version):
    assert run_cli("report", "sales.yaml", "--version", version, "--output", "report.html").status == 0
    assert f"sales: version {version}" in Page((team / "report.html").read_text()).text


def test_the_pages_open(team):
    with servers.running(team, components=()) as running, requests.Session() as session:
        session.trust_env = False
        login = {"username": running.user, "password": running.password}
        token = session.post(f"{running.airflow.url}/auth/token", json=login).json()["access_token"]

        def get(path):
            address = f"{running.airflow.url}/forecasting{path}"
            answer = session.get(address, headers={"Authorization": f"Bearer {token}"})
            assert answer.status_code == 200, (path, answer.text[-500:])
            return answer

        for path, words in {
            "/": "pinned",
            "/pipelines/sales": "north",
            "/pipelines/sales/series?id=0150": "Earlier forecasts",
            "/pipelines/sales/report": "sales: version 2",
            "/pipelines/sales/data-docs": "freshness",
            "/pipelines/visits/series?id=help": "help",
        }.items():
            assert words in Page(get(path).text).text, path
        assert_as_released(
            pd.read_parquet(io.BytesIO(get("/pipelines/sales/forecast.parquet").content)), team, "sales", 1
        )
        assert len(pd.read_csv(io.BytesIO(get("/pipelines/sales/forecast.csv").content))) == 28


@pytest.mark.parametrize(
    ("name", "alias", "version"), [("sales", "@champion", 1), ("sales", "/2", 2), ("visits", "/1", 1)]
)
def test_a_registered_model_gives_its_forecast(team, monkeypatch, name, alias, version):
    assert run_cli("adopt", f"{name}.yaml").status == 0  # The home has moved, and MLflow stores absolute paths.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{team}/.forecasting/mlflow.db")
    model = mlflow.pyfunc.load_model(f"models:/{name}{alias}")
    history = pd.read_csv(f"{name}.csv", dtype={"store": str}, keep_default_na=False)
    assert_as_released(model.predict(history), team, name, version)


@pytest.mark.parametrize("name", ["sales", "visits"])
def test_the_champion_goes_on_forecasting(team, name):
    shop = Shop(team, name)
    before = shop.manifest["run"]
    assert shop.do("forecast")["manifest"]["model"]["version"] == 1
    assert shop.manifest["run"] != before
    assert_as_released(shop.forecast, team, name, 1)


def test_a_rollback_reaches_a_stored_version(team):
    shop = Shop(team)
    shop.do("rollback", "--to", 2)
    assert shop.champion == 2
    assert_as_released(shop.forecast, team, "sales", 2)


def test_a_retrain_respects_the_pin_until_it_is_released_and_can_be_rolled_back(team):
    shop = Shop(team)
    assert (shop.do("retrain")["event"]["outcome"], shop.champion) == ("kept", 1)
    released = shop.do("run", "--release")
    assert released["training"]["fair"]
    assert shop.champion == released["manifest"]["model"]["version"] > 2
    shop.do("rollback")
    assert_as_released(shop.forecast, team, "sales", 1)


def test_pruning_keeps_what_the_champion_and_the_newest_forecast_need(team):
    assert run_cli("prune", "--keep-days", 1, "--yes").status == 0
    Shop(team).do("forecast")
    assert_as_released(Shop(team).forecast, team, "sales", 1)


def test_a_replay_says_that_the_code_has_changed(team):
    result = Shop(team).attempt("replay")
    assert "release 0.1.0 made this forecast" in result.out + result.err
    assert "reproduced to the bit" in result.out or "came out differently" in result.err


def test_the_stored_forecasts_are_still_scored(team):
    scores = Shop(team).do("forecast")["accuracy"]["overall"]
    assert scores["points"] == 28 and scores["error"] < 2


def test_a_rollback_publishes_from_the_stored_data_when_the_source_is_gone(team):
    (team / "sales.csv").unlink()
    shop = Shop(team)
    assert shop.do("rollback", "--to", 2)["manifest"]["data_as_of"]
    assert_as_released(shop.forecast, team, "sales", 2)


def test_a_trial_store_does_not_take_the_registry_from_the_stored_one(team, monkeypatch):
    shop = Shop(team, "visits")
    with monkeypatch.context() as patch:
        patch.setenv("FORECASTING_STORE", str(team / "trial"))
        shop.do("retrain", "--models", "seasonal_naive")
    assert shop.versions == [1] and shop.do("forecast")["manifest"]["model"]["version"] == 1
