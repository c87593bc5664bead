"""The example plug-in, installed from its folder, and plug-ins that are missing or broken."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import ForecastingError, UsageError
from forecasting.evaluation.plan import make_plan
from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.recipe import Recipe
from forecasting.models import families
from forecasting.models.candidates import candidates_of
from forecasting.models.contract import Candidate
from forecasting.models.family_checks import CHECKS, fit_example
from forecasting.pipeline import parse_pipeline
from tests.panels import panel_of, pipeline_of, seasonal, train
from tests.shop import sales
from tests.steps.test_register import LOAD

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")  # A build leaves files in its folder.
    uv = shutil.which("uv")
    install = [uv, "pip", "install", "--python", sys.executable] if uv else [sys.executable, "-m", "pip", "install"]
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--target", folder / "site"]
    subprocess.run([*install, *options, source], check=True)
    return folder / "site"


@pytest.fixture
def on_path(monkeypatch):
    """Makes the packages of one folder, or of none, the only plug-ins."""
    path = list(sys.path)

    def on_path(*folders):
        monkeypatch.setattr(sys, "path", [*map(str, folders), *path])
        families._plugins.cache_clear()
        sys.modules.pop("analogues", None)

    yield on_path
    on_path()


def test_the_example_is_short_and_passes_the_contract(target, on_path):
    on_path(target)
    assert len((EXAMPLE / "analogues.py").read_text().splitlines()) < 40
    member = fit_example("analogues")
    for check in CHECKS:
        check(member)


def test_it_wins_on_chaos_and_is_served_from_mlflow_in_a_fresh_process(target, on_path, shop, home):
    on_path(target)
    history, shares = sales(), [0.3]
    for _ in range(len(history) - 1):
        shares.append(3.9 * shares[-1] * (1 - shares[-1]))  # The logistic map.
    history = history.sort_values(["store", "date"]).assign(units=100 * np.array(shares))
    models = {"analogues": {"neighbours": 4}, "ets": {}, "linear": {}}
    result = shop.deliver(history).configure(models=models, horizon=3, ensemble=True).do("run")
    scores = {name: row["sql"] for name, row in result["training"]["leaderboard"]["scores"].items()}
    assert result["manifest"]["model"]["name"] == "analogues", scores
    assert scores["analogues"] < 0.5 * min(scores["ets"], scores["linear"])

    path = os.pathsep.join(filter(None, [str(target), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{home}/mlflow.db", "PYTHONPATH": path}
    command = [sys.executable, "-c", LOAD, shop.folder / "sales.csv", shop.folder / "out.parquet"]
    subprocess.run(command, env=environment, check=True, cwd=shop.folder)
    pd.testing.assert_frame_equal(pd.read_parquet(shop.folder / "out.parquet"), shop.forecast.drop(columns="revision"))


def test_only_a_model_that_needs_a_missing_plugin_fails_to_load(target, on_path, tmp_path):
    on_path(target)
    for name in ("analogues", "theta"):
        train(panel_of(seasonal()), pipeline_of(models=["analogues", "theta"]), name).save(tmp_path / name)
    assert Forecaster.load(tmp_path / "analogues").card.versions["forecasting-analogues"] == "0.1.0"
    on_path()
    assert Forecaster.load(tmp_path / "theta").card.name == "theta"
    with pytest.raises(ForecastingError, match=r"'analogues' is not installed\. Install the plug-in"):
        Forecaster.load(tmp_path / "analogues")


def test_a_champion_whose_plugin_is_gone_does_not_stop_the_plan():
    champion = Recipe(name="gone", members=(Candidate(name="gone", family="gone"),))
    assert make_plan(panel_of(seasonal()), pipeline_of(models=["ets"]), champion).borrowed == ("gone",)


@pytest.mark.parametrize(("code", "fault"), [("1 / 0", "ZeroDivisionError"), ("FAMILY = 1", "must be a Family")])
def test_a_broken_plugin_stops_only_its_own_candidates_and_not_parsing(target, on_path, tmp_path, code, fault):
    site = shutil.copytree(target, tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__"))
    (site / "analogues.py").write_text(code)
    on_path(site)
    keys = {"name": "a", "source": "a.csv", "time": "date", "target": "y", "horizon": 7}
    pipeline = parse_pipeline(keys | {"models": ["analogues"]}, "a.yaml")
    assert families.family_names()[-1] == "analogues" and "analogues" not in sys.modules
    assert len(candidates_of(parse_pipeline(keys | {"models": ["ets"]}, "b.yaml"))) == 2
    with pytest.raises(UsageError, match=f"plug-in forecasting-analogues .*{fault}"):
        candidates_of(pipeline)


def test_the_table_of_families_imports_nothing_heavy():
    code = "import sys, forecasting.models.families as f; f.family_names(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
