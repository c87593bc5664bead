"""Accidents are not repeated, and forecasts stay within what a series could do."""

import numpy as np
import pytest

from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.ensemble import Combined
from forecasting.forecaster.output import Output
from forecasting.models.contract import LEVELS, MEDIAN, Candidate
from forecasting.models.levels import expectation, normal_scores
from forecasting.models.member import Member
from forecasting.models.preparation.accidents import without_accidents
from forecasting.models.preparation.limits import limit_tails
from forecasting.models.problem.choices import choose_problem
from tests.panels import panel_of, pipeline_of

LOW, HIGH = LEVELS.index(0.1), LEVELS.index(0.9)


def noise(*shape):
    return np.random.default_rng(0).normal(100, 4, shape)


def changed(values, frequency="D", **columns):
    """The periods of the first series that are hidden or altered."""
    panel = panel_of(values, frequency=frequency, **columns)
    cleaned = without_accidents(panel, choose_problem(panel, pipeline_of(), 1))
    return np.flatnonzero(cleaned[0] != panel.target[0]).tolist()


def quantiles_of(family, values, frequency="D"):
    panel = panel_of(values, frequency=frequency)
    member = Member.fit(Candidate(name=family, family=family), panel, choose_problem(panel, pipeline_of(), 1), "cpu")
    return member.predict(panel, "cpu")[0]


@pytest.mark.parametrize("factor", [4, 2, 0])
@pytest.mark.parametrize(
    ("frequency", "length", "first", "end"),
    [("D", 1460, 1150, 1180), ("W", 208, 160, 166), ("MS", 48, 38, 40), ("MS", 48, 45, 46), ("h", 900, 800, 830)],
)
def test_what_stood_out_once_is_hidden(frequency, length, first, end, factor):
    values = noise(length)
    values[first:end] *= factor
    assert changed(values, frequency) == list(range(first, end))


def test_two_accidents_are_hidden_unless_they_came_at_one_time_of_year():
    for peaks, hidden in (([500, 1000], [500, 1000]), ([500, 885], [])):
        values = noise(1200)
        values[peaks] *= 4
        assert changed(values) == hidden


def test_a_surge_no_larger_than_the_season_is_hidden():
    values = noise(1500) * (1 + 0.6 * np.sin(2 * np.pi * np.arange(1500) / 365.25))
    values[1150:1180] *= 2
    assert changed(values) == list(range(1150, 1180))


def test_a_peak_that_came_every_year_or_has_had_no_second_chance_stays():
    for length, peaks in ((48, [11, 23, 35, 47]), (30, [11, 23]), (20, [9])):
        values = noise(length)
        values[peaks] *= 4
        assert changed(values, "MS") == []


@pytest.mark.parametrize("since", [2, 20, 200])
def test_a_new_level_is_no_accident(since):
    values = noise(600)
    values[-since:] *= 3
    assert changed(values) == []


def test_a_peak_that_a_covariate_explains_stays():
    values, promotion = noise(200), np.zeros((1, 207))
    values[150:153], promotion[0, 150:153] = 400, 1
    assert changed(values) == [150, 151, 152]
    assert changed(values, future={"promotion": promotion}) == []


@pytest.mark.parametrize("family", ["ets", "linear"])
@pytest.mark.parametrize(("frequency", "last"), [("MS", 1000), ("W", 1e6), ("D", 0)])
def test_one_last_spike_moves_the_forecast_only_a_little(family, frequency, last):
    means = expectation(quantiles_of(family, np.append(noise(47), last), frequency))
    assert np.abs(means - 100).max() < 15


def test_a_jump_in_a_series_whose_changes_last_is_believed():
    walk = 100 + np.random.default_rng(0).normal(size=200).cumsum()
    assert changed(np.append(walk, walk[-1] + 30)) == []


def test_negative_series_among_spiky_ones_keep_their_sign():
    values = np.random.default_rng(0).lognormal(4, 1.2, (900, 60))
    values[0], values[1] = -noise(60), noise(60) - 100
    quantiles = quantiles_of("linear", values)
    np.testing.assert_allclose(quantiles[0, :, MEDIAN], -100, atol=8)
    assert (quantiles[1, :, LOW] < -2).all() and (quantiles[1, :, HIGH] > 2).all()


def test_tails_are_held_near_the_record_but_the_median_is_free():
    history = noise(2, 400)
    quantiles = np.array([100.0, 500.0])[:, None, None] + 1000 * normal_scores(LEVELS)
    limit_tails(quantiles, history)
    assert quantiles[:, 0, MEDIAN].tolist() == [100, 500]
    assert history[0].max() < quantiles[0].max() < history[0].max() + np.ptp(history[0]) / 2


@pytest.mark.parametrize("family", ["seasonal_naive", "ets", "linear"])
def test_an_interval_has_width_unless_the_history_never_varied(family):
    periods = np.arange(280)
    values = [1 + periods % 7, np.where(periods < 30, 9, 5), np.where(periods < 100, 9, 0), np.full(280, 5)]
    quantiles = quantiles_of(family, values).clip(min=0)
    widths = quantiles[..., HIGH] - quantiles[..., LOW]
    assert (widths[:3] > 1e-5).all()
    assert (widths[3] < 1e-9).all()


@pytest.mark.parametrize("family", ["ets", "linear"])
@pytest.mark.parametrize("chance", [0.02, 0.005])
def test_series_that_have_not_started_get_the_mean_of_those_that_did(family, chance):
    random = np.random.default_rng(0)
    demand = (np.arange(47) >= random.geometric(chance, (3000, 1))) * random.poisson(2, (3000, 47))
    waiting = ~demand[:, :40].any(axis=1)
    means = expectation(quantiles_of(family, demand[:, :40]))
    assert means[waiting].sum() / demand[waiting, 40:].sum() == pytest.approx(1, abs=0.25)


def test_rounding_leaves_an_interval_its_width_except_at_zero():
    output = Output(gap=0, levels=(0.1, 0.5, 0.9), low=None, high=None, nonnegative=True, keeps_width=True)
    quantiles = np.array([5.0, 0.0])[:, None, None] + 0.1 * normal_scores(LEVELS)
    forecast, _ = Calibration(rounded=True).apply(
        Combined(quantiles, quantiles), np.zeros(2, bool), np.zeros(2), output
    )
    assert forecast.quantiles[0, 0, 0] < 5 < forecast.quantiles[0, 0, 2]
    assert not forecast.quantiles[1].any()
