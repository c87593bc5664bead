import numpy as np
import pandas as pd
import pytest

from forecasting.report.patterns import patterns
from tests.report.panels import panel_of

DAYS = np.arange(900)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("series", [1, 30])
def test_the_main_periods_are_found_strongest_first(series):
    target = 50 + DAYS / 30 + 3 * np.sin(2 * np.pi * DAYS / 7) + 2 * np.sin(2 * np.pi * DAYS / 45) + noise(series, 900)
    rhythm = patterns(panel_of(target), (7,)).rhythm
    assert [cycle.periods for cycle in rhythm.cycles] == pytest.approx([7, 45], rel=0.02)
    assert [cycle.share for cycle in rhythm.cycles] == pytest.approx([4.5 / 7.5, 2 / 7.5], abs=0.05)


def test_a_weak_cycle_is_found_under_slow_drift():
    drift = pd.DataFrame(noise(900, 100)).ewm(alpha=0.05).mean().to_numpy().T
    cycles = patterns(panel_of(drift + 0.04 * np.sin(2 * np.pi * DAYS / 7)), (7,)).rhythm.cycles
    assert [cycle.periods for cycle in cycles] == pytest.approx([7], rel=0.02)


@pytest.mark.parametrize("shape", [(1, 60), (1, 900), (40, 200)])
def test_noise_has_no_main_period(shape):
    found = [patterns(panel_of(noise(*shape, seed=seed)), (1,)).rhythm.cycles for seed in range(20)]
    assert sum(map(bool, found)) <= 1


@pytest.mark.parametrize("gaps", [False, True])
def test_autocorrelation_is_that_of_the_process(gaps):
    shocks, missing = noise(20, 900), gaps & (noise(20, 900, seed=1) > 0.3)
    rhythm = patterns(panel_of(np.where(missing, np.nan, shocks + np.roll(shocks, 1, axis=1))), (1,)).rhythm
    assert rhythm.autocorrelation[:3] == pytest.approx([0.5, 0, 0], abs=0.03)


def test_the_trend_is_not_ruled_by_the_largest_series():
    rising, flat = np.repeat([1.0, 3.0], 450), np.full(900, 1e6)
    assert patterns(panel_of([rising, flat]), (1,)).trend.change == pytest.approx(2.5 / 1.5 - 1)


def test_correlations_are_taken_within_each_series():
    price, level = noise(3, 907), np.array([[0], [100], [900]])
    target = level - price[:, :900] + noise(3, 900, seed=1)
    target[0, 5] = np.nan
    future = {"price": price + level, "flat": np.ones((3, 907)), "code": price}
    panel = panel_of(target, future=future, categorical=frozenset({"code"}), static={"area": level[:, 0]})
    expected = np.mean([pd.Series(row).corr(pd.Series(prices)) for row, prices in zip(target, price, strict=True)])
    assert patterns(panel, (1,)).correlations == {
        "area": pytest.approx(1, abs=1e-3),
        "price": pytest.approx(expected),
        "flat": None,
    }


def test_masked_values_that_all_equal_the_kept_ones_do_not_differ():
    cloudy = np.array([DAYS % 5 == 0])
    panel = panel_of(np.where(cloudy, np.nan, 3.0), masked=np.where(cloudy, 3.0, np.nan))
    assert patterns(panel, (1,)).masking.p_value == 1


@pytest.mark.parametrize(("factor", "differs"), [(0.6, True), (1.0, False)])
def test_masked_values_are_compared_with_the_kept_ones(factor, differs):
    values, cloudy = np.array([[100], [5000]]) * (1 + 0.1 * noise(2, 900)), np.array([DAYS % 5 == 0, DAYS % 20 == 0])
    panel = panel_of(np.where(cloudy, np.nan, values), masked=np.where(cloudy, factor * values, np.nan))
    masking = patterns(panel, (1,)).masking
    assert (masking.count, masking.share) == (225, 0.125)
    assert masking.difference == pytest.approx(factor - 1, abs=0.02)
    assert (masking.p_value < 0.05) == differs
