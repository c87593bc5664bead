import hashlib
import io
import json
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.cli import run_cli
from tests.shop import Shop, sales

QUANTILES = [f"p{n}0" for n in range(1, 10)]


def test_a_run_publishes_what_the_contract_promises(shop):
    result = shop.attempt("run", at=150)
    assert result.status == 0, result.err
    assert "theta *" in result.out and "seasonal_naive" in result.out and "\x1b" not in result.out + result.err

    schema = pq.read_schema(io.BytesIO(shop.read("latest/forecast.parquet")))
    assert {field.name: str(field.type) for field in schema} == {
        "store": "string",
        "date": "timestamp[ms]",
        "step": "int64",
        **dict.fromkeys(["mean", *QUANTILES], "double"),
        "model": "string",
        "status": "string",
        "origin": "timestamp[ms]",
        "revision": "int64",
    }
    forecast, manifest = shop.forecast, shop.manifest
    assert list(forecast["store"].unique()) == ["0150", "150", "NA", "north"]
    assert list(forecast["date"][:7]) == list(pd.date_range("2024-05-30", periods=7))
    truth = forecast.merge(sales(), on=["store", "date"])
    assert (truth["mean"] - truth["units"]).abs().mean() < 5

    (file,) = manifest["files"]
    assert file["key"].startswith("history/as_of=2024-05-30T000000Z/")
    assert file["sha256"] == hashlib.sha256(shop.read(file["key"])).hexdigest()
    assert shop.read(file["key"]) == shop.read("latest/forecast.parquet")
    assert json.loads(shop.read(f"manifests/{manifest['run']}.json")) == manifest
    assert (manifest["format_version"], manifest["rows"], manifest["stale"]) == (1, 28, False)
    assert (manifest["model"], manifest["status"]["ok"]) == ({"name": "theta", "version": 1}, 4)
    assert manifest["backtest"]["theta"]["sql"] < manifest["backtest"]["seasonal_naive"]["sql"]

    shown = pd.read_csv(io.StringIO(shop.attempt("show").out), dtype={"store": str}, keep_default_na=False)
    assert list(shown["store"]) == list(forecast["store"])
    assert list(shown["mean"]) == pytest.approx(list(forecast["mean"]))


def test_a_zone_gives_times_in_utc_and_quantiles_are_named(shop):
    shop.configure(timezone="Europe/Paris", quantiles=[0.975, 0.025], gap=2, csv=True).do("run", at=150)
    first = shop.forecast.iloc[0]
    assert first["date"] == pd.Timestamp("2024-05-31T22:00Z") and str(first["date"].tz) == "UTC"
    assert first["p2_5"] < first["mean"] < first["p97_5"]
    assert shop.read("latest.csv").decode() == shop.attempt("show").out


def test_backtest_and_check_register_and_publish_nothing(shop):
    assert list(shop.do("backtest")["scores"]) == ["theta", "seasonal_naive"]
    assert shop.do("check")["validation"]["stale"]
    assert (shop.keys(""), shop.versions) == ([], [])


def test_the_first_forecast_trains_its_own_model(shop):
    assert shop.do("forecast")["manifest"]["model"]["version"] == shop.champion == 1


def test_pipelines_with_similar_names_keep_apart(shop):
    other = Shop(shop.folder, "sales_eu").deliver(sales(stores=["eu"])).configure()
    other.do("run", at=150)
    before = other.store.entries("forecasts/sales_eu") + other.store.entries("pipelines/sales_eu")
    shop.do("run", at=150)
    assert other.store.entries("forecasts/sales_eu") + other.store.entries("pipelines/sales_eu") == before
    status = run_cli("status", "--json").json
    assert [(view["name"], view["latest"]["rows"]) for view in status] == [("sales", 28), ("sales_eu", 7)]
    assert "theta v1" in run_cli("status").out


def test_mistakes_give_one_message_and_leave_the_forecast(shop, monkeypatch):
    shop.do("run", at=150)
    published = shop.read("latest.json"), shop.read("latest/forecast.parquet")

    def refused(result, status, words):
        assert (result.status, result.out) == (status, ""), result.err
        assert words in result.err and result.err.count("Error:") == 1 and "Traceback" not in result.err
        assert (shop.read("latest.json"), shop.read("latest/forecast.parquet")) == published

    refused(run_cli("run", shop.folder / "absent.yaml"), 2, "absent.yaml")
    refused(shop.attempt("run", "--as-of", "2999-01-01"), 2, "in the future")
    refused(shop.attempt("run", "--as-of", "yesterday"), 2, "Write it as")
    refused(shop.attempt("run", "--models", "xgbost"), 2, "Did you mean 'xgboost'")
    refused(shop.configure(horizn=3).attempt("run"), 2, "Did you mean 'horizon'")
    refused(shop.configure(source="absent.csv").attempt("run"), 3, "absent.csv")
    refused(shop.configure(target="unit").attempt("run"), 3, "units")
    refused(shop.configure().deliver(sales()[:0]).attempt("run"), 3, "no rows")
    refused(shop.deliver(sales().assign(units=lambda f: f["units"] * 1000)).attempt("run", at=151), 3, "--accept")
    with monkeypatch.context() as patch:
        patch.setenv("FORECASTING_STORE", str(shop.file / "store"))
        result = shop.attempt("run")
    refused(result, 1, "FORECASTING_STORE")


def test_init_writes_a_file_that_runs_and_never_replaces_one(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    assert run_cli("init", "sales.csv", "-o", "pipelines/first.yaml").status == 0
    assert run_cli("check", "pipelines/first.yaml", "--json").json["dataset"]["series"] == 4
    assert run_cli("init", "sales.csv").status == 2


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "forecasting", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "rollback" in result.stdout
    assert not {"numpy", "pydantic", "rich"} & {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_each_retrain_has_a_report(shop):
    assert "no report yet" in shop.attempt("report").err
    mlflow_run = shop.do("retrain")["version"]["mlflow_run"]
    assert shop.attempt("report", "-o", shop.folder / "report.html").status == 0
    assert "theta" in (shop.folder / "report.html").read_text()
    assert "report.html" in [artifact.path for artifact in shop.mlflow.list_artifacts(mlflow_run)]


def test_the_real_process_validates_in_its_helper_and_passes_on_its_errors(shop):
    def check(**rule):
        shop.configure(expectations=[{"expect_column_values_to_be_between": {"column": "units", **rule}}])
        return subprocess.run([sys.executable, "-m", "forecasting", "check", shop.file], capture_output=True, text=True)

    refused, misspelt = check(max_value=100), check(maximum=100)
    assert refused.returncode == 3 and "expect_column_values_to_be_between on 'units'" in refused.stderr
    assert misspelt.returncode == 2 and "Traceback" not in misspelt.stderr


def test_only_a_forecast_needs_future_covariates_ahead(shop):
    shop.deliver(sales().assign(price=lambda rows: rows.index % 3)).configure(future="price", models=["linear"])
    assert shop.do("retrain", at=200)["event"]["outcome"] == "promoted"
    refused = shop.attempt("forecast", at=200)
    assert refused.status == 3 and "'price'" in refused.err and "2024-07-19" in refused.err


@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%Y-%m-%d", "%m/%d/%Y %H:%M"])
def test_a_second_column_of_dates_is_no_series(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    wide = sales(stores=["north", "south"]).pivot(index="date", columns="store", values="units")
    wide.assign(until=(wide.index + pd.Timedelta(days=1)).strftime(spelling)).to_csv("wide.csv")
    assert run_cli("init", "wide.csv").status == 0
    checked = run_cli("check", "wide.yaml", "--json").json
    assert (checked["dataset"]["series"], checked["validation"]["set_aside"]) == (2, 0)
