"""Seasons of any length, of a series' own, and from short histories."""

from dataclasses import replace

import numpy as np
import pytest

from forecasting.evaluation.plan import make_plan
from forecasting.models.contract import MEDIAN, Candidate
from forecasting.models.member import Member
from forecasting.models.problem.choices import choose_problem, final_problem
from forecasting.models.problem.seasons import find_seasons
from tests.panels import panel_of, pipeline_of, train


def final_quantiles(target, horizon, frequency, family="theta"):
    """One family's forecast under the choices of the final fit."""
    panel, pipeline = panel_of(target, horizon, frequency), pipeline_of(horizon)
    plan = make_plan(panel, pipeline)
    problem = final_problem(plan.problem, panel, pipeline, plan.cutoffs[0])
    return Member.fit(Candidate(name=family, family=family), panel, problem, "cpu").predict(panel, "cpu")[0]


def miss(truth, horizon, frequency, family="theta", noise=0.04):
    truth = np.atleast_2d(truth).astype(float)
    seen = (truth * np.random.default_rng(0).normal(1, noise, truth.shape))[:, :-horizon]
    medians = final_quantiles(seen, horizon, frequency, family)[..., MEDIAN]
    return np.abs(medians - truth[:, -horizon:]).sum() / np.abs(truth[:, -horizon:]).sum()


@pytest.mark.parametrize("family", ["seasonal_naive", "ets", "linear"])
@pytest.mark.parametrize(
    ("frequency", "season", "length", "sign"),
    [("MS", 12, 24, 1), ("MS", 12, 20, -1), ("QS", 4, 8, 1), ("W", 52, 104, 1), ("B", 5, 10, 1), ("h", 24, 48, 1)],
)
def test_two_cycles_of_the_calendar_are_enough(frequency, season, length, sign, family):
    cycle = 120 + 70 * np.sin(2 * np.pi * np.arange(season) / season) + 60 * (np.arange(season) == 2)
    assert miss(sign * np.resize(cycle, length + season), season, frequency, family) < 0.1


def test_the_whole_engine_forecasts_a_year_from_two():
    cycle = np.array([30, 35, 50, 90, 140, 150, 145, 110, 70, 40, 35, 120])
    panel = panel_of(np.tile(cycle, 2) * np.random.default_rng(0).normal(1, 0.04, 24), 12, "MS")
    forecast = train(panel, pipeline_of(12, models=["theta", "linear"])).forecast(panel)
    np.testing.assert_allclose(forecast.mean[0], cycle, rtol=0.2)


@pytest.mark.parametrize(("frequency", "season", "length"), [("MS", 12, 24), ("MS", 12, 17), ("D", 7, 14)])
def test_a_short_history_of_noise_gets_no_wild_season(frequency, season, length):
    noise = np.random.default_rng(0).normal(100, 10, (300, length))
    swings = final_quantiles(noise, season, frequency)[..., MEDIAN].std(1)
    assert np.median(swings) < 2.5
    assert np.quantile(swings, 0.95) < 10


def test_a_step_between_two_years_is_no_season():
    values = np.repeat([100, 200], 12) * np.random.default_rng(0).normal(1, 0.04, (20, 24))
    assert np.abs(np.diff(final_quantiles(values, 12, "MS")[..., MEDIAN], prepend=200)).mean(0).max() < 10


@pytest.mark.parametrize(("season", "cycles"), [(360, 12), (900, 6), (3600, 4)])
def test_a_season_of_any_length_is_found(season, cycles):
    values = np.resize(np.where(np.arange(season) < season // 6, 30, 100), season * cycles)
    panel = panel_of(values + np.random.default_rng(0).normal(0, 3, len(values)), 60, "s")
    problem = choose_problem(panel, pipeline_of(60), 1)
    assert season in (problem.season, *problem.long_seasons)


@pytest.mark.parametrize("family", ["seasonal_naive", "theta", "linear"])
@pytest.mark.parametrize(("frequency", "seasons"), [("D", (4, 7, 10, 23)), ("h", (5, 17, 36)), ("W", (3, 4, 6, 8))])
def test_each_series_keeps_its_own_season(frequency, seasons, family):
    periods = np.arange(330)
    truth = [50 + 0.05 * periods + 80 * (periods % season == 1) for season in seasons]
    assert miss(truth, 24, frequency, family) < 0.06


def test_walks_noise_and_autoregressions_have_no_season_of_their_own():
    shocks = np.random.default_rng(0).normal(size=(100, 300))
    swinging = shocks.copy()
    for period in range(1, 300):
        swinging[:, period] -= 0.7 * swinging[:, period - 1]
    for values in (shocks, shocks.cumsum(1), swinging, np.exp(shocks), np.arange(300)):
        assert choose_problem(panel_of(values), pipeline_of(), 1).longest_own_season == 0


def test_one_series_that_sells_only_in_summer_wakes_among_others():
    summer = 100.0 * (np.arange(1250) % 365.25 // 91 == 1)
    values = np.vstack([summer, np.full((5, 1250), 40)]) * np.random.default_rng(0).normal(1, 0.1, (6, 1250))
    medians = final_quantiles(values[:, :1170], 45, "D", "linear")[0, :, MEDIAN]
    assert np.abs(medians - summer[1170:1215]).sum() < 0.2 * summer[1170:1215].sum()


@pytest.mark.parametrize("family", ["theta", "ets", "arima"])
def test_the_per_series_families_see_a_year_of_weeks(family):
    truth = 100 + 12 * np.sin(2 * np.pi * np.arange(450) / 52.18)
    seen = truth[:424] + np.random.default_rng(0).normal(0, 8, (10, 424))
    assert np.abs(final_quantiles(seen, 26, "W", family)[..., MEDIAN] - truth[424:]).mean() < 3.5


def test_a_series_gets_the_same_forecast_alone_and_without_the_periods_before_its_start():
    periods = np.arange(200)
    values = np.random.default_rng(0).normal(50, 1, (3, 200)) + [30 * (periods % n == 0) for n in (5, 9, 11)]
    values[0, :70], values[0, 150] = np.nan, 900
    panel = panel_of(values)
    member = Member.fit(Candidate(name="ets", family="ets"), panel, choose_problem(panel, pipeline_of(), 1), "cpu")
    alone = replace(panel.select(np.array([0])), target=values[:1, 70:], times=panel.times[70:])
    np.testing.assert_allclose(member.predict(alone, "cpu")[0][0], member.predict(panel, "cpu")[0][0], rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_long_season_has_its_exact_length_though_each_cycle_comes_a_little_early_or_late(seed):
    rng = np.random.default_rng(seed)
    periods = np.arange(rng.integers(6000, 8000))
    starts = np.arange(0, len(periods) + 360, 360) + rng.normal(0, 3, (len(periods) + 719) // 360)
    dips = ((60 - np.abs(periods[:, None] - starts).min(axis=1)) / 40).clip(0, 1)
    panel = panel_of(100 - 40 * dips + rng.normal(size=len(periods)), frequency="10s")
    assert find_seasons(panel, (), panel.length, panel.length).season == 360
