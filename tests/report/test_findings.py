import numpy as np
import pytest

from forecasting.evaluation.final_fit import fit_winner
from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.promotion import paired_gain
from forecasting.evaluation.selection import select_winner
from forecasting.evaluation.trial import run_trial
from forecasting.pipeline import Pipeline
from forecasting.report.importance import importance
from forecasting.report.performance import excess, performance
from tests.report.panels import panel_of

WEEK = 10 * np.sin(2 * np.pi * np.arange(200) / 7)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def trained(panel, **keys):
    basics = {"name": "test", "source": "-", "id": "id", "time": "date", "target": "y", "horizon": 7}
    pipeline = Pipeline(**basics | {"models": ["theta"], "ensemble": False} | keys)
    plan = make_plan(panel, pipeline)
    trials = [run_trial(candidate, panel, pipeline, plan, "cpu") for candidate in plan.candidates]
    selection = select_winner(trials, panel, pipeline, plan)
    return selection, fit_winner(selection, panel, pipeline, None, "cpu"), panel, pipeline


def rises(*training):
    return {driver.name: driver.rise for driver in importance(*training).drivers}


@pytest.mark.parametrize("series", [1, 30])
def test_the_covariate_that_drives_the_target_comes_first(series):
    promo, idle = (noise(series, 207, seed=1) > 0.5) * 1.0, noise(series, 207, seed=2)
    panel = panel_of(50 + 20 * promo[:, :200] + noise(series, 200), future={"idle": idle, "promo": promo})
    found = rises(*trained(panel, models=["linear"]))
    assert next(iter(found)) == "promo"
    assert found["promo"].value > 2
    assert abs(found["idle"].value) < 0.3


def test_a_model_that_reads_no_covariate_gets_no_importance_from_one():
    target = 50 + WEEK + noise(20, 200)
    panel = panel_of(target, past={"twin": target}, static={"size": np.arange(20.0), "same": "x"})
    found = rises(*trained(panel))
    assert found["twin"].value == found["size"].value == 0
    assert "same" not in found
    assert next(iter(found)) == "season of 7 periods"
    assert found["season of 7 periods"].clear


def test_a_random_walk_leans_on_its_latest_values():
    found = rises(*trained(panel_of(500 + noise(40, 200).cumsum(axis=1))))
    assert next(iter(found)) == "latest 7 values"


def test_importance_leaves_out_what_the_earliest_window_is_too_short_for():
    panel = panel_of(50 + WEEK[:17] + noise(1, 17), reach=2)
    assert "latest 7 values" not in rises(*trained(panel, horizon=2, season=7))


def test_importance_takes_a_bounded_sample_of_many_series():
    assert 16 <= importance(*trained(panel_of(50 + noise(4000, 60)))).series < 2000


def test_the_largest_and_the_worst_series_are_shown():
    target = 50 + WEEK + noise(12, 200)
    target[3] += 1000
    target[8, -14:-7] -= 30
    target[8, -7:] -= 25
    found = performance(*trained(panel_of(target)))
    assert (found.largest[0].name, found.worst[0].name) == ("s0003", "s0008")
    assert found.worst[0].backtest.times[-1] < found.worst[0].history.times[-1]
    example = found.largest[0]
    assert example.history.values[-1] == target[3, -1]
    assert example.backtest.times == example.history.times[-7:]
    assert example.forecast.times[0] == example.history.times[-1] + 86_400
    assert example.backtest.centre == pytest.approx(target[3, -7:], abs=6)


def test_many_series_in_groups_give_the_interval_of_the_full_bootstrap():
    base = np.exp(noise(3000, 1) / 2)
    losses = base * (0.9 + 0.2 * noise(3000, 1, seed=1))
    losses[::7] = np.nan
    full, grouped = paired_gain(base, losses, [10], 7), excess(losses, base, [10], 7)
    assert grouped.value == pytest.approx(-full.share)
    assert grouped.margin == pytest.approx(full.share - full.at_least, rel=0.25)
