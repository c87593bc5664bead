"""Other packages' regressors, XGBoost's own parameters, and what `check` says of a candidate."""

import ast
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import xgboost

import forecasting
from forecasting.errors import ForecastingError, UsageError
from forecasting.models.candidates import candidates_of
from forecasting.models.contract import MEDIAN, Problem, pack
from forecasting.models.families import FAMILIES
from forecasting.models.member import Member
from forecasting.models.tabular.regressors import dump_regressor
from tests.panels import panel_of, pipeline_of, seasonal

VALUES = seasonal(length=127)
PANEL = panel_of(VALUES[:, :120])
HOME_MADE = """
import threading
from fractions import Fraction

calls = []

def function():
    calls.append("function")

class Plain:
    def __init__(self):
        calls.append("Plain")

class Mean:
    def get_params(self, deep=True):
        return {}

    def fit(self, features, target):
        self.mean = target.mean()

    def predict(self, features):
        return 0 * features[:, 0] + self.mean

class Locked(Mean):
    def fit(self, features, target):
        self.mean, self.lock = 0, threading.Lock()

class Foreign(Mean):
    def fit(self, features, target):
        self.mean, self.share = 0, Fraction(1, 3)
"""


@pytest.fixture
def home_made(tmp_path, monkeypatch):
    (tmp_path / "home_made.py").write_text(HOME_MADE)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("home_made", None)


def candidate_of(name="mine", **keys):
    return candidates_of(pipeline_of(models={name: keys}))[1]


def fitted(name="mine", **keys):
    return Member.fit(candidate_of(name, rows=900, **keys), PANEL, Problem(reach=7, season=7, context=28), "cpu")


@pytest.mark.parametrize(
    "keys",
    [
        {"estimator": "lightgbm.LGBMRegressor", "n_estimators": 10, "arguments": {"max_bin": 31}},
        {"estimator": "xgboost.XGBRegressor", "n_estimators": 10, "subsample": 0.5, "family": "sklearn"},
        {"estimator": "sklearn.linear_model.Ridge"},
        {"estimator": "HistGradientBoostingRegressor", "max_iter": 5},
        {"estimator": "home_made.Mean"},
    ],
    ids=lambda keys: keys["estimator"],
)
def test_any_regressor_forecasts_silently_and_survives_storage(keys, home_made, tmp_path, capfd):
    member = fitted(**keys)
    quantiles, failed = member.predict(PANEL, "cpu")
    assert not failed.any() and np.abs(quantiles[..., MEDIAN] - VALUES[:, 120:]).mean() < 1.5
    member.save(tmp_path / "member")
    np.testing.assert_array_equal(Member.load(tmp_path / "member").predict(PANEL, "cpu")[0], quantiles)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"estimator": "home_made.function"}, "is no regressor"),
        ({"estimator": "home_made.Plain"}, "is no regressor"),
        ({"estimator": "lightgbm.LGBMClassifier"}, "is no regressor"),
        ({"estimator": "this.Regressor"}, "unknown regressor"),
        ({"estimator": "absent_package.Regressor"}, "install its package"),
        ({"estimator": "home_made.Locked"}, "cannot be stored without a pickle"),
        ({"estimator": "home_made.Foreign"}, "holds fractions.Fraction"),
        ({"estimator": "lightgbm.LGBMRegressor", "num_leafs": 7}, "Did you mean 'num_leaves'"),
        ({"estimator": "lightgbm.LGBMRegressor", "num_leaves": -7}, "fails on a small table"),
        ({"estimator": "xgboost.XGBRegressor", "subsampel": 0.5}, "Did you mean 'subsample'"),
        ({"family": "xgboost", "subsampel": 0.5}, "Did you mean 'subsample'"),
        ({"family": "xgboost", "subsample": 5}, "models.mine.subsample"),
        ({"family": "xgboost", "depth": 3, "max_depth": 4}, "given twice"),
        ({"family": "xgboost", "objective": "count:poisson"}, "xgboost.XGBRegressor"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason_and_never_called(keys, reason, home_made):
    with pytest.raises(UsageError, match=reason):
        candidate_of(**keys)
    assert not getattr(sys.modules.get("home_made"), "calls", None) and "this" not in sys.modules


def test_loading_trusts_only_the_package_that_the_recipe_names():
    member = fitted(estimator="Ridge")
    member.state["regressor"] = pack(dump_regressor(xgboost.XGBRegressor()))
    with pytest.raises(ForecastingError, match=r"holds xgboost\.sklearn\.XGBRegressor"):
        member.predict(PANEL, "cpu")


def test_xgboost_takes_its_own_parameters():
    def booster(**keys):
        return xgboost.Booster(model_file=bytearray(fitted("xgboost", **keys).state["booster"]))

    plain = booster(n_estimators=4, max_depth=2)
    assert plain.num_boosted_rounds() == 4
    assert max(len(json.loads(tree).get("children", ())) for tree in plain.get_dump(dump_format="json")) == 2
    for keys in ({"subsample": 0.5}, {"lambda": 500}, {"max_bin": 4}):
        assert booster(rounds=4, depth=2, **keys).get_dump() != plain.get_dump()
    assert booster(rounds=4, depth=2).get_dump() == plain.get_dump()


def test_check_refuses_the_candidates_that_a_run_would(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "prophet", None)
    for models, reason in (
        ({"lstm": {"layer": 2}}, "Did you mean 'layers'"),
        (["prophet"], ".[prophet]"),
        ({"sklearn": {"estimator": "absent_package.Regressor"}}, "install its package"),
    ):
        result = shop.configure(models=models).attempt("check")
        assert result.status == 2 and reason in result.err


def test_nothing_outside_the_table_names_a_family():
    package = Path(forecasting.__file__).parent
    families = FAMILIES.keys() - {"xgboost", "sklearn"}  # These name libraries too.
    naming = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in families
    }
    assert naming == {"models/families.py", "models/statistical/prophet.py"}  # The latter silences its logger.
