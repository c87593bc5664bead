import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.panel.panel import Panel
from forecasting.panel.panel_file import load_panel, save_panel
from tests.ingest.reading import NAN, days, read, same, series, shops


def test_identical_rows_collapse_and_are_counted():
    rows = shops("ab", days(3))
    found = read(pd.concat([rows, rows[:2], rows[2:3].assign(y=NAN)]), id="shop")
    same(found.panel.target, [[1, 2, 3]] * 2)
    assert found.repairs == {"duplicates": 3}


def test_conflicting_rows_are_refused_naming_one_and_the_key_to_set():
    rows = shops("ab", days(3))
    with pytest.raises(DataRefused, match=r"'y' for shop=b at 2024-01-02.*2 and 9.*Set 'aggregate'"):
        read(pd.concat([rows, rows[4:5].assign(y=9)]), id="shop")


@pytest.mark.parametrize(("how", "value"), {"sum": 12, "mean": 4, "last": 3, "max": 7, "min": 2, "count": 3}.items())
def test_rows_in_one_period_are_combined(how, value):
    times = ["2024-01-01 18:00", "2024-01-01 09:00", "2024-01-01 12:00", "2024-01-01 20:00"]
    found = read(series(times, [3, 7, 2, NAN], price=[1, 2, 3, 6]), aggregate=how, frequency="D", past="price")
    same(found.values, [value])
    same(found.panel.past["price"], [[6 if how == "last" else 3]])


def test_events_are_counted_under_a_new_name():
    rows = pd.DataFrame({"date": ["2024-01-01", "2024-01-01", "2024-01-02"]})
    found = read(rows, aggregate="count", target="trips")
    same(found.values, [2, 1])
    assert found.split.sample.columns.tolist() == ["date", "trips"]


def test_a_row_without_a_value_is_not_a_zero_unless_declared():
    rows = series(days(3), [1, NAN, 3])
    same(read(rows, aggregate="sum").values, [1, NAN, 3])
    same(read(rows, fill="zero").values, [1, 0, 3])


@pytest.mark.parametrize(
    ("fill", "whole", "cut"), [("forward", [1, 1, 1, 7], [1, 1, 1]), ("interpolate", [1, 3, 5, 7], [1, NAN, NAN])]
)
def test_gaps_are_filled_for_models_only_and_never_across_a_cutoff(fill, whole, cut):
    panel = read(series(days(4), [1, NAN, NAN, 7]), fill=fill).panel
    same(panel.target[0], [1, NAN, NAN, 7])
    same(panel.known_at(4).target[0], whole)
    same(panel.known_at(3).target[0], cut)


def test_bounds_judge_a_period_and_not_its_rows():
    rows = series(["2024-01-01", "2024-01-01", "2024-01-02", "2024-01-03"], [5, -2, -4, 1])
    found = read(rows, aggregate="sum", bounds={"min": 0})
    same(found.values, [3, NAN, 1])
    assert found.repairs == {"out_of_bounds": 1}


@pytest.mark.parametrize(
    ("cells", "mask"),
    [
        ([False, True, False], "flag"),
        ([0.1, 0.8, NAN], {"column": "flag", "above": 0.5}),
        ([4, 0, 2], {"column": "flag", "below": 1}),
        ([4, 0, 2], {"column": "flag", "equals": 0}),
        (["ok", "Cloudy", ""], {"column": "flag", "equals": "cloudy"}),
        (["yes", "no", "yes"], {"column": "flag", "equals": False}),
    ],
)
def test_masked_values_leave_the_target_and_are_kept_apart(cells, mask):
    found = read(series(days(3), flag=cells), mask=mask, fill="zero")
    same(found.values, [1, NAN, 3])
    same(found.panel.masked, [[NAN, 2, NAN]])
    assert found.panel.known_at(3).masked is None
    assert found.repairs == {"masked": 1}


def test_a_masked_row_spoils_a_sum_but_not_a_mean():
    rows = series(["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-03"], flag=[0, 0, 1, 0])
    same(read(rows, mask="flag", aggregate="sum").values, [1, NAN, 4])
    same(read(rows, mask="flag", aggregate="mean").values, [1, 2, 4])


def test_static_columns_are_numbers_or_text_and_may_be_given_once():
    rows = shops(["10", "9"], days(2)).assign(area=["1,5", "", "2", "2"], region=["", "north", "", ""])
    static = read(rows, id="shop", static=["shop", "area", "region"]).panel.static
    assert static.to_dict("list") == {"shop": ["10", "9"], "area": [1.5, 2], "region": ["north", ""]}


def test_labels_keep_static_numbers_as_they_are_written(tmp_path):
    rows = shops("ab", days(2)).assign(depot=["007", "007", "", ""], region=["", "", "south", "south"])
    save_panel(read(rows, id="shop", static=["depot", "region"]).panel, tmp_path / "panel")
    panel = load_panel(tmp_path / "panel")
    swapped = Panel.concat([panel.select([1]), panel.select([0])])
    assert swapped.labels.to_dict("list") == {"shop": ["b", "a"], "depot": ["", "007"], "region": ["south", ""]}


def test_a_static_column_that_changes_is_refused_naming_the_series():
    with pytest.raises(DataRefused, match=r"'region' changes within shop=b: it is 'east' and 'west'"):
        read(shops("ab", days(2)).assign(region=["west", "west", "west", "east"]), id="shop", static="region")


def test_one_missing_future_value_is_carried_forward_and_marked():
    rows = shops("ab", days(6), price=[1, 2, 3, 4, 5, 6])
    rows.loc[rows.date > "2024-01-04", "y"] = NAN
    found = read(rows[:-1], id="shop", future="price")
    assert found.status == {"a": "ok", "b": "filled"}
    same(found.panel.known_at(4).future["price"][:, 4:], [[5, 6], [5, 5]])


@pytest.mark.parametrize("cells", [[1, 2, 3, NAN, NAN], ["a", "b", "a", "", ""]])
def test_a_future_column_without_any_value_ahead_is_refused_naming_it_and_the_dates(cells):
    with pytest.raises(DataRefused, match=r"'price' has no value from 2024-01-04.* to 2024-01-05"):
        read(series(days(5), [1, 2, 3, NAN, NAN], price=cells), future="price")


def test_a_gap_lengthens_the_future_and_past_covariates_stop_at_the_origin():
    panel = read(
        series(days(9), [1, 2, 3] + [NAN] * 6, price=range(9), heat=range(9)), gap=3, future="price", past="heat"
    ).panel
    same(panel.future["price"], [range(8)])
    same(panel.past["heat"], [range(3)])


def test_a_row_without_an_id_is_set_aside():
    found = read(shops("a", days(4)).assign(shop=["a", "", "a", "a"]), id="shop")
    assert (found.panel.series, found.repairs, found.split.rows) == (1, {"missing_id": 1}, 4)


def test_expectations_see_every_column_as_the_user_wrote_it():
    rows = shops("a", days(3), kind=["x", "y", "z"], unused=["1,5", "2", ""])
    sample = read(rows, id="shop", past="kind", expectations=[{"expect_anything": {}}]).split.sample
    assert sample["kind"].tolist() == ["x", "y", "z"]
    same(sample["unused"], [1.5, 2, NAN])
    assert sample["date"].tolist() == days(3).tolist()
