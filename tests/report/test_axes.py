import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forecasting.report.axes import count_axis, time_axis, value_axis
from forecasting.report.drawing import Drawing
from forecasting.report.traces import Fan, Trace, clock


def labels(axis):
    return [label for _, label in axis.ticks]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e200, 1e200) | st.just(np.nan), max_size=4))
def test_an_axis_holds_every_value_and_its_labels_differ(values):
    axis = value_axis(values)
    places = axis.place([value for value in values if np.isfinite(value)])
    assert ((places > -1e-3) & (places < 1 + 1e-3)).all()
    assert 2 <= len(set(labels(axis))) == len(axis.ticks) <= 8


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3, 47], ["0", "10", "20", "30", "40", "50"]),
        ([200, 38_000], ["0", "10k", "20k", "30k", "40k"]),
        ([1_000_001, 1_000_003], ["1,000,001.0", "1,000,001.5", "1,000,002.0", "1,000,002.5", "1,000,003.0"]),
        ([5, 5], ["0", "1", "2", "3", "4", "5"]),
        ([0, 0], ["0", "1"]),
    ],
)
def test_ticks_are_round(values, expected):
    assert labels(value_axis(values)) == expected


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("1962-01-01", "2024-01-01", ["1980", "2000", "2020"]),
        ("2023-11-10", "2024-03-02", ["Dec 2023", "Jan 2024", "Feb 2024", "Mar 2024"]),
        ("2024-01-02", "2024-01-25", ["8 Jan 2024", "15 Jan", "22 Jan"]),
        ("2024-01-01 05:00", "2024-01-02 07:00", ["1 Jan 06:00", "12:00", "18:00", "2 Jan", "06:00"]),
    ],
)
def test_time_ticks_fall_on_round_dates(first, last, expected):
    assert labels(time_axis(*clock(pd.DatetimeIndex([pd.Timestamp(first), pd.Timestamp(last)])))) == expected


def test_times_are_shown_on_the_local_clock():
    local = pd.date_range("2024-07-01", periods=2, tz="Europe/Paris")
    assert (clock(local) == clock(pd.date_range("2024-07-01", periods=2))).all()


def test_a_gap_is_not_bridged_and_a_lone_value_is_a_dot():
    drawing = Drawing(count_axis(1, 4), value_axis([0, 10]), "")
    drawing.line([1, 2, 3, 4], [0, 10, np.nan, 5], "truth")
    assert drawing.paths == [("line truth", "M250 2000 750 0"), ("line dot truth", "M1750 1000h0")]


def test_a_long_history_is_thinned_without_losing_a_spike():
    values = np.zeros(100_000)
    values[[12_345, 77_777]] = 9, -4
    trace = Trace.of(pd.date_range("2024", periods=len(values), freq="min"), values)
    assert len(trace.values) < 700
    assert (min(trace.values), max(trace.values)) == (-4, 9)


@pytest.mark.parametrize(
    ("levels", "shares", "centre"),
    [((0.05, 0.1, 0.3, 0.5, 0.7, 0.9), [0.8, 0.4], 0.5), ((0.025, 0.975), [0.95], 7), ((0.9,), [], 7)],
)
def test_bands_follow_the_published_levels(levels, shares, centre):
    fan = Fan.of(pd.date_range("2024", periods=1), np.array([7.0]), np.array([levels]), levels)
    assert [band.share for band in fan.bands] == pytest.approx(shares)
    assert fan.centre == [centre]
