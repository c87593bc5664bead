from dataclasses import replace

import numpy as np
import pytest

from forecasting.evaluation.leaderboard import compare
from forecasting.evaluation.trial import Trial
from forecasting.forecaster.recipe import Recipe
from forecasting.models.contract import LEVELS, Candidate
from forecasting.models.levels import normal_scores
from tests.panels import leaderboard, panel_of, pipeline_of, seasonal

QUICK = ["theta", "ets", "linear"]


@pytest.mark.parametrize("metric", ["sql", "wql", "mase", "mae", "rmse", "smape", "mape", "wape"])
def test_entries_are_ordered_by_the_pipelines_metric(metric):
    entries, _, plan = leaderboard(panel_of(seasonal()), pipeline_of(models=QUICK, metric=metric))
    assert set(entries) == {"seasonal_naive", "ensemble", *QUICK}
    losses = [np.nanmean(entry.losses) for entry in entries.values()]
    assert losses == sorted(losses) == pytest.approx([entry.scores[metric] for entry in entries.values()])
    assert list(entries)[-1] == "seasonal_naive"
    ensemble = entries["ensemble"]
    assert sum(ensemble.weights.values()) == pytest.approx(1)
    assert (ensemble.losses.shape, len(ensemble.by_step), len(ensemble.by_series)) == ((6, len(plan.cutoffs)), 7, 6)


@pytest.mark.parametrize("keys", [{}, {"backtest": {"refit": True, "windows": 3}, "outliers": True}])
def test_nothing_after_a_cutoff_changes_its_forecast(keys):
    pipeline, target = pipeline_of(models=QUICK, **keys), seasonal()
    before, _, plan = leaderboard(panel_of(target), pipeline)
    target[:, plan.cutoffs[1] :] *= -30
    after, _, changed_plan = leaderboard(panel_of(target), pipeline)
    assert changed_plan == plan
    for name, entry in before.items():
        for old, new in zip(entry.forecasts[:2], after[name].forecasts, strict=False):
            np.testing.assert_array_equal(old.quantiles, new.quantiles)
            np.testing.assert_array_equal(old.mean, new.mean)
        assert not np.array_equal(entry.forecasts[2].mean, after[name].forecasts[2].mean)


def test_refitting_changes_only_the_later_cutoffs():
    once, each = (
        leaderboard(panel_of(seasonal()), pipeline_of(models=["linear"], backtest={"refit": refit}))[1][1].quantiles
        for refit in (False, True)
    )
    np.testing.assert_array_equal(once[:, 0], each[:, 0])
    assert not np.array_equal(once[:, 1], each[:, 1])


def test_scores_use_the_outliers_that_models_do_not_see():
    target = seasonal(series=1)
    target[0, [30, 52, 71, 116]] += 700
    entries, _, plan = leaderboard(panel_of(target), pipeline_of(models=["ets"], outliers=True))
    assert np.abs(entries["ets"].forecasts[0].quantiles[..., 4] - target[:, plan.cutoffs[0] :][:, :7]).max() < 5
    assert entries["ets"].scores["mae"] > 700 / 7 / len(plan.cutoffs)


@pytest.fixture(scope="module")
def noise():
    """Standard normal noise around 100, and trials that forecast it with a chosen shift and width."""
    panel, pipeline = (
        panel_of(np.random.default_rng(0).normal(100, 1, (300, 300))),
        pipeline_of(models=["theta", "ets"]),
    )
    _, trials, plan = leaderboard(panel, pipeline)

    def entries(*shapes):
        made = [
            replace(trial, quantiles=0 * trial.quantiles + 100 + shift + width * normal_scores(LEVELS))
            for trial, (shift, width) in zip(trials[1:], shapes, strict=False)
        ]
        return {entry.name: entry for entry in compare(made, panel, pipeline, plan)}

    return panel.target[:, -7:], entries


@pytest.mark.parametrize("width", [0.5, 2])
def test_calibration_brings_an_interval_toward_its_level(noise, width):
    truth, entries = noise
    quantiles = entries((0, width))["theta"].forecasts[-1].quantiles
    assert ((quantiles[..., 0] <= truth) & (truth <= quantiles[..., -1])).mean() == pytest.approx(0.8, abs=0.06)


def test_calibration_takes_bias_out_of_the_mean(noise):
    assert noise[1]((0.4, 1))["theta"].forecasts[-1].mean.mean() == pytest.approx(100, abs=0.1)


def test_weights_cancel_opposite_errors_and_drop_a_bad_member(noise):
    entries = noise[1]((1, 1), (-3, 1))
    assert next(iter(entries)) == "ensemble"
    assert entries["ensemble"].weights["theta"] == pytest.approx(0.75, abs=0.05)
    assert noise[1]((0, 1), (20, 1))["ensemble"].weights == {"theta": 1}


@pytest.mark.parametrize(
    "champion",
    [
        Recipe(name="ets", members=(Candidate(name="ets", family="ets"),)),
        Recipe(name="renamed", members=(Candidate(name="renamed", family="ets"),)),
        Recipe(name="arima", members=(Candidate(name="arima", family="arima", parameters={"p": 1}),)),
        Recipe(name="ensemble", members=(Candidate(name="theta", family="theta"), Candidate(name="ets", family="ets"))),
    ],
)
def test_the_champions_recipe_has_one_entry_and_leaves_the_ensemble_alone(champion):
    entries, _, _ = leaderboard(panel_of(seasonal()), pipeline_of(models=["ets", "arima"]), champion)
    assert [entry.recipe for entry in entries.values()].count(champion) == 1
    assert [member.name for member in entries["ensemble"].recipe.members] == ["seasonal_naive", "ets", "arima"]


def test_the_ensemble_can_be_switched_off():
    assert "ensemble" not in leaderboard(panel_of(seasonal()), pipeline_of(models=["ets"], ensemble=False))[0]


def test_a_stored_trial_scores_the_same(tmp_path):
    panel, pipeline = panel_of(seasonal()), pipeline_of(models=["linear"])
    entries, trials, plan = leaderboard(panel, pipeline)
    for trial in trials:
        trial.save(tmp_path / trial.candidate.name)
    loaded = [Trial.load(tmp_path / name) for name in ("linear", "seasonal_naive")]
    assert [entry.scores for entry in compare(loaded, panel, pipeline, plan)] == [e.scores for e in entries.values()]
