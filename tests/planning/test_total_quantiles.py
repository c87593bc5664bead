"""The quantiles of totals, against distributions whose sums are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from forecasting.models.contract import FINE_LEVELS, Forecast
from forecasting.models.levels import expectation, interpolate, normal_scores
from forecasting.planning.totals.step_dependence import StepDependence
from forecasting.planning.totals.total_calibration import LevelBacktest
from forecasting.planning.totals.total_windows import TotalWindow
from forecasting.planning.totals.totals_model import TotalsModel
from tests.panels import pipeline_of

HORIZON, LEVELS = 12, (0.1, 0.5, 0.9, 0.95)
WHOLE_HORIZON = [TotalWindow(HORIZON, 0, HORIZON - 1, range(HORIZON))]
PATTERNS = ["independent", "fades_in_4", "random_walk", "constant", "cancelling"]


def forecast_of(distribution):
    mean, failed = expectation(distribution[..., 1:-1]), np.zeros(len(distribution), bool)
    return Forecast(mean, interpolate(distribution, FINE_LEVELS, LEVELS), failed, distribution=distribution)


def normal(series, mean=0.0, deviation=1.0):
    return forecast_of(np.tile(mean + deviation * normal_scores(FINE_LEVELS), (series, HORIZON, 1)))


def model_of(pattern, whole=False):
    return TotalsModel(dependence={"series": StepDependence(shares={pattern: 1})}, whole=whole)


def correlations(pattern):
    steps = np.arange(1, HORIZON + 1)
    lags = np.abs(steps[:, None] - steps)
    return {
        "independent": lags == 0,
        "fades_in_4": np.exp(-lags / 4),
        "random_walk": np.sqrt(np.minimum.outer(steps, steps) / np.maximum.outer(steps, steps)),
        "constant": np.ones(lags.shape),
        "cancelling": (lags == 0) - 0.5 * (lags == 1),
    }[pattern].astype(float)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_paths_have_the_correlation_of_their_pattern(pattern):
    dependence = StepDependence(shares={pattern: 1})
    assert np.corrcoef(dependence.draw(HORIZON, 20_000)) == pytest.approx(correlations(pattern), abs=0.03)
    assert dependence.variance(range(3, 9)) == pytest.approx(correlations(pattern)[3:9, 3:9].sum())


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_sum_of_normal_steps_has_the_normal_quantiles(pattern):
    found = model_of(pattern).quantiles("series", normal(1, -50, 2), WHOLE_HORIZON, LEVELS)[0, 0]
    deviation = 2 * np.sqrt(correlations(pattern).sum())
    assert found == pytest.approx(-50 * HORIZON + deviation * normal_scores(LEVELS), abs=0.03 * deviation)


def test_a_sum_of_counts_is_whole_and_near_the_true_one():
    one_step = stats.poisson.ppf(FINE_LEVELS, 0.4)
    forecast = forecast_of(np.tile(one_step, (1, HORIZON, 1)))
    found = model_of("independent", whole=True).quantiles("series", forecast, WHOLE_HORIZON, LEVELS)[0, 0]
    assert (found == found.round()).all()
    assert found == pytest.approx(stats.poisson.ppf(LEVELS, 0.4 * HORIZON), abs=1)


@pytest.mark.parametrize("lowest", [0, 0.001])
def test_a_tail_that_contradicts_the_mean_does_not_move_the_total_away_from_it(lowest):
    forecast = forecast_of(np.tile(np.maximum(normal_scores(FINE_LEVELS), lowest) * 10, (1, HORIZON, 1)))
    forecast = replace(forecast, mean=forecast.mean / 3)
    low, _, high, _ = model_of("independent").quantiles("series", forecast, WHOLE_HORIZON, LEVELS)[0, 0]
    assert low < forecast.mean.sum() < high


def test_certain_steps_give_their_sum_and_one_step_its_own_quantiles():
    model = model_of("fades_in_4", whole=True)
    assert (model.quantiles("series", normal(1, 2.125, 0), WHOLE_HORIZON, LEVELS) == 25.5).all()
    forecast = normal(1, 5)
    assert (
        model.quantiles("series", forecast, [TotalWindow(1, 0, 0, range(1))], LEVELS) == forecast.quantiles[:, :1]
    ).all()


def test_totals_and_paths_of_a_series_do_not_depend_on_the_others():
    forecast = forecast_of(np.sort(np.random.default_rng(0).gamma(2, 3, (300, HORIZON, len(FINE_LEVELS)))))
    model, ids = model_of("fades_in_4"), pd.DataFrame({"id": np.arange(300).astype(str)})
    totals, paths = model.quantiles("series", forecast, WHOLE_HORIZON, LEVELS), model.paths(forecast, ids, 5, 1)
    for rows in np.split(np.arange(300), [1, 140]):
        assert (model.quantiles("series", forecast.select(rows), WHOLE_HORIZON, LEVELS) == totals[rows]).all()
        assert (model.paths(forecast.select(rows), ids.iloc[rows], 5, 1) == paths[rows]).all()


def test_paths_of_a_slow_seller_are_counts_that_keep_its_mean():
    forecast = forecast_of(np.tile(np.maximum(normal_scores(FINE_LEVELS), 0) * 0.3, (1, HORIZON, 1)))
    paths = model_of("independent", whole=True).paths(forecast, pd.DataFrame({"id": ["a"]}), 4000, 0)
    assert set(np.unique(paths)) == {0, 1}
    assert paths.mean() == pytest.approx(forecast.mean.mean(), rel=0.05)


def learn(errors, deviation=1.0, apart=HORIZON):
    """From a backtest of standard normal `errors` (series, cutoffs, horizon), forecast with `deviation`."""
    cutoffs = 100 + apart * np.arange(errors.shape[1])
    periods = np.add.outer(cutoffs, np.arange(HORIZON))
    forecasts = [normal(len(errors), 0, deviation)] * len(cutoffs)
    backtest = LevelBacktest("series", forecasts, lambda cutoff: np.where(periods < (cutoff or np.inf), errors, np.nan))
    windows = {int(cutoff): [TotalWindow(HORIZON, cutoff, cutoff + HORIZON - 1, range(HORIZON))] for cutoff in cutoffs}
    model, (coverage,) = TotalsModel.learn([backtest], windows, pipeline_of(HORIZON, totals=HORIZON), whole=False)
    return model, coverage


def errors_of(pattern, series=200, cutoffs=6):
    return np.random.default_rng(0).multivariate_normal(np.zeros(HORIZON), correlations(pattern), (series, cutoffs))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_dependence_is_learned_though_values_are_missing(pattern):
    errors = errors_of(pattern)
    errors[np.random.default_rng(1).random(errors.shape) < (0 if pattern == "cancelling" else 0.1)] = np.nan
    model, coverage = learn(errors)
    assert model.dependence["series"].variance(range(HORIZON)) == pytest.approx(correlations(pattern).sum(), rel=0.15)
    assert coverage.count == 1200
    assert 0.72 < coverage.coverage < 0.87
    assert 0.91 < coverage.at_or_below["p95"] < 0.98


def test_totals_widen_where_the_backtest_shows_them_too_narrow():
    errors = errors_of("independent", cutoffs=16)
    model, _ = learn(errors, deviation=0.7)
    low, _, high, _ = model.quantiles("series", normal(1, 0, 0.7), WHOLE_HORIZON, LEVELS)[0, 0]
    assert np.mean((low < errors.sum(axis=2)) & (errors.sum(axis=2) < high)) > 0.75  # Uncalibrated, it is 0.63.


def test_coverage_is_that_of_totals_which_knew_nothing_of_their_own_window():
    """With one cutoff only the prior can serve, and that is too narrow for errors that never change."""
    model, coverage = learn(errors_of("constant", series=1000, cutoffs=1))
    assert coverage.coverage < 0.65
    assert model.dependence["series"].variance(range(HORIZON)) > 0.9 * HORIZON**2


def test_a_backtest_without_a_truth_gives_the_prior_and_no_coverage():
    model, coverage = learn(np.full((2, 2, HORIZON), np.nan))
    assert model.dependence["series"].weights == pytest.approx(StepDependence().weights)
    assert (coverage.count, coverage.coverage) == (0, None)
