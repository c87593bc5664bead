"""Which periods a total sums, and what it counts for those that have passed."""

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import UsageError
from forecasting.ingest.from_frame import read_frame
from forecasting.pipeline import parse_pipeline
from forecasting.planning.totals.elapsed import Elapsed
from forecasting.planning.totals.total_windows import check_calendar_spans, total_windows


def pipeline_with(**keys):
    return parse_pipeline({"name": "t", "source": "a.csv", "id": "id", "time": "date", "target": "y"} | keys, "test")


def read(rows, **keys):
    pipeline = pipeline_with(**keys)
    return read_frame(rows, pipeline, require_future=False)[0], pipeline


def ones(end, periods, frequency="D", name="a", **options):
    return pd.DataFrame(
        {"id": name, "date": pd.date_range(end=end, periods=periods, freq=frequency, **options), "y": 1.0}
    )


def windows(rows, form="%m-%d", **keys):
    panel, pipeline = read(rows, **keys)
    return [
        (
            each.span,
            f"{panel.times[each.first]:{form}}",
            f"{panel.times[each.last]:{form}}",
            each.elapsed,
            len(each.steps),
        )
        for each in total_windows(panel, pipeline)
    ]


def test_spans_are_kept_in_one_order():
    assert pipeline_with(horizon=28, totals=["Month", 14, "week", "7", 14]).totals == (7, 14, "week", "month")
    assert pipeline_with(horizon=28, totals="week").totals == ("week",)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"totals": ["weekly"]}, "Did you mean 'week'"),
        ({"totals": [0]}, "neither a number of steps"),
        ({"totals": [1.5]}, "neither a number of steps"),
        ({"totals": True}, "neither a number of steps"),
        ({"totals": [29]}, "beyond the horizon of 28"),
        ({"totals": [7], "id": "Level"}, "its own column 'Level'"),
    ],
)
def test_entries_that_cannot_work_are_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        pipeline_with(horizon=28, **keys)


def test_a_begun_period_is_kept_and_one_that_ends_beyond_the_horizon_is_not():
    assert windows(ones("2025-03-19", 100), horizon=14, totals=[3, "week", "month", "quarter", "year"]) == [
        (3, "03-20", "03-22", 0, 3),
        ("week", "03-17", "03-23", 3, 4),
        ("week", "03-24", "03-30", 0, 7),
        ("month", "03-01", "03-31", 19, 12),
        ("quarter", "01-01", "03-31", 78, 12),
    ]


def test_a_period_that_ends_with_the_horizon_is_kept_and_one_that_ends_with_the_history_is_not():
    assert windows(ones("2025-01-31", 100), horizon=28, totals="month") == [("month", "02-01", "02-28", 0, 28)]


def test_a_period_that_began_before_the_data_has_no_total():
    assert windows(ones("2025-03-19", 18), horizon=14, totals="month") == []
    assert len(windows(ones("2025-03-19", 19), horizon=14, totals="month")) == 1


def test_a_period_that_holds_the_gap_has_no_total():
    assert windows(ones("2025-03-19", 100), horizon=14, gap=2, totals=[3, "week", "month"]) == [
        (3, "03-22", "03-24", 0, 3),
        ("week", "03-24", "03-30", 0, 7),
    ]


def test_a_week_of_business_days_is_over_on_friday():
    assert windows(ones("2025-03-19", 100, "B"), horizon=7, totals="week") == [
        ("week", "03-17", "03-21", 3, 2),
        ("week", "03-24", "03-28", 0, 5),
    ]


@pytest.mark.parametrize(
    ("end", "label", "first", "last"),
    [("2025-04-07", "start", "03-31", "04-21"), ("2025-04-13", "end", "04-06", "04-27")],
)
def test_a_week_counts_for_the_month_that_has_most_of_its_days(end, label, first, last):
    """The weeks from Monday 31 March and from 28 April belong to April and to May."""
    assert windows(ones(end, 60, "7D"), horizon=4, label=label, totals="month") == [("month", first, last, 2, 2)]


def test_months_make_quarters_and_years():
    assert windows(ones("2024-10-31", 40, "ME"), horizon=6, totals=["quarter", "year"]) == [
        ("quarter", "10-31", "12-31", 1, 2),
        ("quarter", "01-31", "03-31", 0, 3),
        ("year", "01-31", "12-31", 10, 2),
    ]


def test_days_follow_the_local_clock():
    rows = ones("2025-10-25 09:00", 400, "h", tz="Europe/Paris")
    assert windows(rows, "%d %H", horizon=48, timezone="Europe/Paris", totals=["day", "week"]) == [
        ("day", "25 00", "25 23", 10, 14),
        ("day", "26 00", "26 23", 0, 25),
        ("week", "20 00", "26 23", 130, 39),
    ]


def test_an_hour_that_is_labelled_by_its_end_belongs_to_the_day_before_midnight():
    found = windows(ones("2025-03-19 10:00", 400, "h"), "%d %H", horizon=24, label="end", totals="day")
    assert found == [("day", "19 01", "20 00", 10, 14)]


@pytest.mark.parametrize(
    ("frequency", "keys", "message"),
    [
        ("MS", {"totals": "week"}, "a week is shorter than a period"),
        ("QS", {"totals": "month"}, "a month is shorter than a period"),
        ("D", {"totals": "month", "gap": 1}, "always hold a period of the 'gap'"),
    ],
)
def test_spans_that_the_data_can_never_fill_are_refused(frequency, keys, message):
    with pytest.raises(UsageError, match=message):
        check_calendar_spans(*read(ones("2025-01-01", 200, frequency), horizon=14, **keys))


def elapsed(rows, **keys):
    """By series: the actual, the estimate and the count of missing periods in March 2025, up to the 19th."""
    panel, pipeline = read(pd.concat([rows, ones("2025-03-19", 200, name="z")]), horizon=14, totals="month", **keys)
    found = Elapsed.of(panel, total_windows(panel, pipeline))
    return dict(zip(panel.ids["id"], map(tuple, np.hstack(found).tolist()), strict=True))


def by_weekday(end="2025-03-19", periods=200):
    """1 on Mondays, up to 7 on Sundays. From 1 to 19 March that sums to 75."""
    return ones(end, periods).assign(y=lambda rows: rows["date"].dt.day_of_week + 1.0)


def test_a_missing_day_is_estimated_from_its_weekday():
    rows = by_weekday()
    assert elapsed(rows[rows["date"] != "2025-03-08"]) == {"a": (69, 6, 1), "z": (19, 0, 0)}


def test_the_days_that_a_late_series_still_owes_are_estimated():
    on_time = (ones("2025-03-19", 200, name=name) for name in "bcdefghijk")
    assert elapsed(pd.concat([by_weekday("2025-03-17"), *on_time]))["a"] == (70, 5, 2)


def test_a_masked_value_is_estimated_even_where_gaps_are_filled():
    rows = by_weekday().assign(bad=lambda rows: rows["date"] == "2025-03-08")
    rows.loc[rows["bad"], "y"] = 1000
    for fill in ("missing", "forward", "zero"):
        assert elapsed(rows, mask="bad", fill=fill)["a"] == (69, 6, 1)


@pytest.mark.parametrize(("fill", "actual"), [("zero", 69), ("forward", 74), ("interpolate", 75)])
def test_a_declared_fill_is_taken_as_what_happened(fill, actual):
    rows = by_weekday()
    assert elapsed(rows[rows["date"] != "2025-03-08"], fill=fill)["a"] == (actual, 0, 0)


def test_nothing_is_missing_before_a_launch_after_retirement_or_on_a_day_that_never_has_rows():
    rows = by_weekday()
    no_sundays = rows[rows["date"].dt.day_of_week < 6].assign(id="shut")
    found = elapsed(
        pd.concat([ones("2025-03-19", 5, name="new"), ones("2025-03-04", 99, name="gone"), no_sundays]), retire_after=7
    )
    assert found == {"gone": (4, 0, 0), "new": (5, 0, 0), "shut": (54, 0, 0), "z": (19, 0, 0)}


def test_what_was_sold_on_excluded_days_counts_and_closed_days_miss_nothing():
    rows = by_weekday().assign(shut=lambda rows: rows["date"] == "2025-03-08")
    rows.loc[rows["shut"], "y"] = np.nan
    assert elapsed(rows, closed="shut", exclude=[["2025-03-10", "2025-03-12"]])["a"] == (69, 0, 0)
