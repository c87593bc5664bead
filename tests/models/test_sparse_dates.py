"""Effects of dates where there is little to go by: few occurrences, or no level between them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forecasting.models.contract import LEVELS, MEDIAN
from forecasting.models.effects.date_effects import DateEffects
from tests.panels import panel_of

REACH = 35


def with_effects(truth, times, frequency, ordinary, reach=REACH):
    """The noisy history without its effects, and the quantiles of the `ordinary` values with them."""
    noisy = np.atleast_2d(truth) * (1 + 0.05 * np.random.default_rng(0).normal(size=np.atleast_2d(truth).shape))
    panel = replace(panel_of(noisy[:, :-reach], reach), times=times, frequency=frequency)
    adjustment = DateEffects.learn(panel).adjustment(panel)
    quantiles = np.zeros((panel.series, reach, len(LEVELS))) + np.reshape(ordinary, (-1, 1, 1))
    return adjustment.take_out(panel).target, adjustment.put_back(quantiles, panel.length)


@pytest.mark.parametrize(
    ("frequency", "first", "rule"),
    [
        ("D", "2024-05-01", "QE"),
        ("D", "2024-05-01", "QS"),
        ("B", "2024-05-01", "BQE"),
        ("W-MON", "2021-01-04", "QE"),
        ("D", "2025-03-05", "ME"),
    ],
)
def test_the_turn_of_a_quarter_or_month_is_found_before_any_date_has_come_often(frequency, first, rule):
    times = pd.date_range(first, "2025-07-20", freq=frequency)
    truth = np.full(len(times), 100.0)
    truth[times.searchsorted(pd.date_range(times[0], times[-1], freq=rule), "right") - 1] = 300
    quantiles = with_effects(truth, times, frequency, 100)[1]
    np.testing.assert_allclose(quantiles[0, :, MEDIAN], truth[-REACH:], rtol=0.1)


@pytest.mark.parametrize("amount", [1000, -1000])
def test_a_series_that_is_zero_but_on_its_date_gets_its_amount_and_an_interval(amount):
    times = pd.date_range("2024-01-01", "2025-06-15")
    truth = np.array([amount * (times.day == 25), np.full(len(times), 50.0)])
    history, quantiles = with_effects(truth, times, "D", [0, 50])
    np.testing.assert_allclose(quantiles[..., MEDIAN], truth[:, -REACH:], rtol=0.06, atol=0.5)
    assert not np.nan_to_num(history[0]).any()
    widths = quantiles[..., LEVELS.index(0.9)] - quantiles[..., LEVELS.index(0.1)]
    np.testing.assert_allclose(widths, [0.128 * np.abs(truth[0, -REACH:]), np.zeros(REACH)], rtol=0.4)
