import numpy as np
import pytest

from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.ensemble import Combined, combine
from forecasting.forecaster.evidence import Evidence
from forecasting.forecaster.output import Output
from forecasting.models.contract import LEVELS, MEDIAN, Problem
from forecasting.models.levels import central_width, expectation, normal_scores

HORIZON = 12
OUTPUT = Output(gap=0, levels=(0.1, 0.5, 0.9), low=None, high=None, nonnegative=True)


def learned(truth, quantiles):
    """From `truth` (series, periods), in windows that follow each other and all had the same `quantiles`."""
    series, period = (part.ravel() for part in np.indices(truth.shape))
    rows, ones = np.tile(quantiles, (truth.size, 1)), np.ones(truth.size)
    evidence = Evidence(rows[:, None], truth.ravel(), 0 * ones, ones, series, period % HORIZON, period, None)
    return Calibration.learn(evidence, Combined(rows, rows), HORIZON, whole=False)


def applied(calibration, quantiles):
    steps = np.tile(quantiles, (1, HORIZON, 1))
    forecast, _ = calibration.apply(Combined(steps, steps), np.zeros(1, bool), np.zeros(1), OUTPUT)
    return forecast.mean[0, 0], forecast.quantiles[0, 0]


def test_widening_a_skewed_forecast_leaves_its_mean_except_in_older_models():
    skewed = np.exp(normal_scores(LEVELS))
    wide = {"stretches": ((np.log(2),),) * 2}
    calibration = learned(np.random.default_rng(0).lognormal(size=(50, 48)), skewed)
    mean, quantiles = applied(calibration.model_copy(update=wide | {"steps": (0,), "lift": 0}), skewed)
    assert mean == pytest.approx(expectation(skewed))
    assert quantiles[-1] == pytest.approx(2 * skewed[LEVELS.index(0.9)] - 1)
    assert applied(Calibration(**wide), skewed)[0] > 1.3 * mean


@pytest.mark.parametrize(("windows", "low", "high"), [(1, 0, 0.15), (16, 0.22, 0.33)])
def test_a_shift_moves_the_mean_as_far_as_it_has_lasted(windows, low, high):
    truth = np.random.default_rng(0).normal(100.3, 1, (200, windows * HORIZON))
    quantiles = 100 + normal_scores(LEVELS)
    assert low < applied(learned(truth, quantiles), quantiles)[0] - 100 < high


@pytest.mark.parametrize("zeros", [0, 0.15])
def test_an_interval_that_begins_just_above_zero_takes_it_in_only_where_zeros_occur(zeros):
    random, quantiles = np.random.default_rng(0), 0.01 + 10 * np.array(LEVELS) ** 3
    truth = (0.01 + 10 * random.random((50, 48)) ** 3) * (random.random((50, 48)) >= zeros)
    calibration = learned(truth, quantiles).model_copy(update={"steps": (0,), "stretches": ((0,), (0,))})
    low, median, _ = applied(calibration, quantiles)[1]
    assert (low == 0) == bool(zeros)
    assert median == quantiles[LEVELS.index(0.5)]


def test_a_busy_backtest_raises_the_mean_of_a_skewed_forecast_only_a_little():
    skewed = np.exp(normal_scores(LEVELS))
    calibration = learned(2 * np.random.default_rng(0).lognormal(size=(200, 60)), skewed)
    assert applied(calibration, skewed)[0] == pytest.approx(1.05 * expectation(skewed))
    older = Calibration(lift=calibration.lift)
    assert applied(older, skewed)[0] == pytest.approx(expectation(skewed) + older.lift * central_width(skewed))


@pytest.mark.parametrize(("series", "low", "high"), [(1, 1.05, 1.15), (500, 0.98, 1.02)])
def test_intervals_that_just_held_are_widened_only_for_few_series(series, low, high):
    quantiles = 100 + normal_scores(LEVELS)
    truth = np.random.default_rng(0).normal(100, 1, (series, 4 * HORIZON))
    assert low < np.ptp(applied(learned(truth, quantiles), quantiles)[1]) / central_width(quantiles) < high


def test_members_that_disagree_widen_the_interval_and_move_neither_median_nor_mean():
    quantiles = np.exp(normal_scores(LEVELS))
    agreed, apart = (
        combine([quantiles - shift, quantiles + shift], [0.5, 0.5], ["ets", "lstm"], Problem(reach=1))
        for shift in (0, 1)
    )
    np.testing.assert_array_equal(agreed.quantiles, quantiles)
    assert central_width(apart.quantiles) > 1.5 * central_width(quantiles)
    assert apart.quantiles[MEDIAN] == pytest.approx(quantiles[MEDIAN])
    np.testing.assert_allclose(apart.for_mean, quantiles)


@pytest.mark.parametrize(
    ("dormant_scale", "weights", "top"), [(1, [0.5, 0.5], 4), (0, [0.5, 0.5], 12), (1, [0, 1], 20)]
)
def test_the_tail_of_a_pretrained_member_stays_out_of_an_intermittent_mean(dormant_scale, weights, top):
    tail, problem = np.eye(len(LEVELS))[-1], Problem(reach=1, dormant_scale=dormant_scale)
    combined = combine([4 * tail, 20 * tail], weights, ["lstm", "chronos"], problem)
    assert (combined.for_mean[-1], combined.quantiles[-1]) == (top, np.dot(weights, [4, 20]))


def test_a_drift_compounds_in_the_mean_and_leaves_the_quantiles():
    steps = np.tile(100 + normal_scores(LEVELS), (1, HORIZON, 1))
    calibration = Calibration(drift=np.log(0.99), stretches_mean=False)
    forecast, median = calibration.apply(Combined(steps, steps), np.zeros(1, bool), np.zeros(1), OUTPUT)
    np.testing.assert_allclose(forecast.mean[0], 100 * 0.99 ** np.arange(1, HORIZON + 1))
    np.testing.assert_allclose(median, 100)
