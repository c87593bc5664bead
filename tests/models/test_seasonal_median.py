"""The median of the last cycles."""

import numpy as np
import pytest

from forecasting.evaluation.plan import make_plan
from forecasting.models.contract import LEVELS, MEDIAN, Problem
from forecasting.models.statistical import seasonal_median
from tests.panels import panel_of, pipeline_of

LOW, HIGH = LEVELS.index(0.1), LEVELS.index(0.9)
BUSY = np.arange(48) < 12


def quantiles_of(values):
    return seasonal_median.predict({}, panel_of(values, 48, "30min"), Problem(reach=48, season=48), None, "cpu")


def test_intervals_are_wide_where_the_cycle_is_uncertain_and_hold_their_level():
    values = np.random.default_rng(0).normal(np.where(BUSY, 200, 50), np.where(BUSY, 20, 2), (100, 11, 48))
    quantiles, truth = quantiles_of(values[:, :10].reshape(100, -1)), values[:, 10]
    widths = quantiles[..., HIGH] - quantiles[..., LOW]
    assert widths[:, BUSY].mean() > 4 * widths[:, ~BUSY].mean()
    assert 0.75 < ((quantiles[..., LOW] < truth) & (truth < quantiles[..., HIGH])).mean() < 0.92


def test_a_passing_deviation_fades_and_an_odd_cycle_is_outvoted():
    cycle = np.where(BUSY, 200.0, 50.0)
    values = np.tile(cycle, 8)
    values[-20:] += 30
    values[100:120] += 30
    excess = quantiles_of(values)[0, :, MEDIAN] - cycle
    assert excess[0] > 20
    np.testing.assert_allclose(excess[24:], 0, atol=1e-6)


def test_a_deviation_that_outlasts_all_earlier_ones_is_a_new_level():
    cycle = np.where(BUSY, 200.0, 50.0)
    values = np.tile(cycle, (50, 8)) + np.random.default_rng(0).normal(size=(50, 8 * 48))
    values[:, -60:] += 10
    excess = (quantiles_of(values)[..., MEDIAN] - cycle).mean(axis=0)
    assert excess.min() > 7 and excess.max() < 11


@pytest.mark.parametrize(("frequency", "included"), [("h", True), ("D", False)])
def test_presets_include_it_only_for_a_season_of_many_periods(frequency, included):
    plan = make_plan(panel_of(np.random.default_rng(0).normal(size=200), frequency=frequency), pipeline_of())
    assert ("seasonal_median" in [candidate.name for candidate in plan.candidates]) == included
