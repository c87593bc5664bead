import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from tests.ingest.reading import NAN, days, read, same, series, shops

ALIASES = [
    "10s",
    "15min",
    "h",
    "3h",
    "D",
    "2D",
    "B",
    "W-SAT",
    "W-MON",
    "2W-FRI",
    "4W-SUN",
    "MS",
    "ME",
    "BME",
    "BMS",
    "2MS",
    "QS-JAN",
    "QE-MAR",
    "YS-JUL",
    "YE-JAN",
]


@pytest.mark.parametrize("alias", ALIASES)
def test_forecast_dates_continue_as_the_history_does(alias):
    times = days(32, "1990-01-01", alias)
    rows = series(times[:30]).drop(index=7)
    inferred = read(rows)
    assert inferred.panel.times.equals(times)
    assert inferred.panel.frequency == alias
    assert read(rows, frequency=alias).panel.times.equals(times)


@pytest.mark.parametrize("frequency", [None, "MS", "M"])
def test_mid_month_dates_stay_in_the_middle(frequency):
    assert read(series(["2024-01-15", "2024-02-15", "2024-03-15"]), frequency=frequency).ahead == [
        "2024-04-15",
        "2024-05-15",
    ]


def test_daily_readings_keep_their_time_of_day():
    assert read(series(days(5, "2024-01-05 07:00"))).ahead[0] == "2024-01-10 07:00:00"


def test_weeks_that_restart_each_year_share_one_grid_and_lose_no_row():
    dates = [pd.Timestamp(year, 1, 1) + pd.Timedelta(weeks=week) for year in range(2010, 2024) for week in range(52)]
    found = read(series(dates))
    same(found.values[~np.isnan(found.values)], np.arange(1, len(dates) + 1))
    assert found.panel.origin == dates[-1]
    assert set(np.diff(found.panel.times)) == {pd.Timedelta(days=7)}
    assert found.panel.frequency == read(series(dates[:-52])).panel.frequency == "7D"
    assert read(series(dates), frequency="7D").panel.times.equals(found.panel.times)


def test_one_late_weekly_report_does_not_move_the_weekday():
    dates = days(30, freq="W-SAT").tolist()
    dates[-1] += pd.Timedelta(days=2)
    assert read(series(dates)).panel.frequency == "W-SAT"


@pytest.mark.parametrize(
    ("keys", "label", "total"),
    [
        ({"frequency": "W"}, "2024-01-14", 7),
        ({"frequency": "W", "label": "start"}, "2024-01-08", 7),
        ({"frequency": "W-WED"}, "2024-01-10", 7),
        ({"frequency": "MS"}, "2024-02-01", 29),
        ({"frequency": "ME"}, "2024-02-29", 29),
        ({"frequency": "MS", "label": "end"}, "2024-02-29", 29),
        ({"frequency": "QS"}, "2024-04-01", 91),
        ({"frequency": "QE", "label": "start"}, "2024-04-01", 91),
    ],
)
def test_rows_are_summed_into_the_periods_that_pandas_means(keys, label, total):
    found = read(series(days(366), 1), aggregate="sum", **keys)
    assert (found.history[1], found.values[1]) == (label, total)


def test_a_label_may_end_its_period():
    rows = series(days(8, "2024-01-01 00:15", "15min"))
    found = read(rows, frequency="h", aggregate="sum", label="end", as_of="2024-01-01 02:00")
    assert (found.history, found.values.tolist()) == (["2024-01-01 01:00:00", "2024-01-01 02:00:00"], [10, 26])


def test_hours_start_on_the_local_hour():
    found = read(
        series(days(12, "2024-01-01 09:10", "10min")), frequency="h", aggregate="count", timezone="Asia/Kolkata"
    )
    assert found.history[0] == "2024-01-01 09:00:00+05:30"


def test_irregular_times_need_a_frequency():
    seconds = np.random.default_rng(0).integers(0, 86_400 * 5, 300)
    rows = series(pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"))
    with pytest.raises(DataRefused, match="Set 'frequency'"):
        read(rows, aggregate="count")
    same(read(rows, aggregate="count", frequency="D").values, np.bincount(seconds // 86_400))


def test_series_on_different_weekdays_are_not_taken_for_daily():
    rows = pd.concat(
        [shops([day], days(9, freq=f"W-{day}")) for day in ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")]
    )
    with pytest.raises(DataRefused, match="Set 'frequency'"):
        read(rows, id="shop")
    same(read(rows, id="shop", frequency="W").panel.target, [np.arange(1, 10)] * 7)


@pytest.mark.parametrize("alias", ["W-SAT", "W-SUN", "W-MON"])
def test_a_holiday_inside_a_week_counts_for_that_week(alias):
    panel = read(series(days(8, "2024-08-01", alias)), holidays="US").panel
    labor_day = {"W-SAT": "2024-09-07", "W-SUN": "2024-09-01", "W-MON": "2024-09-02"}[alias]
    assert panel.times[panel.future["public_holidays"][0] == 1].tolist() == [pd.Timestamp(labor_day)]


def test_holidays_follow_the_local_date():
    panel = read(series(days(72, "2024-07-13", "h")), holidays="FR", timezone="Europe/Paris").panel
    assert set(panel.times[panel.future["public_holidays"][0] == 1].day) == {14}
    assert panel.future["public_holidays"].sum() == 24


def test_a_business_friday_is_over_on_saturday():
    grid = read(series(days(20, freq="B")), as_of="2024-01-27 05:00").split.grid
    assert str(grid.origin) == "2024-01-26 00:00:00"
    assert grid.observed_until == pd.Timestamp("2024-01-27", tz="UTC")


def test_a_day_without_a_row_is_missing_unless_rows_are_summed():
    rows = series(["2024-01-01", "2024-01-02", "2024-01-04"], [1, 2, 4])
    same(read(rows).values, [1, 2, NAN, 4])
    same(read(rows, aggregate="sum").values, [1, 2, 0, 4])
    same(read(rows, aggregate="count").values, [1, 1, 0, 1])
    same(read(rows, aggregate="sum", fill="missing").values, [1, 2, NAN, 4])
