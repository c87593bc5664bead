import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import forecasting
from forecasting.errors import UsageError
from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.selection import select_winner, try_trial
from forecasting.evaluation.tuning import tune
from forecasting.models.candidates import candidates_of, missing_extra
from forecasting.models.contract import Candidate
from forecasting.models.families import FAMILIES
from forecasting.models.search_space import search_space
from forecasting.models.statistical import arima
from forecasting.pipeline import parse_pipeline
from tests.cli import run_cli
from tests.panels import panel_of, pipeline_of, seasonal
from tests.shop import sales

ORDERS = {"arima": {"d": 0, "q": 0, "tune": {"trials": 8, "ranges": {"p": {"min": 0, "max": 6}}}}}


def echoing(seed=0, length=150):
    """Each value repeats most of the one five periods earlier, which is further back than ARIMA looks by itself."""
    target = np.random.default_rng(seed).normal(size=(8, length))
    for period in range(5, length):
        target[:, period] += 0.9 * target[:, period - 5]
    return panel_of(target + 50, reach=4)


def tuning_of(panel, models=ORDERS):
    pipeline = pipeline_of(horizon=4, season=1, models=models)
    plan = make_plan(panel, pipeline)
    return tune(plan.candidates[-1], panel, pipeline, plan, "cpu"), plan


def contest(panel, models, champion=None):
    pipeline = pipeline_of(horizon=4, season=1, models=models, ensemble=False)
    plan = make_plan(panel, pipeline, champion)
    trials = [try_trial(candidate, panel, pipeline, plan, "cpu") for candidate in plan.candidates]
    return select_winner(trials, panel, pipeline, plan, champion)


def searches(**keys):
    basics = {"name": "a", "source": "a.csv", "time": "date", "target": "y", "horizon": 7}
    candidates = candidates_of(parse_pipeline(basics | keys, "a.yaml"))
    return {candidate.name: candidate.tune.trials for candidate in candidates if candidate.tune}


def test_it_finds_a_setting_that_then_wins_the_backtest():
    selection = contest(echoing(), ORDERS | {"untuned": {"family": "arima"}})
    assert selection.tuned["arima"]["p"] >= 5
    assert selection.scores["arima"]["sql"] < 0.8 * selection.scores["untuned"]["sql"]


def test_its_windows_end_before_the_backtest_and_nothing_later_has_a_say():
    panel = echoing()
    tuning, plan = tuning_of(panel)
    assert len(tuning.cutoffs) > 2 and max(tuning.cutoffs) + 4 <= plan.cutoffs[0]
    later = np.arange(panel.length) >= plan.cutoffs[0]
    assert tuning_of(replace(panel, target=np.where(later, 1e6, panel.target)))[0] == tuning


def test_the_seed_decides_the_search_and_optuna_is_quiet(capfd):
    import optuna

    def chosen(seed):
        keys = {
            "rounds": 3,
            "rows": 200,
            "tune": {"trials": 2, "seed": seed, "ranges": {"gamma": {"min": 0, "max": 5}}},
        }
        return tuning_of(echoing(), {"xgboost": keys})[0].chosen["gamma"]

    first = chosen(0)
    assert first == chosen(0) != chosen(1) and first % 1
    assert capfd.readouterr() == ("", "") and optuna.logging.get_verbosity() == logging.INFO


def test_the_champions_recipe_is_the_same_next_week():
    champion = contest(echoing(), ORDERS).winner.recipe
    champion = type(champion).model_validate_json(champion.model_dump_json())
    selection = contest(echoing(seed=1, length=157), ORDERS, champion)
    assert selection.winner.recipe == champion and selection.fair and not selection.plan.borrowed
    assert contest(echoing(), {"arima": {"d": 0, "q": 0}}, champion).plan.borrowed == ("champion_arima",)


def test_a_history_too_short_for_separate_windows_says_so():
    tuning, _ = tuning_of(panel_of(seasonal(length=20), reach=4))
    assert not tuning.chosen and "need 16 periods before the backtest" in tuning.summary


def test_defaults_are_kept_unless_a_trial_beats_them(monkeypatch):
    monkeypatch.setitem(FAMILIES, "arima", FAMILIES["arima"]._replace(search_space={"p": (0,)}))
    tuning, _ = tuning_of(panel_of(seasonal(season=20), reach=4), {"arima": {"tune": 2}})
    assert not tuning.chosen and tuning.summary.startswith("Kept its defaults")


def test_a_setting_that_fails_only_loses_its_trial(monkeypatch):
    predict = arima.predict

    def failing(state, panel, problem, parameters, device):
        return predict(state, panel, problem, parameters, device) * (np.nan if parameters.p == 5 else 1)

    monkeypatch.setattr(arima, "predict", failing)
    assert tuning_of(echoing(), {"arima": {"tune": {"ranges": {"p": [5, 1]}}}})[0].chosen == {"p": 1}
    with pytest.raises(forecasting.ForecastingError, match=r"No trial.*no finite forecast"):
        tuning_of(echoing(), {"arima": {"tune": {"ranges": {"p": [5]}}}})


def test_the_top_level_key_tunes_what_can_be_tuned_and_a_model_overrides_it():
    assert searches() == searches(tune=False) == {}
    assert searches(tune=True, models=["ets", "lstm", "xgboost"]) == {"lstm": 20, "xgboost": 20}
    assert searches(tune=30)["xgboost"] == searches(tune={"trials": 30})["xgboost"] == 30
    models = {"lstm": {"tune": False}, "gru": {"tune": 5}, "linear": {"tune": {"ranges": {"log": [True, False]}}}}
    assert searches(tune=9, models=models) == {"gru": 5, "linear": 9}


def test_a_parameter_that_is_given_is_not_searched():
    space = search_space(Candidate(name="trees", family="xgboost", parameters={"max_depth": 3}))
    assert "learning_rate" in space and "depth" not in space


@pytest.mark.parametrize("family", [name for name, family in FAMILIES.items() if family.search_space])
def test_a_familys_own_search_space_is_valid(family):
    if advice := missing_extra(family):
        pytest.skip(advice)
    assert searches(models={family: {"tune": True}}) == {family: 20}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tune": 201}, "from 1 to 200 trials"),
        ({"tune": "often"}, "tune: give true, false, a number of trials"),
        ({"tune": {"trails": 5}}, "Did you mean 'trials'"),
        ({"models": {"lstm": {"tune": 0}}}, "models.lstm.tune.trials: give from 1 to 200"),
        ({"models": {"ets": {"tune": True}}}, "models.ets.tune: .*nothing to search"),
        ({"models": {"lstm": {"tune": {"ranges": {"hiden": [8]}}}}}, "Did you mean 'hidden'"),
        ({"models": {"lstm": {"tune": {"ranges": {"hidden": 8}}}}}, "give 'hidden' a range"),
        ({"models": {"lstm": {"tune": {"ranges": {"hidden": {"min": 9, "max": 8}}}}}}, "'min' must be below"),
        (
            {"models": {"lstm": {"tune": {"ranges": {"layers": {"min": 1, "max": 9}}}}}},
            "ranges.layers.*at most 8, not 9",
        ),
        ({"models": {"lstm": {"hidden": 8, "tune": {"ranges": {"hidden": [4]}}}}}, "'hidden' has a value and a range"),
    ],
)
def test_a_search_that_cannot_run_is_refused_by_its_cause(keys, message):
    with pytest.raises(UsageError, match=message):
        searches(**keys)


def test_a_time_limit_counts_the_trials():
    def skipped(**keys):
        return make_plan(echoing(), pipeline_of(models=["lstm"], time_limit="30s", **keys)).skipped

    assert not skipped() and "time_limit" in skipped(tune=100)["lstm"]


def test_optuna_is_imported_only_for_a_search():
    code = "import sys, forecasting.api; sys.exit('optuna' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_python_api_fits_and_shows_the_chosen_values(tmp_path):
    rows, models = sales(), {"arima": {"tune": {"trials": 2, "ranges": {"p": [4]}}}}
    keys = {"id": "store", "time": "date", "target": "units", "horizon": 7, "models": models, "ensemble": False}
    forecasting.fit(rows, **keys).save(tmp_path / "model")
    model = forecasting.Model.load(tmp_path / "model")
    assert model.forecaster.members[0].parameters.p == 4
    assert (
        model.leaderboard.loc["arima", "tuned"] == forecasting.backtest(rows, **keys).loc["arima", "tuned"] == {"p": 4}
    )


def test_a_retrain_shows_the_chosen_values_everywhere(shop):
    shop.configure(models={"arima": {"tune": {"trials": 2, "ranges": {"p": [4]}}}})
    assert "arima: Tuned to {p: 4}" in shop.attempt("retrain", at=200).out
    (run,) = shop.mlflow.search_runs(
        [each.experiment_id for each in shop.mlflow.search_experiments()], "params.p = '4'"
    )
    assert run.info.run_name == "arima"
    assert run_cli("report", shop.file, "-o", shop.folder / "report.html").status == 0
    assert "Tuned to {p: 4}" in (shop.folder / "report.html").read_text()
