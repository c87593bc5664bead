import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.from_frame import read_frame
from forecasting.panel.closed_times import closed_ahead
from tests.ingest.reading import days, pipeline_of, read, same, series, shops


def with_saturdays(count, saturdays):
    return pd.concat([series(days(count, freq="B")), series(pd.to_datetime(saturdays), -1)])


@pytest.mark.parametrize("keys", [{}, {"frequency": "B"}, {"aggregate": "sum"}])
def test_a_few_saturdays_among_business_days_are_set_aside(keys):
    found = read(with_saturdays(500, ["2024-01-06", "2024-01-20", "2024-03-02"]), **keys)
    assert (found.panel.frequency, found.repairs) == ("B", {"stray_time": 3})
    same(found.values, np.arange(1, 501))


def test_a_first_saturday_leaves_a_known_calendar_alone_and_a_habit_does_not():
    _, schema = read_frame(series(days(25, freq="B")), pipeline := pipeline_of())
    same(read_frame(with_saturdays(30, ["2024-02-10"]), pipeline, schema)[0].target, [np.arange(1, 31)])
    with pytest.raises(DataRefused, match="the frequency is D, and was B"):
        read_frame(with_saturdays(40, ["2024-02-10", "2024-02-17", "2024-02-24"]), pipeline, schema)


def test_daily_weather_joins_business_days():
    weather = pd.DataFrame({"date": days(40), "heat": days(40).day_of_week})
    same(read(series(days(20, freq="B")), weather, past="heat").panel.past["heat"], [[0, 1, 2, 3, 4] * 4])


@pytest.mark.parametrize("weeks", [1, 8])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_hours_without_rows_are_closed_and_stay_missing_in_the_history(weeks, zone):
    hours = days(weeks * 168, "2024-03-04", "h")
    panel = read(series(hours[(hours.hour >= 7) & (hours.hour < 18)]), horizon=48, timezone=zone).panel
    ahead = panel.times[panel.length :]
    same(closed_ahead(panel) * 1.0, [(ahead.hour < 7) | (ahead.hour >= 18)])
    assert np.nanmin(panel.target) == 1


@pytest.mark.parametrize("keys", [{}, {"aggregate": "sum"}])
def test_each_shop_has_its_own_closed_days(keys):
    rows = shops("abcd", days(210))
    sunday, monday = (rows.date.dt.day_of_week == day for day in (6, 0))
    shut = ((rows.shop == "a") & sunday) | ((rows.shop == "b") & monday & (rows.date != "2024-02-05"))
    panel = read(rows[~shut], id="shop", horizon=7, **keys).panel
    assert np.argwhere(closed_ahead(panel)).tolist() == [[0, 6], [1, 0]]


def test_gaps_at_random_close_nothing_and_nor_does_a_declared_fill():
    rows = shops([f"s{n}" for n in range(60)], days(70))
    rows = rows[np.random.default_rng(0).random(len(rows)) < np.repeat(np.linspace(0.02, 0.95, 60), 70)]
    assert not closed_ahead(read(rows, id="shop", horizon=7).panel).any()
    rows = series(days(70))
    assert not closed_ahead(read(rows[rows.date.dt.day_of_week != 2], horizon=7, fill="forward").panel).any()
