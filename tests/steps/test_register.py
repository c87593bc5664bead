import os
import subprocess
import sys

import pandas as pd

from tests.shop import sales

LOAD = """
import mlflow, pandas as pd, sys
model = mlflow.pyfunc.load_model("models:/sales@champion")
model.predict(pd.read_csv(sys.argv[1], dtype={"store": str}, keep_default_na=False)).to_parquet(sys.argv[2])
"""


def test_the_champion_loads_in_a_fresh_process_and_gives_the_published_forecast(shop, home):
    history = sales().assign(units=lambda frame: frame["units"].astype(int))
    shop.deliver(history).configure(models=["xgboost", "lstm"], ensemble=True).do("run")
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{home}/mlflow.db"}
    command = [sys.executable, "-c", LOAD, shop.folder / "sales.csv", shop.folder / "out.parquet"]
    subprocess.run(command, env=environment, check=True, cwd=shop.folder)
    pd.testing.assert_frame_equal(pd.read_parquet(shop.folder / "out.parquet"), shop.forecast.drop(columns="revision"))

    (description,) = home.rglob("MLmodel")
    assert "signature" in description.read_text()
    assert not [path for path in description.parent.rglob("*") if path.suffix in (".pkl", ".pt", ".joblib", ".lock")]


def test_a_retrain_is_a_run_with_a_child_per_candidate(shop):
    result = shop.configure(ensemble=True).do("retrain")
    experiment = shop.mlflow.get_experiment_by_name("sales").experiment_id
    runs = {run.info.run_name: run for run in shop.mlflow.search_runs([experiment])}
    parent = runs.pop(result["training"]["id"])
    assert set(runs) == {"seasonal_naive", "theta", "ensemble"}
    assert "new champion" in parent.data.tags["mlflow.note.content"]
    for name, run in runs.items():
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert run.data.metrics["sql"] == result["training"]["leaderboard"]["scores"][name]["sql"]
        assert run.data.params["snapshot"] == result["training"]["snapshot"]
        assert run.data.params["device"] in ("cpu", "cuda")


def test_a_failing_candidate_is_reported_and_the_rest_go_on(shop):
    unfit = {"estimator": "KNeighborsRegressor", "n_neighbors": 10**7}
    result = shop.configure(models={"theta": {}, "sklearn": unfit}).do("retrain")
    assert "n_neighbors" in result["training"]["leaderboard"]["attempts"]["sklearn"]["problem"]
    assert result["event"]["model"] == "theta"


def test_a_spent_time_limit_leaves_seasonal_naive(shop):
    board = shop.configure(time_limit="0.05s").do("backtest")
    assert list(board["scores"]) == ["seasonal_naive"]
    assert "time" in board["attempts"]["theta"]["problem"]


def test_a_moved_home_keeps_its_champion(shop, home, monkeypatch):
    shop.do("run", at=150)
    monkeypatch.setenv("FORECASTING_HOME", str(home.rename(home.with_name("moved home"))))
    assert shop.do("forecast", at=151)["manifest"]["model"]["version"] == 1
    shop.do("retrain", at=152)
    assert not home.exists()
