import numpy as np
import pytest

from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.evidence import Evidence
from forecasting.forecaster.output import Output
from forecasting.models.contract import LEVELS
from forecasting.models.levels import expectation, normal_scores

HORIZON = 12
OUTPUT = Output(gap=0, levels=(0.1, 0.5, 0.9), low=None, high=None, nonnegative=True)


def learned(truth, quantiles):
    """From `truth` (series, periods), in windows that follow each other and all had the same `quantiles`."""
    series, period = (part.ravel() for part in np.indices(truth.shape))
    rows, ones = np.tile(quantiles, (truth.size, 1)), np.ones(truth.size)
    evidence = Evidence(rows[:, None], truth.ravel(), 0 * ones, ones, series, period % HORIZON, period, None)
    return Calibration.learn(evidence, rows, HORIZON, whole=False)


def applied(calibration, quantiles):
    forecast, _ = calibration.apply(np.tile(quantiles, (1, HORIZON, 1)), np.zeros(1, bool), np.zeros(1), OUTPUT)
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
