import numpy as np
import pytest

from forecasting.forecaster.drift import pooled_drift
from forecasting.models.contract import Problem

INTERMITTENT = Problem(reach=12, season=12, dormant_scale=0.5, nonnegative=True)


def demand(level, series=2000):
    random = np.random.default_rng(0)
    return random.poisson(random.lognormal(-1.3, 0.8, (series, 1)) * level).astype(float)


@pytest.mark.parametrize("periods", [24, 100])
@pytest.mark.parametrize("drift", [-0.02, 0, 0.02])
def test_the_total_shows_the_drift(periods, drift):
    found = pooled_drift(demand(np.exp(drift * np.arange(periods))), INTERMITTENT)
    assert found == pytest.approx(drift, abs=0.004)


@pytest.mark.parametrize("periods", [24, 36, 100])
@pytest.mark.parametrize("phase", [0, 3, 6, 9])
def test_a_season_is_no_drift(periods, phase):
    level = 1 + 0.5 * np.sin(2 * np.pi * (np.arange(periods) + phase) / 12)
    assert abs(pooled_drift(demand(level), INTERMITTENT)) < 0.001


@pytest.mark.parametrize("before", [0, np.nan])
def test_further_series_are_no_drift(before):
    started = np.arange(48) >= np.random.default_rng(1).integers(-20, 48, (2000, 1))
    assert abs(pooled_drift(np.where(started, demand(np.ones(48)), before), INTERMITTENT)) < 0.001


def test_smooth_short_or_empty_data_has_none():
    falling = demand(0.98 ** np.arange(48))
    assert pooled_drift(falling, Problem(reach=12, nonnegative=True)) == 0
    for target in (falling[:, :5], 0 * falling, np.nan * falling):
        assert pooled_drift(target, INTERMITTENT) == 0
