import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from tests.ingest.reading import NAN, days, read, same, series, shops


def opening_hours(count):
    hours = days(24 * count, freq="h")
    return shops("abc", hours[(hours.hour >= 9) & (hours.hour < 18)]).assign(y=1)


@pytest.mark.parametrize(
    ("freq", "as_of", "origin"),
    [
        ("D", "2024-01-10 23:59", "2024-01-09"),
        ("D", "2024-01-11", "2024-01-10"),
        ("MS", "2024-05-31", "2024-04-01"),
        ("ME", "2024-06-01", "2024-05-31"),
        ("W-MON", "2024-01-28", "2024-01-15"),
        ("W-SAT", "2024-01-28", "2024-01-27"),
    ],
)
def test_a_period_that_has_not_ended_is_not_an_observation(freq, as_of, origin):
    assert read(series(days(20, freq=freq)), as_of=as_of).history[-1] == origin


def test_a_day_ends_at_local_midnight():
    assert read(series(days(20)), as_of="2024-01-11 03:00", timezone="America/New_York").panel.origin.day == 9


def test_todays_events_so_far_are_not_trained_on():
    rows = series(days(24 * 9 + 10, freq="h"), 1)
    for as_of in ("2024-01-10 10:00", "2025-01-01"):
        same(read(rows, aggregate="sum", frequency="D", as_of=as_of).values, [24] * 9)


def test_data_that_starts_after_as_of_is_refused():
    with pytest.raises(DataRefused, match="the data starts at 2024-01-01"):
        read(series(days(5)), frequency="D", as_of="2024-01-01 12:00")


@pytest.mark.parametrize("others", ["a", "ab", "abcdefgh"])
def test_late_and_retired_series_share_the_origin_of_the_rest(others):
    rows = pd.concat([shops(others, days(100)), shops(["late"], days(89)), shops(["gone"], days(60, "2021-01-01"))])
    found = read(rows, id="shop")
    assert found.history[-1] == "2024-04-09"
    assert found.status == dict.fromkeys(others, "ok") | {"late": "late", "gone": "retired"}
    assert read(rows, id="shop", retire_after=11).status["late"] == "retired"


@pytest.mark.parametrize(("others", "lead"), [("a", 1), ("ab", 1), ("abcdefgh", 10)])
def test_one_early_shop_does_not_move_the_origin(others, lead):
    found = read(pd.concat([shops(others, days(50)), shops(["early"], days(50 + lead))]), id="shop")
    assert (found.panel.length, found.repairs) == (50, {"after_origin": lead})


def test_a_sunday_on_which_few_shops_open_can_be_the_origin():
    rows = shops("abcdef", days(28))
    assert read(rows[(rows.date.dt.day_of_week < 6) | (rows.shop == "a")], id="shop").history[-1] == "2024-01-28"


def test_odd_series_are_kept_and_marked():
    rows = pd.concat(
        [
            shops(["a", "b"], days(30)),
            series(days(30), 0, shop="zero"),
            series(days(1, "2024-01-30"), shop="one point"),
            series(days(2, "2024-01-31"), NAN, shop="only future"),
        ]
    )
    assert read(rows, id="shop").status == {
        "a": "ok",
        "b": "ok",
        "zero": "ok",
        "one point": "short",
        "only future": "new",
    }


def test_a_backfill_knows_nothing_of_shops_that_opened_later():
    rows = pd.concat([shops("ab", days(60)), shops("c", days(39, "2024-01-22"))])
    assert read(rows, id="shop", as_of="2024-01-21", shard_cells=30).status == {"a": "ok", "b": "ok"}


def test_a_day_whose_file_never_arrived_is_missing_and_a_shop_without_sales_is_zero():
    rows = shops("abc", days(30)).assign(y=5)
    rows = rows[(rows.date != "2024-01-20") & ((rows.date != "2024-01-10") | (rows.shop != "a"))]
    target = read(rows, id="shop", aggregate="sum").panel.target
    same(target[:, [9, 19]], [[0, NAN], [5, NAN], [5, NAN]])


def test_hours_that_are_always_silent_are_zero_even_in_an_outage():
    rows = opening_hours(20)
    found = read(rows[rows.date.dt.day != 15], id="shop", aggregate="sum")
    by_day = pd.Series(found.values, found.panel.times[: found.panel.length])
    same(by_day["2024-01-14"], [0] * 9 + [1] * 9 + [0] * 6)
    same(by_day["2024-01-15"], [0] * 9 + [NAN] * 9 + [0] * 6)


def test_a_run_in_the_usual_silence_of_the_night_is_up_to_date():
    night, noon = (
        read(opening_hours(20), id="shop", aggregate="sum", as_of=f"2024-01-21 {hour}:00") for hour in (5, 12)
    )
    assert (night.history[-1], night.values[-1]) == ("2024-01-21 04:00:00", 0)
    assert noon.history[-1] == "2024-01-20 17:00:00"


def test_summed_series_have_no_zeros_before_they_start_or_once_retired():
    rows = pd.concat([shops("ab", days(40)), shops("c", days(3, "2024-01-03"))])
    found = read(rows, id="shop", aggregate="sum", retire_after=20)
    assert np.flatnonzero(~np.isnan(found.panel.target[2])).tolist() == [2, 3, 4]
    assert found.status["c"] == "retired"


@pytest.mark.parametrize(
    "stray", ["9999-12-31 00:00", "0200-01-01 00:00", "1970-01-01 00:00", "2026-01-01 00:00", "2099-01-01 00:00"]
)
def test_one_stray_year_neither_widens_the_grid_nor_moves_the_origin(stray):
    found = read(series([*days(500, freq="min").strftime("%Y-%m-%d %H:%M"), stray]))
    same(found.values, np.arange(1, 501))
    assert found.set_aside == (stray != "2099-01-01 00:00")


@pytest.mark.parametrize("blank_days", [1, 3])
@pytest.mark.parametrize("keys", [{}, {"aggregate": "sum"}, {"future": "price"}])
def test_blank_rows_beside_a_few_values_report_their_period(blank_days, keys):
    rows = shops("abcdef", days(32), price=2.5)
    rows.loc[rows.y > np.where(rows.shop == "a", 30, 30 - blank_days), "y"] = NAN
    found = read(rows, id="shop", **keys)
    assert found.ahead == ["2024-01-31", "2024-02-01"]
    assert found.status == dict.fromkeys("bcdef", "late") | {"a": "ok"}


@pytest.mark.parametrize("planned_days", [2, 10])
def test_rows_that_only_carry_future_covariates_report_nothing(planned_days):
    rows = shops("abcdef", days(30 + planned_days), price=2.5)
    rows.loc[rows.y > np.where(rows.shop == "a", 31, 30), "y"] = NAN
    assert read(rows, id="shop", future="price").history[-1] == "2024-01-30"
