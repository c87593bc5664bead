"""A dear member's sampled backtest. Theta stands in for it."""

from dataclasses import replace

import numpy as np
import pytest

from forecasting.evaluation import pretrained
from forecasting.evaluation.leaderboard import compare
from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.selection import select_winner
from forecasting.models.families import FAMILIES
from forecasting.models.statistical import theta
from forecasting.report.importance import importance
from forecasting.report.performance import performance
from tests.panels import assert_sound, forecaster_of, leaderboard, panel_of, pipeline_of, seasonal

PANEL, PIPELINE = panel_of(seasonal(250, 200)), pipeline_of(models=["theta", "ets"])


@pytest.fixture(autouse=True)
def dear_theta(monkeypatch):
    monkeypatch.setitem(FAMILIES, "theta", FAMILIES["theta"]._replace(pretrained=True))
    monkeypatch.setattr(pretrained, "_BACKTEST_TOKENS", 5000)


def test_groups_take_turns_within_the_budget_unless_the_windows_are_asked_for():
    sample = make_plan(PANEL, PIPELINE).sample
    assert 250 <= sum(map(len, sample)) <= 500 and sample[-1]
    assert set().union(*sample) == set(range(250))
    assert make_plan(PANEL, pipeline_of(models=["theta"], backtest={"windows": 5})).sample is None
    assert make_plan(PANEL, pipeline_of(models=["ets"])).sample is None
    assert make_plan(PANEL.select(np.arange(5)), PIPELINE).sample is None


def test_all_entries_are_scored_on_the_same_windows_and_reported(monkeypatch):
    entries, trials, plan = leaderboard(PANEL, PIPELINE)
    for entry in entries.values():
        assert [tuple(np.flatnonzero(np.isfinite(fold))) for fold in entry.losses.T] == list(plan.sample)
        assert entry.scores["sql"] == pytest.approx(np.nanmean(entry.losses))

    forecaster = forecaster_of(entries["ensemble"], trials, PANEL, PIPELINE, plan, "cpu")
    assert_sound(forecaster.forecast(PANEL), PANEL, PIPELINE)
    selection = select_winner(trials, PANEL, PIPELINE, plan)
    selection = replace(selection, decision=selection.decision.model_copy(update={"winner": "ensemble"}))
    assert all(np.isfinite(each.error) for each in performance(selection, forecaster, PANEL, PIPELINE).largest)
    monkeypatch.delattr(theta, "predict")
    found = importance(selection, forecaster, PANEL, PIPELINE)
    assert found.drivers and found.left_out == ("theta",)


@pytest.mark.parametrize(("spoiled", "least", "most"), [("theta", 0, 0.1), ("others", 0.9, 1), ("none", 0.3, 0.9)])
def test_its_share_starts_at_half_and_follows_the_evidence(spoiled, least, most):
    _, trials, plan = leaderboard(PANEL, PIPELINE)
    names = {"theta": ["theta"], "others": ["ets", "seasonal_naive"], "none": []}[spoiled]
    trials = [replace(each, quantiles=each.quantiles + 10 * (each.candidate.name in names)) for each in trials]
    ensemble = next(entry for entry in compare(trials, PANEL, PIPELINE, plan) if entry.name == "ensemble")
    assert least <= ensemble.weights.get("theta", 0) <= most


def test_the_others_are_scored_everywhere_if_it_has_no_trial():
    _, trials, plan = leaderboard(PANEL, PIPELINE)
    others = [trial for trial in trials if trial.candidate.name != "theta"]
    assert all(np.isfinite(entry.losses).all() for entry in compare(others, PANEL, PIPELINE, plan))
