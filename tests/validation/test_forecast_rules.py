import numpy as np
import pandas as pd
import pytest

from forecasting.forecaster.suspects import screen
from forecasting.models.contract import Forecast
from forecasting.services.expectations.suites import check_suites
from forecasting.validation.forecast_rules import forecast_suite, summarise_forecast
from tests.panels import panel_of, pipeline_of, seasonal

COUNTS = ["missing_steps", "not_finite", "crossed", "out_of_bounds"]


def forecast_faults(table):
    return [result.message for result in check_suites([forecast_suite(table)]) if not result.passed]


def summary(series, column="far", at_fault=0):
    table = pd.DataFrame({"series": [f"shop{number}" for number in range(series)]})
    table = table.assign(**dict.fromkeys(COUNTS, 0), far=False, failed=False)
    return table.assign(**{column: (table.index < at_fault).astype(table[column].dtype)})


def test_a_sound_forecast_has_no_faults_and_the_check_is_silent(capfd):
    assert forecast_faults(summary(3)) == []
    assert capfd.readouterr() == ("", "")


def test_an_empty_forecast_is_a_fault():
    assert "nothing to publish" in forecast_faults(summary(0))[0]


@pytest.mark.parametrize("column", COUNTS)
def test_one_unsound_series_is_a_fault_and_is_named(column):
    (fault,) = forecast_faults(summary(1000, column, 1))
    assert f"'{column}': 1 of 1,000 series" in fault
    assert "series=shop0" in fault


@pytest.mark.parametrize(
    ("column", "series", "allowed"),
    [("far", 1, 0), ("far", 4, 1), ("far", 100, 5), ("failed", 1, 0), ("failed", 2, 1), ("failed", 100, 20)],
)
def test_a_few_series_may_be_far_or_failed(column, series, allowed):
    assert not forecast_faults(summary(series, column, allowed))
    assert forecast_faults(summary(series, column, allowed + 1))


def is_far(target, factor, **columns):
    """Whether a forecast of `factor` times the last week is far."""
    mean = factor * target[:, -7:]
    forecast = Forecast(mean, mean[..., None], np.zeros(len(mean), bool))
    return summarise_forecast(screen(panel_of(target, **columns)), forecast, pipeline_of())["far"].all()


@pytest.mark.parametrize(("factor", "far"), [(0, True), (0.2, True), (0.6, False), (1.8, False), (3, True)])
def test_a_forecast_that_collapses_or_leaps_is_far(factor, far):
    assert is_far(seasonal(1, 500, noise=10), factor) == far


def test_a_season_or_a_closure_flag_explains_a_collapse():
    target, shut = seasonal(1, 500), np.zeros((1, 507))
    shut[:, 500:] = 1
    assert not is_far(target, 0, future={"shut": shut})
    target[:, 500 - 365 : 530 - 365] = 0
    assert not is_far(target, 0)
