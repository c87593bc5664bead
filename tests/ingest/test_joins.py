import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from tests.ingest.reading import NAN, days, read, same, series, shops

SALES = shops("abc", days(3))
PLACES = pd.DataFrame({"Shop": ["c", "b", "a"], "region": ["south", "north", "north"]})
WEATHER = pd.DataFrame({"region": ["north"] * 5 + ["south"] * 5, "date": [*days(5), *days(5)], "heat": range(10)})


@pytest.mark.parametrize("shard_cells", [5, 1000])
def test_a_table_of_places_leads_to_their_weather_in_the_future_too(shard_cells):
    panel = read(SALES, PLACES, WEATHER, id="shop", static="region", future="heat", shard_cells=shard_cells).panel
    assert panel.static["region"].tolist() == ["north", "north", "south"]
    same(panel.future["heat"], [range(5), range(5), range(5, 10)])


def test_a_shared_column_joins_without_a_role():
    rows = SALES.assign(region=SALES.shop.map({"a": "south", "b": "north", "c": "abroad"}))
    panel = read(rows, WEATHER, id="shop", past="heat").panel
    same(panel.past["heat"], [[5, 6, 7], [0, 1, 2], [NAN] * 3])
    assert panel.static.columns.empty


def test_a_finer_source_is_averaged_and_may_spell_its_dates_otherwise():
    hours = pd.DataFrame({"date": days(6, freq="12h").strftime("%d.%m.%Y %H:%M"), "heat": range(6)})
    joined = {"uri": "x", "date_format": "%d.%m.%Y"}
    same(read(SALES, hours, id="shop", past="heat", join=joined).panel.past["heat"], [[0.5, 2.5, 4.5]] * 3)


def test_rows_may_take_their_time_and_mask_from_another_source():
    weeks = pd.DataFrame({"week": [3, 1, 2], "date": ["2024-01-15", "2024-01-01", "2024-01-08"], "cloud": [0, 0, 1]})
    found = read(pd.DataFrame({"week": [1, 2, 3], "y": [5, 6, 7]}), weeks, mask="cloud", past="cloud")
    same(found.values, [5, NAN, 7])
    same(found.panel.past["cloud"], [[0, 1, 0]])


def test_each_source_keeps_its_own_decimal_mark():
    prices = "shop,price\na,1.250\nb,2.000\nc,3.125\n"
    panel = read(SALES, prices, id="shop", past="price", source={"uri": "x", "decimal": ","}).panel
    same(panel.past["price"][:, 0], [1.25, 2, 3.125])


def test_covariates_reach_the_periods_that_have_no_events():
    events = pd.DataFrame({"date": ["2024-01-01 08:00", "2024-01-03 09:00"]})
    found = read(
        events, series(days(5), heat=np.arange(5)).drop(columns="y"), aggregate="count", frequency="D", future="heat"
    )
    same(found.values, [1, 0, 1])
    same(found.panel.future["heat"], [range(5)])


@pytest.mark.parametrize(
    ("joined", "keys", "message"),
    [
        (PLACES, {"static": "regoin"}, "no column 'regoin'.*Did you mean 'region'"),
        (PLACES.rename(columns={"Shop": "store"}), {"static": "region"}, "shares no column"),
        (PLACES.assign(Shop=["C", "B", "A"]), {"static": "region"}, "No row of file1-0 matches.* in shop"),
        (PLACES.assign(Shop="a"), {"static": "region"}, "several values of 'region'"),
        (WEATHER, {"past": "heat"}, "different values of 'heat'"),
        (
            pd.DataFrame({"date": days(3, "2020-01-01"), "heat": 1}),
            {"past": "heat"},
            "no row for any series and period",
        ),
    ],
)
def test_a_join_that_cannot_be_right_is_refused(joined, keys, message):
    with pytest.raises(DataRefused, match=message):
        read(SALES, joined, id="shop", **keys)
