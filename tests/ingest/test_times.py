import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from tests.ingest.reading import NAN, days, read, same, series

DATES = days(20, "2024-02-20")
HOURS = days(30, "2024-03-12 22:00", "h")


@pytest.mark.parametrize(
    "pattern",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%m/%d/%y",
        "%y-%m-%d",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d-%b-%y",
        "%A, %B %d, %Y",
        "%Y年%m月%d日",
        "%Y-%m-%dT00:00:00+09:00",
    ],
)
def test_dates_are_read_however_they_are_spelt(pattern):
    assert read(series(DATES.strftime(pattern))).panel.times[:20].equals(DATES)


@pytest.mark.parametrize(
    "pattern",
    [
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%Y%m%d%H",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%d %H:%M:%S.%f UTC",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_times_of_day_are_read_however_they_are_spelt(pattern):
    assert read(series(HOURS.strftime(pattern))).panel.times[:30].equals(HOURS)


@pytest.mark.parametrize(
    "counts",
    [
        HOURS.as_unit("s").asi8,
        HOURS.as_unit("ms").asi8,
        HOURS.as_unit("ns").asi8,
        (HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1),
    ],
)
def test_epoch_times_and_excel_days_are_read(counts):
    assert read(series(counts)).panel.times[:30].equals(HOURS)


@pytest.mark.parametrize(
    ("labels", "first", "frequency"),
    [
        (["2023-11", "2023-12", "2024-01"], "2023-11-01", "MS"),
        (["202311", "202312", "202401"], "2023-11-01", "MS"),
        (["2023M11", "2023M12", "2024M01"], "2023-11-01", "MS"),
        (["Nov-23", "Dec-23", "Jan-24"], "2023-11-01", "MS"),
        (["février 2024", "März 2024", "abril de 2024"], "2024-02-01", "MS"),
        (["2023Q3", "Q4 2023", "2024-Q1"], "2023-07-01", "QS-JAN"),
        (["2020-W52", "2020-W53", "2021-W01"], "2020-12-21", "W-MON"),
        ([2021, 2022, 2023], "2021-01-01", "YS-JAN"),
    ],
)
def test_named_periods_are_read(labels, first, frequency):
    found = read(series(labels))
    assert (found.history[0], found.panel.frequency, found.panel.length) == (first, frequency, 3)


@pytest.mark.parametrize(
    ("parts", "last"),
    [
        ({"year": 2024, "month": 2, "day": [27, 28, 29]}, "2024-02-29"),
        ({"Month": 2, "Day": [27, 28, 29], "Year": 24}, "2024-02-29"),
        ({"a": 2024, "b": ["January", "February", "March"]}, "2024-03-01"),
        ({"year": 2024, "weekofyear": [1, 2, 3]}, "2024-01-15"),
        ({"year": 2024, "quarter": ["Q1", "Q2", "Q3"]}, "2024-07-01"),
        ({"year": 2024, "month": 1, "day": 1, "hour": [22, 23, 24]}, "2024-01-02"),
        ({"day": "13/01/2024", "clock": ["9:00", "9:30", "10:00"]}, "2024-01-13 10:00:00"),
    ],
)
def test_a_time_may_be_split_over_columns(parts, last):
    found = read(pd.DataFrame(parts | {"y": [1, 2, 3]}), time=list(parts))
    assert found.history[2:] == [last]


def test_day_and_month_are_told_apart_by_the_only_regular_calendar():
    months = days(30, "2022-01-04", pd.DateOffset(months=1))
    for pattern in ("%d/%m/%Y", "%m/%d/%Y"):
        assert read(series(months.strftime(pattern))).history[:2] == ["2022-01-04", "2022-02-04"]


def test_day_and_month_that_nothing_settles_are_refused_until_declared():
    rows = series(["03/04/2025", "04/04/2025", "05/04/2025"])
    with pytest.raises(DataRefused, match="date_format to '%d/%m/%Y' or '%m/%d/%Y'"):
        read(rows)
    assert read(rows, source={"uri": "x", "date_format": "%m/%d/%Y"}).history == [
        "2025-03-04",
        "2025-04-04",
        "2025-05-04",
    ]


def test_epoch_seconds_that_look_like_dates_stay_seconds():
    assert read(series(range(1901010101, 1901010199)), as_of="2031-01-01").panel.length == 98


def test_a_declared_format_leaves_iso_times_readable():
    rows = series(["03/04/2025", "04/04/2025"], known="2025-04-05T06:00:00Z")
    found = read(rows, source={"uri": "x", "date_format": "%d/%m/%Y"}, available_at="known")
    assert found.history == ["2025-04-03", "2025-04-04"]


def test_a_later_file_settles_the_order_in_an_earlier_one():
    files = [series([date]) for date in days(5, "2024-01-10").strftime("%m/%d/%Y")]
    assert read(files).history[0] == "2024-01-10"


def test_two_digit_years_stay_last_across_a_long_gap():
    assert read(series(days(40, "2021-01-01").append(days(40)).strftime("%d/%m/%y"))).history[-1] == "2024-02-09"


@pytest.mark.parametrize("start", ["2024-01-01", "2024-02-10"])
def test_one_impossible_date_does_not_turn_the_others_round(start):
    dates = [*pd.date_range(start, "2024-02-29").strftime("%d/%m/%y"), "31/02/24"]
    found = read(series(dates))
    assert (found.history[-1], found.repairs) == ("2024-02-29", {"impossible_time": 1})


@pytest.mark.parametrize("start", ["2024-10-26", "2024-03-30"])
@pytest.mark.parametrize("form", ["local", "local, newest first", "offsets"])
def test_clock_changes_leave_no_gap_and_no_duplicate(start, form):
    hours = days(72, start, "h", tz="Europe/Paris")
    rows = series(hours if form == "offsets" else hours.tz_localize(None))
    found = read(rows[::-1] if "newest" in form else rows, timezone="Europe/Paris")
    same(found.values, np.arange(1, 73))
    assert found.panel.times[:72].equals(hours)


def test_local_days_have_23_hours_in_march():
    hours = days(95, "2024-03-29", "h", tz="Europe/Paris").tz_convert("UTC")
    same(read(series(hours), timezone="Europe/Paris", frequency="D", aggregate="count").values, [24, 24, 23, 24])


def test_six_hourly_data_follows_the_clock_that_it_is_regular_on():
    for times in (days(20, "2024-03-29", "6h"), days(20, "2024-03-29", "6h", tz="UTC")):
        found = read(series(times), timezone="Europe/Paris")
        same(found.values, np.arange(1, 21))
        assert found.panel.origin == (times[-1] if times.tz else times[-1].tz_localize("Europe/Paris"))


def test_offsets_without_a_zone_give_utc():
    assert read(series(days(3, "2024-01-01 10:00", "h", tz="Asia/Kolkata"))).history[0] == "2024-01-01 04:30:00"


def test_a_time_that_the_clocks_skip_is_set_aside_but_not_a_whole_day():
    found = read(series(days(6, "2024-03-31", "h")), timezone="Europe/Paris")
    same(found.values, [1, 2, 4, 5, 6])
    assert found.repairs == {"impossible_time": 1}
    same(read(series(days(4, "2018-11-02"), [1, NAN, 3, 4]), timezone="America/Sao_Paulo").values, [1, NAN, 3, 4])
