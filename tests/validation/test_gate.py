import io
import json
import re
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused, ForecastingError, UsageError
from forecasting.ingest.shards.split import split
from forecasting.state.baseline import read_baseline
from forecasting.steps import ingest
from tests.feeds import deliver, make_run, pass_gate, sales
from tests.report.pages import chromium

SCHEDULED = {"schedule": {"forecast": "0 5 * * *"}}


def age(frame):
    return (frame["date"].max() - frame["date"]).dt.days


def number(frame):
    return frame["shop"].str[4:].astype(int)


def scaled(frame, factor, where=True):
    return frame.assign(units=frame["units"] * np.where(where, factor, 1))


def replaced(frame, value, where):
    return frame.assign(units=frame["units"].astype(object).mask(where, value))


def last(tmp_path, name):
    """A file of the last validation's dataset."""
    run = make_run(tmp_path)
    dataset = json.loads(run.store.read(run.keys.last_validation))["dataset"]
    return run.store.read(f"{run.keys.dataset(dataset).folder}/{name}")


CHANGES = {
    "half of the series gone": (lambda rows: rows[number(rows) < 5], "vanished series.*shop5"),
    "ids spelt anew": (lambda rows: rows.assign(shop=rows["shop"].str.upper()), "vanished series"),
    "half stop reporting": (lambda rows: rows[(number(rows) < 5) | (age(rows) > 3)], "series behind"),
    "half lose their last weeks": (lambda rows: rows[(number(rows) < 5) | (age(rows) > 13)], "silent series.*shop5"),
    "only zeros lately": (lambda rows: scaled(rows, 0, age(rows) < 4), "zeroed series"),
    "all larger": (lambda rows: scaled(rows, 1000), "changed scale.*scale_factor=99"),
    "all smaller": (lambda rows: scaled(rows, 0.1), "changed scale"),
    "some series larger": (lambda rows: scaled(rows, 100, number(rows) < 3), "changed scale.*shop0"),
    "newest day larger": (lambda rows: scaled(rows, 10, age(rows) == 0), "jump in scale.*period=2026-05-04"),
    "newest day smaller": (lambda rows: scaled(rows, 0.01, age(rows) == 0), "jump in scale"),
    "newest day of some": (
        lambda rows: scaled(rows, 1000, (age(rows) == 0) & (number(rows) > 6)),
        "jump.*shop7",
    ),
    "one new day of several": (lambda rows: scaled(rows, 1000, age(rows) == 2), "jump in scale"),
    "an accepted day restated": (lambda rows: scaled(rows, 1000, age(rows) == 9), "jump in scale"),
    "the last weeks restated": (lambda rows: scaled(rows, 20, age(rows) < 40), "jump in scale"),
    "the history doubled": (lambda rows: scaled(rows, 2), "restated history.*factor=2"),
    "the new days doubled": (lambda rows: scaled(rows, 2, age(rows) < 4), "common move: in the last 4 periods"),
    "a day a third loaded": (lambda rows: scaled(rows, 0.3, age(rows) == 0), "common move: in the last period"),
    "a day copied": (lambda rows: replaced(rows, rows["units"].shift(10), age(rows) == 0), "stuck values"),
    "dates a day early": (lambda rows: rows.assign(date=rows["date"] - pd.Timedelta(days=1)), "shifted dates.*earlier"),
    "the two largest are gone": (lambda rows: rows[number(rows) < 8], "lost volume.*shop8"),
    "the largest is gone": (lambda rows: rows[number(rows) < 9], "lost volume.*shop9"),
    "one series larger": (lambda rows: scaled(rows, 100, number(rows) == 0), "rescaled volume.*shop0"),
    "the largest in pounds": (lambda rows: scaled(rows, 2.2, number(rows) == 9), "rescaled volume.*shop9"),
    "a file cut short": (lambda rows: rows[(number(rows) > 1) | (number(rows) == 1) & (age(rows) > 50)], "cut short"),
    "a file cut within its last series": (lambda rows: rows[(number(rows) < 9) | (age(rows) > 50)], "cut short.*shop9"),
    "weekly rows": (lambda rows: rows[age(rows) % 7 == 0], "same frequency"),
    "history cut": (lambda rows: rows[age(rows) < 30], "row count"),
    "an older file": (lambda rows: rows[age(rows) > 10], "newest period"),
    "holes": (lambda rows: rows[(age(rows) % 3 != 1) | (age(rows) < 7)], "more missing values"),
    "a bad delivery": (lambda rows: replaced(rows, "oops", age(rows) < 3), "new rows set aside"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_refused_until_it_is_accepted_once(tmp_path, change):
    alter, words = CHANGES[change]
    first = deliver(tmp_path, sales())
    with pytest.raises(DataRefused, match=f"{words}.*--accept"):
        deliver(tmp_path, alter(sales(124)), 124)
    assert read_baseline(make_run(tmp_path)).profile.dataset == first.dataset
    assert b"was refused" in last(tmp_path, "data_docs.html")
    assert deliver(tmp_path, alter(sales(124)), 124, accept=True).accepted
    assert not deliver(tmp_path, alter(sales(124)), 125).accepted


def test_an_accepted_new_scale_goes_on_and_a_second_jump_is_caught(tmp_path):
    def rows(days):
        return scaled(frame := sales(days), 1000, frame["date"] >= "2026-05-01")

    deliver(tmp_path, sales())
    deliver(tmp_path, rows(121), 121, accept=True)
    assert all(deliver(tmp_path, rows(days), days).passed for days in (122, 130))
    assert deliver(tmp_path, rows(130), 125, backfill=True).passed
    with pytest.raises(DataRefused, match="jump in scale"):
        deliver(tmp_path, scaled(rows(131), 100, age(rows(131)) == 0), 131)


@pytest.mark.parametrize(("shops", "days", "factor"), [(1, 1, 1000), (10, 1, 0.001), (10, 20, 1000), (3, 5, 100)])
def test_a_lasting_jump_beyond_doubt_is_refused_on_the_first_run(tmp_path, shops, days, factor):
    rows = sales(shops=shops)
    with pytest.raises(DataRefused, match="jump in scale"):
        deliver(tmp_path, scaled(rows, factor, age(rows) < days))


@pytest.mark.parametrize("keys", [{}, {"aggregate": "sum"}])
def test_a_sorted_file_that_ends_within_a_series_is_refused_on_the_first_run(tmp_path, keys):
    rows = sales(shops=12).sort_values("shop", key=lambda shops: shops.str[4:].astype(int), kind="stable")
    with pytest.raises(DataRefused, match=r"cut short.*shop10.*--accept"):
        deliver(tmp_path, rows.head(1250), keys=keys)
    deliver(tmp_path, rows.head(1250), keys=keys, accept=True)
    assert deliver(tmp_path, rows.head(1250), 121, keys).passed


@pytest.mark.parametrize(("order", "closed"), [("shop", [4]), ("shop", [4, 9]), ("date", [9])])
def test_shops_that_have_closed_are_no_cut_on_the_first_run(tmp_path, order, closed):
    rows = sales().sort_values(order, kind="stable")
    assert deliver(tmp_path, rows[~number(rows).isin(closed) | (age(rows) > 50)]).passed


def test_a_flag_that_changes_places_with_small_counts_in_the_new_rows_is_refused(tmp_path):
    random, keys = np.random.default_rng(0), {"future": ["promo"]}
    rows = sales(130, 20).assign(units=random.poisson(2, 2600), promo=(random.random(2600) < 0.1).astype(int))
    deliver(tmp_path, rows, 120, keys)
    new = rows["date"] == "2026-05-01"
    swapped = rows.assign(units=rows["units"].mask(new, rows["promo"]), promo=rows["promo"].mask(new, rows["units"]))
    with pytest.raises(DataRefused, match="swapped columns"):
        deliver(tmp_path, swapped, 121, keys)
    assert deliver(tmp_path, rows.assign(promo=rows["promo"].mask(new & (rows["units"] == 0), 1)), 121, keys).passed


ORDINARY = {
    "a promotion": lambda rows: scaled(rows, 3, age(rows) == 0),
    "a peak that has passed": lambda rows: scaled(rows, 8, age(rows) == 1),
    "a dip that has passed": lambda rows: scaled(rows, 0.02, age(rows) == 1),
    "late revisions": lambda rows: scaled(rows, 1.3, age(rows).between(4, 8)),
    "a holiday": lambda rows: scaled(rows, 0, age(rows) < 2),
    "half are closed for a while": lambda rows: scaled(rows, 0, (age(rows) < 4) & (number(rows) < 5)),
    "one series spikes": lambda rows: scaled(rows, 1000, (age(rows) == 0) & (number(rows) == 3)),
    "one series is late": lambda rows: rows[(number(rows) > 0) | (age(rows) > 3)],
    "half are a day late": lambda rows: rows[(number(rows) < 5) | (age(rows) > 0)],
    "one series is gone": lambda rows: rows[number(rows) > 0],
    "new series": lambda rows: pd.concat([rows, rows[age(rows) < 2].assign(shop=lambda new: new["shop"] + "b")]),
    "a rolling window": lambda rows: rows[age(rows) < 120],
    "every row twice": lambda rows: pd.concat([rows, rows]),
}


@pytest.mark.parametrize("event", ORDINARY)
def test_ordinary_events_pass(tmp_path, event):
    deliver(tmp_path, sales())
    assert deliver(tmp_path, ORDINARY[event](sales(124)), 124).passed


def test_a_steady_trickle_of_bad_rows_in_a_rolling_window_passes(tmp_path):
    rows = sales(150)
    deliver(tmp_path, rows[age(rows) >= 30])
    assert deliver(tmp_path, replaced(rows, "oops", (age(rows) < 30) & (rows.index % 27 == 0))[295:], 150).set_aside > 8


def test_a_changed_pipeline_file_starts_a_new_baseline_only_if_the_series_mean_something_else(tmp_path):
    deliver(tmp_path, sales())
    with pytest.raises(DataRefused, match="changed scale"):
        deliver(tmp_path, scaled(sales(), 1000), keys={"horizon": 14, "preset": "fast"})
    assert deliver(tmp_path, sales().assign(cents=lambda rows: rows["units"] * 100), keys={"target": "cents"}).passed
    assert deliver(tmp_path, sales(), keys={"id": [], "aggregate": "sum"}).passed


@pytest.mark.parametrize("flags", [{"backfill": True}, {"dry": True}, {}])
def test_an_earlier_run_is_not_compared_with_a_later_baseline_and_leaves_it(tmp_path, flags):
    rows = sales()[lambda rows: (number(rows) < 3) | (age(rows) < 30)]
    first = deliver(tmp_path, rows)
    assert deliver(tmp_path, rows, 40, SCHEDULED, **flags).passed
    assert read_baseline(make_run(tmp_path)).profile.dataset == first.dataset


def test_accepting_in_a_dry_run_changes_nothing(tmp_path):
    deliver(tmp_path, sales())
    assert deliver(tmp_path, scaled(sales(), 1000), accept=True, dry=True).accepted
    with pytest.raises(DataRefused):
        deliver(tmp_path, scaled(sales(), 1000))


def test_a_corrupt_baseline_is_named_and_can_be_replaced(tmp_path):
    deliver(tmp_path, sales())
    run = make_run(tmp_path)
    Path(run.store.address(run.keys.baseline)).write_bytes(b"damaged")
    with pytest.raises(ForecastingError, match=r"baseline\.parquet is corrupt.*--accept"):
        deliver(tmp_path, sales(121), 121)
    assert deliver(tmp_path, sales(121), 121, accept=True).dataset == read_baseline(run).profile.dataset


def test_old_data_is_stale_and_with_a_schedule_refused(tmp_path):
    assert not deliver(tmp_path, sales(), 121, SCHEDULED).stale
    assert deliver(tmp_path, sales(), 122).stale
    for flags in ({}, {"accept": True}, {"backfill": True}):
        with pytest.raises(DataRefused, match=r"freshness.*max_delay"):
            deliver(tmp_path, sales(), 122, SCHEDULED, **flags)
    for keys in ({"max_delay": "3d"}, {"gap": 1}):
        assert not deliver(tmp_path, sales(), 122, SCHEDULED | keys).stale


def test_holidays_without_rows_are_no_delay_beyond_a_max_delay_that_is_set(tmp_path):
    keys = {"max_delay": "20h", "holidays": "DE"}
    assert [deliver(tmp_path, sales(358), day, keys).stale for day in (359, 360, 361)] == [False, False, True]
    assert deliver(tmp_path, sales(358), 361, {"max_delay": "3d"}).stale


def test_a_weekend_is_no_delay_for_business_days(tmp_path):
    until_friday = sales(121)[lambda rows: rows["date"].dt.day_of_week < 5]
    assert [deliver(tmp_path, until_friday, day).stale for day in (123, 124, 125)] == [False, False, True]


def test_bad_rows_of_several_kinds_add_up(tmp_path):
    rows = replaced(sales(), "oops", np.arange(1200) % 27 == 0)
    with pytest.raises(DataRefused, match="bad rows: 90 of 1,200"):
        deliver(tmp_path, rows.assign(shop=rows["shop"].mask(rows.index % 27 == 1)))


@pytest.mark.parametrize("value", ["oops", np.inf, -5])
def test_a_few_bad_rows_are_set_aside_and_many_stop_the_run(tmp_path, value):
    rows, keys = sales(), {"bounds": {"min": 0}}
    validation = deliver(tmp_path, replaced(rows, value, rows.index.isin([3, 500, 777])), keys=keys)
    assert validation.set_aside == 3
    kept = pd.read_parquet(io.BytesIO(last(tmp_path, "set_aside.parquet")))
    assert sorted(re.findall(r"shop\d", " ".join(kept["row"]))) == ["shop0", "shop3", "shop7"]
    with pytest.raises(DataRefused, match=r"(finite values|bounds): 172 of 1,200 rows.*For example.*shop"):
        deliver(tmp_path, replaced(rows, value, rows.index % 7 == 0), keys=keys, accept=True)


def test_a_target_without_values_is_refused(tmp_path):
    with pytest.raises(DataRefused, match="units"):
        deliver(tmp_path, sales().assign(units=np.nan), accept=True)


def test_many_missing_values_are_refused_until_accepted(tmp_path):
    rows = replaced(sales(), np.nan, np.random.default_rng(1).random(1200) < 0.6)
    with pytest.raises(DataRefused, match="missing values: 'units' is empty in too many"):
        deliver(tmp_path, rows)
    deliver(tmp_path, rows, accept=True)
    assert deliver(tmp_path, rows, 121).passed


def test_a_frequency_far_too_fine_is_refused_unless_gaps_are_declared(tmp_path):
    with pytest.raises(DataRefused, match=r"missing periods.*'frequency'"):
        deliver(tmp_path, sales(), keys={"frequency": "30min"})
    assert deliver(tmp_path, sales(), keys={"frequency": "30min", "fill": "forward"}).passed


def test_an_empty_covariate_is_a_warning(tmp_path, caplog):
    assert deliver(tmp_path, sales().assign(heat=np.nan, rain=1), keys={"past": ["heat", "rain"]}).passed
    assert re.findall(r"'(\w+)' is empty", caplog.text) == ["heat"]


@pytest.mark.parametrize("name", ["bike_stations", "favorita", "orange_juice", "car_parts", "stallion", "wiki_pages"])
def test_real_data_raises_no_alarm_as_it_grows(shared_data, name):
    keys = {"source": f"{name}.parquet", "id": "unique_id", "time": "ds", "target": "y"}
    times = pd.read_parquet(shared_data / "suite" / keys["source"], columns=["ds"])["ds"]
    for as_of in times.quantile([0.3, 0.58, 1], interpolation="lower").dt.tz_localize("UTC"):
        assert pass_gate(make_run(shared_data / "suite", keys=keys, as_of=as_of.to_pydatetime())).passed


def expecting(name, **arguments):
    return {"expectations": [{name: arguments}]}


def test_an_own_expectation_sees_every_row_and_names_its_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "SAMPLE_ROWS", 50)
    rows = sales().assign(note="fine")
    keys = expecting("expect_column_values_to_be_in_set", column="note", value_set=["fine"])
    assert deliver(tmp_path, rows, keys=keys).passed
    rows.loc[777, "note"] = "<script>alert(1)</script>"
    with pytest.raises(DataRefused, match=r"expect_column_values_to_be_in_set on 'note': 1 of 1,200 rows.*shop=shop7"):
        deliver(tmp_path, rows, keys=keys, accept=True)
    page = last(tmp_path, "data_docs.html").decode()
    assert "&lt;script&gt;alert" in page
    assert not re.search(r"<script|<link|https?:", page)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_own_expectations_take_dates_and_ids_as_yaml_gives_them(tmp_path, zone):
    rows = sales(shops=2).pipe(lambda rows: rows.assign(shop=number(rows)))
    keys = {"timezone": zone} | expecting("expect_column_values_to_be_in_set", column="shop", value_set=[0, 1])
    assert deliver(tmp_path, rows, keys=keys).passed
    for start in (date(2026, 1, 3), "2026-01-03"):
        keys |= expecting("expect_column_values_to_be_between", column="date", min_value=start)
        with pytest.raises(DataRefused, match="4 of 240 rows"):
            deliver(tmp_path, rows, keys=keys)


def test_an_own_expectation_may_be_a_warning(tmp_path, caplog):
    keys = expecting("expect_column_max_to_be_between", column="units", max_value=5, severity="warning")
    assert deliver(tmp_path, sales(), keys=keys).passed
    assert "expect_column_max_to_be_between on 'units'" in caplog.text


def test_past_the_limit_expectations_on_each_row_see_every_row_and_count_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "EXPECTATION_ROWS", 300)
    rows = sales().assign(code="01", size=1.0, line=np.arange(1200))
    rows.loc[[0, 1, 2], "code"], rows.loc[[5, 6, 777], "size"], rows.loc[1000:, "size"] = "A", 9, np.nan
    rows.loc[600:, "line"] -= 10
    expectations = [
        {"expect_table_row_count_to_equal": {"value": 1200}},
        {"expect_column_values_to_be_in_set": {"column": "code", "value_set": ["01", "A"]}},
        {"expect_column_values_to_be_between": {"column": "size", "max_value": 2, "mostly": 0.997}},
        {"expect_column_values_to_be_between": {"column": "size", "max_value": 3, "mostly": 0.9971}},
        {"expect_column_distinct_values_to_be_in_set": {"column": "size", "value_set": [1]}},
        {"expect_column_values_to_be_increasing": {"column": "line"}},
    ]
    with pytest.raises(DataRefused) as refusal:
        deliver(tmp_path, rows, keys={"expectations": expectations})
    between, distinct, increasing = str(refusal.value).split("\n- ")[1:]
    assert re.search("'size': 3 of 1,200 rows.*shop5.*shop6.*shop7", between)
    assert "expect_column_distinct_values_to_be_in_set" in distinct
    assert "'line': 1 of 1,200 rows" in increasing
    with pytest.raises(UsageError, match="needs all rows"):
        deliver(tmp_path, sales(), keys=expecting("expect_column_sum_to_be_between", column="units", min_value=1))


@pytest.mark.parametrize(
    ("keys", "kind", "words"),
    [
        (
            expecting("expect_column_values_to_be_betwen"),
            UsageError,
            "Did you mean 'expect_column_values_to_be_between'",
        ),
        (expecting("expect_column_values_to_be_between", column="units", minimum=0), UsageError, "minimum"),
        ({"expectations": [{"expect_column_to_exist": "units"}]}, UsageError, "as a mapping"),
        (expecting("expect_column_values_to_not_be_null", column="unit"), DataRefused, "'unit'"),
    ],
)
def test_a_wrong_expectation_is_explained(tmp_path, keys, kind, words):
    with pytest.raises(kind, match=words):
        deliver(tmp_path, sales(), keys=keys)


def test_the_verdict_does_not_depend_on_the_shards(tmp_path, monkeypatch):
    rows = sales(121)
    rows = replaced(scaled(rows, 1000, (age(rows) == 0) & (number(rows) % 3 == 0)), np.inf, rows.index % 400 == 7)
    deliver(tmp_path, sales())
    whole = deliver(tmp_path, rows, 121, accept=True, dry=True)
    monkeypatch.setattr(ingest, "split", partial(split, shard_cells=300))
    sharded = deliver(tmp_path, rows, 122, accept=True, dry=True)
    assert ingest.ingest(make_run(tmp_path, 122)).shards > 2
    assert whole.accepted
    assert (sharded.accepted, sharded.set_aside, sharded.repairs) == (
        whole.accepted,
        whole.set_aside,
        whole.repairs,
    )


def test_data_docs_can_be_read_on_a_phone(tmp_path):
    rows = sales().assign(shop=lambda rows: rows["shop"] + "x" * 80)
    with pytest.raises(DataRefused):
        deliver(tmp_path, replaced(rows, "oops", rows.index % 10 == 0))
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 390, "height": 800})
        tab.set_content(last(tmp_path, "data_docs.html").decode())
        assert tab.evaluate("document.documentElement.scrollWidth") == 390

        letters_a_line = tab.evaluate(
            """[...document.querySelectorAll('td')].filter(cell => cell.innerText.length > 5).map(cell => {
                const text = document.createRange();
                text.selectNodeContents(cell);
                return cell.innerText.length / new Set([...text.getClientRects()].map(line => line.top)).size;
            })"""
        )
    assert len(letters_a_line) > 100
    assert min(letters_a_line) > 5
