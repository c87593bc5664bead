import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.validation.common_move import find_common_move
from forecasting.validation.repeats import find_repeat
from forecasting.validation.series_sample import sample_of
from tests.feeds import deliver, sales
from tests.panels import panel_of, seasonal

SHAPES = [
    ("D", 60, 7, 1),
    ("D", 500, 7, 12),
    ("B", 200, 5, 3),
    ("h", 1200, 24, 1),
    ("W-MON", 120, 52, 4),
    ("MS", 60, 12, 1),
]


@pytest.mark.parametrize(("frequency", "length", "season", "series"), SHAPES)
def test_a_last_period_that_is_a_third_loaded_is_a_fault_until_a_normal_one_follows(frequency, length, season, series):
    def excess(position, factor):
        target = seasonal(series, length, season, noise=3)
        target[:, position] *= factor
        return find_common_move(panel_of(target, frequency=frequency)).excess

    assert excess(-1, 0.3) > 1 > max(excess(-1, 1), excess(-2, 0.3), excess(-1, 1.4))


@pytest.mark.parametrize(("frequency", "length", "season", "series"), SHAPES)
def test_stuck_values_are_a_fault(frequency, length, season, series):
    target = seasonal(series, length, season)
    assert find_repeat(panel_of(target, frequency=frequency)).excess == 0
    target[:, -5:] = target[:, [-6]]
    assert find_repeat(panel_of(target, frequency=frequency)).excess > 1


def test_half_a_month_is_a_fault_in_every_month_of_a_seasonal_feed():
    months = 100 * (1 + 0.3 * np.sin(np.arange(72) * np.pi / 6)) * np.random.default_rng(0).normal(1, 0.04, (3, 72))
    for end in range(60, 72):
        target = months[:, :end].copy()
        assert find_common_move(panel_of(target, frequency="MS")).excess < 1
        target[:, -1] /= 2
        assert find_common_move(panel_of(target, frequency="MS")).excess > 1


def test_temperatures_that_come_near_zero_after_an_earlier_frost_are_no_move():
    heat = np.random.default_rng(0).normal(12, 1, (5, 400))
    heat[:3, 100:103], heat[:, -1] = -2, 1
    assert find_common_move(panel_of(heat)).excess < 1


def test_series_that_often_repeat_themselves_are_not_stuck():
    steps = np.random.default_rng(0).random((5, 300)) < 0.1
    for target in (100 + steps.cumsum(axis=1), np.tile(np.arange(7), (5, 43)), np.ones((5, 300))):
        assert all(find_repeat(panel_of(target[:, :end])).excess < 1 for end in range(250, 300, 5))


@pytest.mark.parametrize("days_before", [[7 * n for n in range(1, 70)], [365], [364]], ids=["weekday", "date", "nth"])
def test_the_usual_weekday_or_last_year_explains_a_low_day(days_before):
    target = seasonal(4, 500)
    target[:, -1 - np.array([0, *days_before])] *= 0.3
    assert find_common_move(panel_of(target)).excess < 1


def test_the_sample_does_not_depend_on_the_shards():
    panel = panel_of(seasonal(700, 30))
    parts = [sample_of([panel.select(rows)]) for rows in np.array_split(np.arange(700), 3)]
    assert sample_of(parts).ids.equals(sample_of([panel]).ids)
    assert sample_of(parts).series == 200


def on(rows, dates, factor):
    return rows.assign(units=rows["units"] * np.where(rows["date"].isin(pd.to_datetime(dates)), factor, 1))


@pytest.mark.parametrize(("date", "day", "factor"), [("2026-11-27", 331, 9), ("2026-12-25", 359, 0.02)])
def test_a_first_peak_or_dip_passes_at_once_on_a_declared_holiday(tmp_path, date, day, factor):
    deliver(tmp_path, sales(day - 1), day - 1)
    with pytest.raises(DataRefused):
        deliver(tmp_path, on(sales(day), [date], factor), day)
    assert not deliver(tmp_path, on(sales(day), [date], factor), day, {"holidays": "US"}).suspect.count


def with_covariates(days):
    rows = sales(days + 7)
    rows = rows.assign(price=2 + rows.index % 3 / 4, heat=10.0 + rows.index % 17, promo=0)
    return rows.assign(units=rows["units"].where(rows.index < 10 * days))


COVARIATES = {"future": ["price", "promo"], "past": ["heat"]}


def test_covariates_are_checked_on_a_first_run_and_an_event_excuses_a_peak(tmp_path):
    rows = with_covariates(120)
    for factor in (100, 0):
        with pytest.raises(DataRefused, match=r"covariate scale.*'price'.*start=2026-05-01"):
            deliver(tmp_path, rows.assign(price=rows["price"].mask(rows["units"].isna(), 2 * factor)), keys=COVARIATES)
    deliver(tmp_path, rows, keys=COVARIATES)
    rows = on(with_covariates(121), ["2026-05-01"], 9)
    assert deliver(tmp_path, rows.assign(promo=(rows["date"] == "2026-05-01") * 1), 121, COVARIATES).passed
    with pytest.raises(DataRefused, match="swapped columns: 'heat' holds the values that 'price' had"):
        deliver(tmp_path, with_covariates(122).rename(columns={"price": "heat", "heat": "price"}), 122, COVARIATES)


def test_days_without_rows_are_no_delay_if_they_are_holidays_or_were_empty_last_year(tmp_path):
    def stale(rows, day, **keys):
        return deliver(tmp_path, rows, day, keys, dry=True).stale

    until_christmas_eve = sales(358)
    assert [stale(until_christmas_eve, day, holidays="DE") for day in (360, 361, 362)] == [False, False, True]
    assert stale(until_christmas_eve, 360)
    rows = sales(380)
    assert not stale(rows[~rows["date"].isin(pd.to_datetime(["2026-01-16", "2026-01-17"]))], 382)
    assert stale(rows, 382)


def test_series_that_leave_are_counted_and_named(tmp_path, caplog):
    deliver(tmp_path, sales(), keys={"retire_after": 3})
    rows = sales(124).query("shop != 'shop0' and (shop != 'shop1' or date < '2026-05-01')")
    left = deliver(tmp_path, rows, 124, {"retire_after": 3}).left
    assert (left.gone.names, left.retired.names) == (("shop0",), ("shop1",))
    assert "1 series gone from the feed, and left out of the forecast: shop0" in caplog.text


def test_summed_rows_that_are_loaded_twice_are_refused_and_rows_that_look_alike_are_not(tmp_path):
    rows, keys = sales(), {"aggregate": "sum"}
    assert deliver(tmp_path, pd.concat([rows, rows[::3]]), keys=keys, dry=True).passed
    twice = pd.concat([rows, rows.tail(10)])
    with pytest.raises(DataRefused, match=r"loaded twice.*period=2026-04-30"):
        deliver(tmp_path, twice, keys=keys)
    deliver(tmp_path, twice, keys=keys, accept=True)
    assert deliver(tmp_path, pd.concat([twice, sales(121).tail(10)]), 121, keys).passed
