import subprocess
import sys

import numpy as np
import pytest

from forecasting.errors import UsageError
from forecasting.evaluation.plan import Plan, make_plan
from forecasting.forecaster.recipe import Recipe
from forecasting.models.contract import Candidate
from tests.panels import panel_of, pipeline_of, seasonal


def plan_of(target=None, frequency="D", champion=None, series=None, **keys):
    pipeline = pipeline_of(**keys)
    panel = panel_of(seasonal() if target is None else target, pipeline.reach, frequency)
    return make_plan(panel, pipeline, champion, series)


def names(plan):
    return [candidate.name for candidate in plan.candidates]


def test_the_default_preset_has_the_three_learned_models_and_downloads_nothing():
    plan = plan_of()
    assert names(plan)[0] == "seasonal_naive"
    assert {"random_forest", "xgboost", "lstm"} <= set(names(plan))
    assert "chronos" not in names(plan)
    assert Plan.model_validate_json(plan.model_dump_json()) == plan


def test_planning_imports_no_model_library():
    code = "import sys, forecasting.evaluation.plan; sys.exit(bool({'torch', 'xgboost', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("frequency", "length", "seasons"),
    [
        ("15min", 3000, (96, (672,))),
        ("h", 600, (24, (168,))),
        ("D", 800, (7, (365,))),
        ("B", 200, (5, ())),
        ("W-SAT", 160, (1, (52,))),
        ("ME", 60, (12, ())),
        ("QS", 40, (4, ())),
        ("YS", 40, (1, ())),
    ],
)
def test_seasons_follow_the_calendar_as_far_as_the_history_goes(frequency, length, seasons):
    problem = plan_of(np.random.default_rng(0).normal(size=(3, length)).cumsum(1), frequency).problem
    assert (problem.season, problem.long_seasons) == seasons


def test_a_cycle_that_no_calendar_has_is_found():
    assert plan_of(seasonal(season=11, length=200)).season == 11


def test_declared_seasons_and_context_are_taken():
    plan = plan_of(season=[28, 4], context=40)
    assert (plan.season, plan.problem.season, plan.problem.long_seasons, plan.problem.context) == (28, 4, (28,), 40)


def test_only_spiky_series_are_put_on_a_log_scale():
    assert plan_of(np.random.default_rng(0).lognormal(3, 1.5, (6, 120))).problem.log_offset
    assert plan_of().problem.log_offset is None


@pytest.mark.parametrize("seed", range(20))
def test_every_cutoff_has_history_before_it_and_a_step_to_score_after_it(seed):
    random = np.random.default_rng(seed)
    horizon, gap = int(random.integers(1, 30)), int(random.integers(3))
    length = int(random.integers(gap + 2, 150))
    cutoffs = plan_of(seasonal(length=length), horizon=horizon, gap=gap).cutoffs
    assert list(cutoffs) == sorted(set(cutoffs))
    assert cutoffs[0] >= 1 and cutoffs[-1] + gap < length


@pytest.mark.parametrize("windows", [1, 2, 20])
def test_the_number_of_windows_can_be_set(windows):
    cutoffs = plan_of(backtest={"windows": windows}).cutoffs
    assert (len(cutoffs), cutoffs[-1]) == (windows, 113)


def test_a_time_limit_skips_whole_candidates_and_says_so():
    plan = plan_of(time_limit="1s")
    assert {"seasonal_naive", "ets"} <= set(names(plan))
    assert "lstm" not in names(plan)
    assert "time_limit" in plan.skipped["lstm"]


def test_a_preset_leaves_out_per_series_models_on_large_data():
    pytest.importorskip("chronos")
    assert "chronos" in names(plan_of(preset="best"))
    assert "too many series" in plan_of(preset="best", series=145_000).skipped["chronos"]


def test_the_champions_members_join_under_names_of_their_own():
    old = Candidate(name="lstm", family="lstm", parameters={"layers": 2})
    champion = Recipe(name="ensemble", members=(Candidate(name="ets", family="ets"), old))
    plan = plan_of(champion=champion, models=["lstm", "ets"])
    assert names(plan) == ["seasonal_naive", "ets", "lstm", "champion_lstm"]
    assert plan.borrowed == ("champion_lstm",)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"lstm": {"layer": 2}}, "models.lstm: unknown key 'layer'. Did you mean 'layers'"),
        ({"gru": {"layers": 0}}, "models.gru.layers"),
        ({"seasonal_naive": {"depth": 2}}, "unknown key 'depth'"),
        ({"sklearn": {"estimator": "RandomForrestRegressor"}}, "Did you mean 'RandomForestRegressor'"),
        ({"sklearn": {"estimator": "os.system"}}, "unknown regressor"),
        ({"sklearn": {"estimator": "Ridge", "alfa": 1}}, "Did you mean 'alpha'"),
        ({"sklearn": {"estimator": "Ridge", "alpha": -1}}, "'alpha' parameter"),
        ({"sklearn": {"estimator": "StackingRegressor"}}, "wraps no other"),
    ],
)
def test_bad_parameters_are_refused_before_any_fit(models, message):
    with pytest.raises(UsageError, match=message):
        plan_of(models=models)


def test_a_missing_extra_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(UsageError, match=r'pip install ".\[chronos\]"'):
        plan_of(models=["chronos"])
    assert ".[chronos]" in plan_of(preset="best").skipped["chronos"]


def test_presets_include_the_generalist_only_on_small_data_that_is_not_intermittent():
    assert "generalist" in names(plan_of())
    assert "generalist" not in names(plan_of(np.random.default_rng(0).poisson(0.5, (6, 120))))
    large = plan_of(series=145_000)
    assert "generalist" not in (*names(large), *large.skipped)
    assert "generalist" in names(plan_of(series=145_000, models=["generalist"]))
