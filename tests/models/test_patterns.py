"""Patterns that the models must pick up."""

from dataclasses import replace

import numpy as np
import pytest

from forecasting.models.contract import MEDIAN, Candidate, Problem
from forecasting.models.features.outliers import without_outliers
from forecasting.models.member import Member
from forecasting.models.problem.choices import choose_problem
from tests.panels import LEARNED, panel_of, pipeline_of, seasonal


def medians(family, panel, **parameters):
    problem = choose_problem(panel, pipeline_of(len(panel.times) - panel.length), 1)
    model = Member.fit(Candidate(name=family, family=family, parameters=parameters), panel, problem, "cpu")
    return model.predict(panel, "cpu")[0][..., MEDIAN]


@pytest.mark.parametrize("family", [*LEARNED, "gru", "sklearn", "ets", "arima"])
def test_a_straight_line_goes_on(family):
    np.testing.assert_allclose(medians(family, panel_of(np.arange(1, 101)))[0], np.arange(101, 108), atol=0.7)


@pytest.mark.parametrize("family", LEARNED)
def test_a_promotion_at_step_three_raises_step_three(family):
    promotion = (np.random.default_rng(0).random((6, 127)) < 0.1).astype(float)
    promotion[:, 120:] = 0
    promotion[:, 122] = 1
    usual = seasonal(length=127)
    panel = panel_of((usual + 25 * promotion)[:, :120], future={"promotion": promotion})
    lift = (medians(family, panel) - usual[:, 120:]).mean(0)
    np.testing.assert_allclose(lift, [0, 0, 25, 0, 0, 0, 0], atol=4)


@pytest.mark.parametrize("family", ["xgboost", "lstm"])
def test_the_final_fit_learns_a_covariate_that_the_backtest_never_saw_vary(family):
    promotion = np.zeros((6, 127))
    promotion[:, [101, 106, 110, 116, 122]] = 1
    usual = seasonal(length=127)
    panel = panel_of((usual + 25 * promotion)[:, :120], future={"promotion": promotion})
    candidate, problem = Candidate(name=family, family=family), choose_problem(panel, pipeline_of(), 1)
    start = Member.fit(candidate, panel.known_at(100), problem, "cpu")
    quantiles, _ = Member.fit(candidate, panel, problem, "cpu", start).predict(panel, "cpu")
    assert (quantiles[:, 2, MEDIAN] - usual[:, 122]).mean() > 15


@pytest.mark.parametrize("family", LEARNED)
def test_a_past_covariate_that_leads_the_target_is_used(family):
    lead = np.random.default_rng(0).normal(size=(30, 101))
    panel = panel_of(50 + 5 * lead[:, :-1], reach=1, past={"lead": lead[:, 1:]})
    truth = 50 + 5 * lead[:, -1:]
    assert np.abs(medians(family, panel) - truth).mean() < 0.5 * np.abs(truth - 50).mean()


@pytest.mark.parametrize("family", LEARNED)
def test_static_covariates_are_used_unless_switched_off(family):
    kinds = np.array(["rising", "falling"] * 400)
    steps = np.random.default_rng(0).normal(size=(len(kinds), 5)) + np.where(kinds == "rising", 0.7, -0.7)[:, None]
    panel = panel_of(100 + steps.cumsum(1), reach=2, frequency="YS", static={"kind": kinds})
    twins = replace(panel.select(np.arange(100).repeat(2)), static=panel.static[:200])
    problem = choose_problem(panel, pipeline_of(2), 1)
    gaps = []
    for static in (True, False):
        candidate = Candidate(name=family, family=family, parameters={"static": static})
        forecasts = Member.fit(candidate, panel, problem, "cpu").predict(twins, "cpu")[0][:, -1, MEDIAN]
        gaps.append((forecasts[::2] - forecasts[1::2]).mean())
    assert gaps[0] > 0.3
    assert gaps[1] == 0


@pytest.mark.parametrize("family", ["xgboost", "lstm", "ets"])
def test_small_changes_on_a_huge_level_keep_their_digits(family):
    values = seasonal(length=127)
    assert np.abs(medians(family, panel_of(1e11 + values[:, :120])) - 1e11 - values[:, 120:]).mean() < 1.5


def test_arima_recovers_an_autoregression():
    values = np.zeros((50, 150))
    for period, shock in enumerate(np.random.default_rng(0).normal(size=(149, 50)), 1):
        values[:, period] = -0.7 * values[:, period - 1] + shock
    expected = values[:, -1:] * (-0.7) ** np.arange(1, 4)
    panel = panel_of(values, reach=3, frequency="YS")
    assert np.abs(medians("arima", panel, p=1, d=0, q=0) - expected).mean() < 0.12
    assert np.abs(medians("arima", panel) - expected).mean() < 0.4 * np.abs(expected).mean()


def test_theta_drifts_at_half_the_slope():
    np.testing.assert_allclose(np.diff(medians("theta", panel_of(np.arange(40), frequency="YS"))), 0.5, atol=1e-4)


def test_spikes_are_replaced_but_a_weekly_peak_is_not():
    target = np.random.default_rng(0).normal(50, 1, (2, 140))
    target[0, [20, 61, 100]] = 500
    target[1, ::7] += 100
    cleaned = without_outliers(panel_of(target), Problem(reach=7, season=7)).target
    assert np.flatnonzero(cleaned[0] != target[0]).tolist() == [20, 61, 100]
    assert cleaned[0].max() < 55
    np.testing.assert_array_equal(cleaned[1], target[1])
