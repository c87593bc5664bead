"""A feed is read as it was the first time, in runs and by its models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.errors import DataRefused
from forecasting.steps.ingest import ingest
from forecasting.steps.validate import load_shard
from tests import shop as shops
from tests.feeds import deliver, make_run, sales

ROLES = {"id": "store", "time": "date", "target": "units", "horizon": 7}


def panel_of(folder, rows, day, keys=None):
    rows.to_csv(folder / "sales.csv", index=False)
    run = make_run(folder, day, keys)
    return load_shard(run, ingest(run), 0)


def spelt(rows, dates="%Y-%m-%d", decimal="."):
    units = (rows["units"] + 0.5).astype(str).str.replace(".", decimal)
    return rows.assign(date=rows["date"].dt.strftime(dates), units=units)


def with_events(rows, labels):
    return rows.assign(event=np.resize(np.repeat(labels, 10), len(rows)))


def test_check_prints_the_schema(shop):
    rows = with_events(spelt(shops.sales(), "%d/%m/%Y", ","), ["", "", "fair"])
    rows.to_csv(shop.folder / "sales.csv", sep=";", index=False)
    out = shop.configure(past=["event"]).attempt("check").out
    for line in (
        "separated by ';'",
        "date: dates, day first",
        "units: numbers with ',' as the decimal mark",
        "event: text, and an empty cell is a category",
        "calendar: D in UTC",
    ):
        assert line in out


def test_what_a_short_export_leaves_open_is_read_as_before(tmp_path):
    deliver(tmp_path, spelt(sales(), "%m/%d/%Y", ","))
    short = pd.DataFrame({"date": ["01/02/2026", "01/03/2026"], "shop": "shop0", "units": ["1,234", "1,250"]})
    panel = panel_of(tmp_path, short, 121)
    assert (panel.origin, panel.frequency, panel.target.tolist()) == (pd.Timestamp("2026-01-03"), "D", [[1.234, 1.25]])


def test_a_daily_feed_whose_export_happens_to_lack_weekends_stays_daily(tmp_path):
    deliver(tmp_path, sales())
    assert panel_of(tmp_path, sales()[lambda rows: rows["date"].dt.day_of_week < 5], 121).frequency == "D"


@pytest.mark.parametrize("left", [["0", "a"], ["0"], ["0", "1"]])
def test_a_column_of_labels_stays_one(tmp_path, left):
    keys = {"past": ["event"]}
    deliver(tmp_path, with_events(sales(), ["0", "a", "b", "c"]), keys=keys)
    assert deliver(tmp_path, with_events(sales(121), left), 121, keys).set_aside == 0
    panel = panel_of(tmp_path, with_events(sales(121), left), 121, keys)
    assert (panel.categorical, len(np.unique(panel.past["event"]))) == ({"event"}, len(left))


CHANGES = {
    "same dates.*month first, and were written day first": lambda rows: spelt(rows, "%m/%d/%Y").assign(heat=1.5),
    "same types.*'units' holds numbers with ','": lambda rows: spelt(rows, "%d/%m/%Y", ",").assign(heat=1.5),
    "same types.*'heat' holds text": lambda rows: spelt(rows, "%d/%m/%Y").assign(heat="warm"),
}


@pytest.mark.parametrize("words", CHANGES)
def test_a_real_change_is_refused_by_name_until_it_is_accepted_once(tmp_path, words):
    keys = {"past": ["heat"]}
    deliver(tmp_path, spelt(sales(), "%d/%m/%Y").assign(heat=1.5), keys=keys)
    with pytest.raises(DataRefused, match=f"{words}.*--accept"):
        deliver(tmp_path, CHANGES[words](sales(121)), 121, keys)
    assert deliver(tmp_path, CHANGES[words](sales(121)), 121, keys, accept=True).accepted
    assert not deliver(tmp_path, CHANGES[words](sales(122)), 122, keys).accepted


def test_an_option_in_the_file_overrides_the_schema(tmp_path):
    deliver(tmp_path, spelt(sales(), "%d/%m/%Y"))
    keys = {"source": {"uri": "sales.csv", "date_format": "%m/%d/%Y", "decimal": ","}}
    assert not deliver(tmp_path, spelt(sales(121), "%m/%d/%Y", ","), 121, keys).accepted


def test_a_champion_that_read_a_column_as_another_type_is_replaced(shop):
    rows = shops.sales()
    shop.deliver(rows.assign(heat=rows.index % 30)).configure(past=["heat"]).do("run", at=190)
    shop.deliver(with_events(rows, ["warm", "cold"]).rename(columns={"event": "heat"}))
    assert shop.do("forecast", "--accept", at=191)["manifest"]["model"]["version"] == 2
    assert "trained for another type of 'heat'" in shop.do("status")[0]["champion"]["reason"]


def test_a_word_for_a_new_shops_area_is_a_missing_value(shop):
    def with_area(rows):
        return rows.assign(area=rows["store"].map({"a": 100, "b": 250, "c": 400, "new": "tbd"}))

    shop.deliver(with_area(shops.sales(stores="abc"))).configure(static=["area"], models=["linear"]).do("run", at=190)
    later = with_area(shops.sales(stores=[*"abc", "new"]))
    assert shop.deliver(later).do("forecast", at=191)["manifest"]["status"]["ok"] == 4
    assert shop.do("status")[0]["validation"]["repairs"]["unreadable_value"] == 1


def test_a_model_reads_a_history_as_it_read_its_training_data(tmp_path):
    rows = shops.sales(stores=["a"])
    rows["event"] = np.where(rows.index % 9 == 0, "a", "0")
    rows.loc[[1, 2], "event"] = ["b", "c"]
    rows["units"] += 80 * (rows["event"] == "a")
    rows.loc[193:, "units"] = np.nan
    forecasting.fit(rows, **ROLES, future=["event"], models=["linear"]).save(tmp_path / "model")
    model = forecasting.Model.load(tmp_path / "model")
    np.testing.assert_allclose(model.predict(rows[9:])["mean"], model.predict(rows)["mean"], rtol=0.03)
    assert model.predict(rows[9:])["mean"].max() > 150

    with pytest.raises(DataRefused, match="'event' holds numbers, and held text"):
        model.predict(rows.assign(event=rows.index))


def test_a_model_without_a_schema_reads_columns_as_its_members_did(tmp_path):
    rows = shops.sales(stores="ab")
    rows["area"] = rows["store"].map({"a": "100", "b": "250"})
    model = forecasting.fit(rows, **ROLES, static=["area"], models=["linear"]).forecaster
    as_released = replace(model, card=model.card.model_copy(update={"data_schema": None}))
    later = shops.sales(stores="abc").assign(area=lambda rows: rows["store"].map({"a": "100", "b": "250", "c": "12x9"}))
    pd.testing.assert_frame_equal(*(forecasting.Model(each).predict(later) for each in (as_released, model)))
