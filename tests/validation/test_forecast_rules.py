from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.forecaster.far_forecasts import find_far
from forecasting.forecaster.forecaster import Forecaster
from forecasting.services.expectations.suites import check_suites
from forecasting.validation.forecast_rules import FAR_SHARE, forecast_suite
from tests.panels import panel_of, seasonal
from tests.shop import sales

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
    return find_far(panel_of(target, **columns), factor * target[:, -7:], gap=0).all()


@pytest.mark.parametrize(("factor", "far"), [(0, True), (0.2, True), (0.6, False), (1.8, False), (3, True)])
def test_a_forecast_that_collapses_or_leaps_is_far(factor, far):
    assert is_far(seasonal(1, 500, noise=10), factor) == far


def test_a_season_or_a_closure_flag_explains_a_collapse():
    target, shut = seasonal(1, 500), np.zeros((1, 507))
    shut[:, 500:] = 1
    assert not is_far(target, 0, future={"shut": shut})
    target[:, 500 - 365 : 530 - 365] = 0
    assert not is_far(target, 0)


@pytest.mark.parametrize(("price", "far"), [(1.3, False), (2.2, True), (5, True)])
def test_a_price_far_above_its_history_explains_no_collapse(price, far):
    prices = np.where(np.arange(507) < 500, 2.5, 2.5 * price)[None]
    assert is_far(seasonal(1, 500), 0.1, future={"price": prices}) == far


@pytest.mark.parametrize(("earlier_peak", "far"), [(500, False), (100, True)])
def test_an_hourly_peak_that_came_a_month_ago_is_not_far(earlier_peak, far):
    target, mean = np.full((1, 1000), 100.0), np.array([[100.0] * 6 + [500]])
    target[0, -714] = earlier_peak
    assert find_far(panel_of(target, frequency="h"), mean, gap=0).all() == far


def test_a_temperature_that_comes_down_to_zero_is_not_refused():
    heat = np.linspace(12, 0.5, 120) + np.random.default_rng(0).normal(0, 1, (50, 120))
    assert find_far(panel_of(heat), np.zeros((50, 7)), gap=0).mean() < FAR_SHARE


def test_a_far_forecast_gives_way_to_a_fallback_unless_it_is_accepted(shop, monkeypatch):
    model = forecasting.fit(sales(), id="store", time="date", target="units", horizon=7, models=["theta"])
    shop.do("run", at=150)
    sound = Forecaster.forecast

    def with_a_leap(self, panel):
        forecast, factor = sound(self, panel), np.where(panel.ids["store"] == "NA", 50, 1)[:, None]
        return replace(forecast, mean=forecast.mean * factor, quantiles=forecast.quantiles * factor[..., None])

    monkeypatch.setattr(Forecaster, "forecast", with_a_leap)
    shop.do("forecast", at=151)
    assert (shop.manifest["status"]["failed"], shop.manifest["status"]["ok"]) == (1, 3)
    for forecast in (shop.forecast, model.predict(sales())):
        assert set(forecast.loc[forecast["status"] == "failed", "store"]) == {"NA"}
        means = forecast.groupby("store")["mean"].mean()
        assert means.tolist() == pytest.approx([100, 110, 120, 130], rel=0.05)
    shop.do("forecast", "--accept", at=151)
    assert set(shop.forecast["status"]) == {"ok"}
    assert shop.forecast["mean"].max() > 5000
