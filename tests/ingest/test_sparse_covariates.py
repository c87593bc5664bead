import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.from_frame import read_frame
from forecasting.ingest.values.numbers import code_of
from tests.ingest.reading import NAN, days, pipeline_of, read, same, series, shops

DATES, SALES = days(102), series(days(100))
LISTED = [5, 6, 30, 47, 48, 49, 80]
ON_LISTED = np.isin(np.arange(102), LISTED)


def listing(positions, **columns):
    return pd.DataFrame({"date": DATES[positions], **columns})


def joined(table, name, **keys):
    return read(SALES, table, future=name, **keys).panel.known_at(100).future[name][0]


@pytest.mark.parametrize("name", ["promo", "x"])
@pytest.mark.parametrize("value", [1, True, "yes"])
def test_a_calendar_of_flags_is_zero_on_other_days_even_with_none_ahead(name, value):
    found = read(SALES, listing(LISTED, **{name: value}), future=name)
    same(found.panel.future[name], [ON_LISTED])
    assert found.panel.status().tolist() == ["ok"]
    assert found.split.schema.listings == {name: "events"}


@pytest.mark.parametrize(("name", "names"), [("event", "abcdefg"), ("x", "aabcccb"), ("x", "abcdefg")])
def test_a_calendar_of_names_has_none_on_other_days(name, names):
    expected = np.full(102, code_of(""))
    expected[LISTED] = [code_of(letter * 3) for letter in names]
    same(joined(listing(LISTED, **{name: [letter * 3 for letter in names]}), name), expected)


def test_a_calendar_may_have_several_flags_and_amounts():
    table = listing(LISTED, a=[1, 1, 0, 1, 1, 1, 0], b=[0, 0, 1, 0, 0, 0, 1], off=0.2)
    future = read(SALES, table, future=["a", "b", "off"]).panel.future
    same(future["a"] + future["b"], [ON_LISTED])
    same(future["off"], [0.2 * ON_LISTED])


@pytest.mark.parametrize("shard_cells", [100, 1000])
def test_a_shop_that_the_calendar_does_not_name_has_no_events(shard_cells):
    table = pd.concat([listing(LISTED, shop="a", promo=1), listing([101], shop="c", promo=1)])
    panel = read(shops("abc", days(100)), table, id="shop", future="promo", shard_cells=shard_cells).panel
    same(panel.future["promo"], [ON_LISTED, [0] * 102, [0] * 101 + [1]])


def test_an_event_lasts_for_all_hours_of_its_day():
    panel = read(series(days(240, freq="h")), listing([2, 7], promo=1), future="promo", timezone="Asia/Tokyo").panel
    same(panel.future["promo"], [panel.times.day.isin([3, 8])])


def test_a_flag_that_is_blank_on_other_days_is_zero_there_and_a_model_remembers():
    rows = series(DATES, [1] * 100 + [NAN] * 2, promo=np.where(ON_LISTED, 1, NAN))
    panel, schema = read_frame(rows, pipeline := pipeline_of(future="promo"))
    same(panel.future["promo"], [ON_LISTED])
    same(read_frame(rows[85:], pipeline, schema)[0].future["promo"], [[0] * 17])


def test_a_price_holds_from_its_change_on_even_one_before_the_history():
    table = pd.DataFrame({"date": ["2023-03-01", "2023-11-20", "2024-01-11", "2024-03-01"], "price": [1, 2, 3, 2.5]})
    same(joined(table, "price"), [2] * 10 + [3] * 50 + [2.5] * 42)


def test_a_flag_that_is_switched_on_and_off_holds_in_between():
    same(joined(listing([0, 10, 15, 70], promo=[0, 1, 0, 1]), "promo"), [0] * 10 + [1] * 5 + [0] * 55 + [1] * 32)


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_weather_with_gaps_is_carried_and_still_needs_values_ahead(share):
    random = np.random.default_rng(0)
    heat = pd.Series(random.normal(15, 5, 102).round()).where(random.random(102) < share)
    heat[[0, 101]] = 12
    table = listing(slice(None), heat=heat).dropna()
    same(joined(table, "heat"), heat.ffill())
    with pytest.raises(DataRefused, match="'heat' has no value from"):
        joined(table[table.date < DATES[100]], "heat")


@pytest.mark.parametrize("columns", [{"x": [0.2, 0.2, 0.1, 0.3, 0.3, 0.3, 0.2]}, {"discount": range(1, 8)}])
def test_a_list_that_could_be_either_is_refused_until_it_is_declared(columns):
    table, (name,) = listing(LISTED, **columns), columns
    with pytest.raises(DataRefused, match=f"'{name}'.*'lists: events'.*'lists: changes'"):
        joined(table, name)
    values = table.set_index("date")[name].reindex(DATES)
    same(joined(table, name, join={"uri": "x", "lists": "events"}), values.fillna(0))
    same(joined(table, name, join={"uri": "x", "lists": "changes"}), values.ffill().bfill())
