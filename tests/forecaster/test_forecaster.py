"""The engine from a panel to a forecast, on the inputs that forecasting tools get wrong."""

import numpy as np
import pytest

from forecasting.forecaster.forecaster import Forecaster
from tests.panels import assert_sound, forecaster_of, leaderboard, panel_of, pipeline_of, seasonal, train


def forecast_of(target, frequency="D", **keys):
    pipeline = pipeline_of(**keys)
    panel = panel_of(target, pipeline.reach, frequency)
    forecast = train(panel, pipeline).forecast(panel)
    assert_sound(forecast, panel, pipeline)
    return forecast


def test_one_to_a_hundred_goes_on():
    np.testing.assert_allclose(forecast_of(np.arange(1, 101)).mean[0], np.arange(101, 108), atol=0.5)


def test_one_short_series_is_forecast_near_its_noise():
    values = seasonal(series=3, length=60, season=12)
    alone = np.concatenate([forecast_of(series[:48], "MS", horizon=12).mean for series in values])
    # The noise alone costs 0.8, and ignoring the season 6.
    assert np.abs(alone - values[:, 48:]).mean() < 1.4


def test_sales_falling_toward_zero_stay_above_it():
    falling = np.linspace(100, 1, 100) + np.random.default_rng(0).uniform(0, 2, (3, 100))
    assert forecast_of(falling, preset="fast").quantiles.min() == 0
    assert forecast_of(falling, preset="fast", bounds={"min": -50}).mean.min() < 0


def test_declared_bounds_hold():
    forecast = forecast_of(np.arange(1, 101), preset="fast", bounds={"max": 103})
    assert forecast.quantiles.max() == forecast.mean.max() == 103


def test_the_summed_mean_of_intermittent_demand_is_near_the_truth():
    random = np.random.default_rng(0)
    demand = (random.random((200, 100)) < 0.3) * (1 + random.poisson(3, (200, 100)))
    forecast = forecast_of(demand, preset="fast")
    assert np.median(forecast.quantiles[..., 4]) == 0
    assert forecast.mean.mean() == pytest.approx(0.3 * 4, rel=0.05)


def test_intermittent_series_that_have_not_started_share_in_the_mean():
    random = np.random.default_rng(0)
    started = np.arange(57) >= random.integers(0, 70, (400, 1))
    demand = started * random.poisson(1, started.shape)
    waiting = ~demand[:, :50].any(axis=1)
    forecast = forecast_of(demand[:, :50], models=["random_forest"])
    # Chance moves the sales of these 120 or so series by about 15%. The model runs high here, by about a third.
    assert 0.8 < forecast.mean[waiting].sum() / demand[waiting, 50:].sum() < 1.5


def test_the_mean_is_unbiased_after_a_log_transform():
    forecast = forecast_of(np.random.default_rng(0).lognormal(3, 1, (200, 150)), models=["xgboost"])
    assert forecast.mean.mean() == pytest.approx(np.exp(3.5), rel=0.06)


def test_odd_series_among_many_are_forecast_and_left_out_of_the_scores(tmp_path):
    target = seasonal(series=40, length=80)
    target[0, :-1], target[1], target[2], target[3], target[4, -11:] = np.nan, 5, 0, np.nan, np.nan
    panel, pipeline = panel_of(target), pipeline_of()
    entries, trials, plan = leaderboard(panel, pipeline)
    for entry in entries.values():
        assert np.isfinite(list(entry.scores.values())).all()
        assert entry.scores["series_left_out"] == 4
    forecaster = forecaster_of(entries["ensemble"], trials, panel, pipeline, plan, "cpu")
    forecast = forecaster.forecast(panel)
    assert_sound(forecast, panel, pipeline)
    assert not forecast.failed.any()
    np.testing.assert_allclose(forecast.mean[:3].mean(1), [target[0, -1], 5, 0], atol=1e-6)
    assert np.abs(forecast.mean[4] - target[4, 59:66]).mean() < 3

    forecaster.save(tmp_path)
    loaded = Forecaster.load(tmp_path, "cpu")
    assert loaded.blend == forecaster.blend
    np.testing.assert_array_equal(loaded.forecast(panel).quantiles, forecast.quantiles)
    shards = [loaded.forecast(panel.select(rows)) for rows in np.split(np.arange(40), [0, 1, 18])]
    np.testing.assert_array_equal(np.concatenate([shard.quantiles for shard in shards]), forecast.quantiles)
    np.testing.assert_array_equal(np.concatenate([shard.mean for shard in shards]), forecast.mean)


@pytest.mark.parametrize("value", [0, 7.5, -3])
def test_one_constant_series_stays_constant(value):
    np.testing.assert_allclose(forecast_of(np.full(40, value)).quantiles, value, atol=1e-6)


@pytest.mark.parametrize("length", [1, 2, 3, 5, 8, 15])
def test_a_history_too_short_for_a_full_backtest_is_still_forecast(length):
    forecast = forecast_of(50 + np.random.default_rng(0).normal(size=(2, length)), horizon=10)
    assert np.abs(forecast.mean - 50).max() < 10


@pytest.mark.parametrize(("frequency", "season"), [("YS", 5), ("QE", 4), ("B", 5), ("h", 24), ("2W", 13)])
def test_any_frequency_is_forecast_one_step_ahead(frequency, season):
    values = seasonal(length=101, season=season)
    assert np.abs(forecast_of(values[:, :100], frequency, horizon=1, preset="fast").mean - values[:, 100:]).mean() < 2


def test_the_gap_is_skipped():
    forecast = forecast_of(np.arange(1, 101), horizon=3, gap=4, models=["linear", "ets"])
    np.testing.assert_allclose(forecast.mean[0], [105, 106, 107], atol=0.3)


def test_quantiles_of_the_users_choice_hold_their_level():
    values = np.random.default_rng(0).normal(100, 5, (200, 107))
    forecast = forecast_of(values[:, :100], quantiles=[0.025, 0.975], models=["ets"], metric="mase")
    low, high = np.moveaxis(forecast.quantiles, 2, 0)
    assert ((low < values[:, 100:]) & (values[:, 100:] < high)).mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_ragged_random_panels_give_sound_forecasts_from_every_entry(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 6), random.integers(10, 60)
    target = random.standard_cauchy(shape) ** random.integers(1, 3) * 10.0 ** random.integers(-8, 12)
    target[:, :-1][random.random((shape[0], shape[1] - 1)) < random.uniform(0, 0.5)] = np.nan
    keys = {"gap": int(random.integers(3)), "context": int(random.integers(1, 30)), "outliers": bool(seed % 2)}
    models = {"arima": {}, "linear": {}, "xgboost": {"rounds": 10}, "lstm": {"steps": 10}}
    pipeline = pipeline_of(int(random.integers(1, 20)), models=models, **keys)
    panel = panel_of(target, pipeline.reach, random.choice(["D", "MS", "W", "min"]))
    entries, trials, plan = leaderboard(panel, pipeline)
    for entry in entries.values():
        assert_sound(forecaster_of(entry, trials, panel, pipeline, plan, "cpu").forecast(panel), panel, pipeline)
