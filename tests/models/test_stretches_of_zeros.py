"""Zeros that say nothing of what is to come: an outage, and the time before a launch."""

import numpy as np
import pytest

from forecasting.errors import DataRefused
from forecasting.evaluation.plan import make_plan
from forecasting.models.preparation.accidents import without_accidents
from forecasting.models.problem.choices import choose_problem
from tests.panels import panel_of, pipeline_of


def sales(length):
    return np.random.default_rng(0).normal(100, 4, length)


def hidden(values, frequency="D"):
    panel = panel_of(values, frequency=frequency)
    return np.flatnonzero(np.isnan(without_accidents(panel, choose_problem(panel, pipeline_of(), 1))[0])).tolist()


@pytest.mark.parametrize(("frequency", "season", "length", "span"), [("D", 7, 186, 11), ("h", 24, 672, 21)])
def test_an_outage_is_over_after_three_ordinary_values(frequency, season, length, span):
    values = sales(length) * (1 + 0.5 * np.sin(2 * np.pi * np.arange(length) / season))
    values[-span - 3 : -3] = 0
    assert hidden(values, frequency) == list(range(length - span - 3, length - 3))
    assert hidden(values[:-3], frequency) == []


def test_the_zeros_before_a_launch_are_hidden_unless_zeros_came_again():
    values = sales(190)
    values[:160] = 0
    assert hidden(values) == list(range(160))
    assert hidden(values[:165]) == []
    values[175:180] = 0
    assert hidden(values) == []


def test_a_history_that_is_all_excluded_is_refused_and_not_forecast_as_zero():
    with pytest.raises(DataRefused, match="closed or excluded"):
        make_plan(panel_of(np.full(50, np.nan)), pipeline_of(exclude=[["1990-01-01", "2090-01-01"]]))


@pytest.mark.parametrize("first", [0, 5000])
def test_one_stray_first_value_is_hidden(first):
    assert hidden(np.append(first, sales(23)), "MS") == [0]
