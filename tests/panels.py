"""Panels built from arrays, and the engine run on them from end to end."""

import numpy as np
import pandas as pd

from forecasting.evaluation.final_fit import fit_winner
from forecasting.evaluation.leaderboard import compare
from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.promotion import Decision
from forecasting.evaluation.selection import Selection
from forecasting.evaluation.trial import run_trial
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

LEARNED = ["linear", "random_forest", "xgboost", "lstm"]


def pipeline_of(horizon=7, **keys):
    return Pipeline(name="test", source="rows.csv", id="id", time="date", target="y", horizon=horizon, **keys)


def panel_of(target, reach=7, frequency="D", static=None, **columns):
    target = np.atleast_2d(np.array(target, float))
    return Panel(
        ids=pd.DataFrame({"id": [f"s{n:05}" for n in range(len(target))]}),
        times=pd.date_range("1990-01-01", periods=target.shape[1] + reach, freq=frequency),
        frequency=frequency,
        target=target,
        static=pd.DataFrame(static, index=range(len(target))),
        **columns,
    )


def seasonal(series=6, length=120, season=7, noise=1.0, seed=0):
    random = np.random.default_rng(seed)
    wave = np.sin(2 * np.pi * (np.arange(length) / season + random.random((series, 1))))
    return random.uniform(40, 80, (series, 1)) + 10 * wave + random.normal(0, noise, (series, length))


def leaderboard(panel, pipeline, champion=None):
    plan = make_plan(panel, pipeline, champion)
    trials = [run_trial(candidate, panel, pipeline, plan, "cpu") for candidate in plan.candidates]
    return {entry.name: entry for entry in compare(trials, panel, pipeline, plan, champion)}, trials, plan


def forecaster_of(entry, trials, panel, pipeline, plan, device):
    members = {trial.candidate.name: trial.member for trial in trials}
    selection = Selection(plan, members, [entry], Decision(winner=entry.name, reason=""), fair=True)
    return fit_winner(selection, panel, pipeline, None, device)


def train(panel, pipeline, name=None):
    """The forecaster of the entry `name`, by default the best."""
    entries, trials, plan = leaderboard(panel, pipeline)
    return forecaster_of(entries[name or next(iter(entries))], trials, panel, pipeline, plan, "cpu")


def assert_sound(forecast, panel, pipeline):
    assert forecast.mean.shape == (panel.series, pipeline.horizon)
    assert forecast.quantiles.shape == (*forecast.mean.shape, len(pipeline.quantiles))
    assert forecast.mean.dtype == forecast.quantiles.dtype == np.float64
    assert np.isfinite(forecast.mean).all() and np.isfinite(forecast.quantiles).all()
    assert (np.diff(forecast.quantiles) >= 0).all()
