import itertools

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.from_frame import read_frames
from forecasting.ingest.side.override_conflicts import find_conflict
from forecasting.pipeline import parse_pipeline
from forecasting.planning.overrides import Overridden

DAYS = pd.date_range("2025-06-01", "2025-07-31")
HEADER = "shop,region,start,end,value,factor,reason,author\n"


def shops(dates=DAYS):
    regions = {"007": "north", "b": "north", "c": "south"}
    return pd.concat(pd.DataFrame({"shop": shop, "region": regions[shop], "date": dates, "y": 5.0}) for shop in regions)


@pytest.fixture
def changes(tmp_path):
    """What a file does to the forecast: the value and factor of each shop and time that it changes."""

    def read(text, dates=DAYS, **keys):
        (tmp_path / "overrides.csv").write_text(text)
        roles = {"id": "shop", "static": "region", "time": "date", "target": "y", "horizon": 14}
        pipeline = parse_pipeline({"name": "shops", "source": "rows"} | roles | keys, "Here")
        panel, _, tables = read_frames(shops(dates), {"overrides": tmp_path / "overrides.csv"}, pipeline)
        found = Overridden.of(tables["overrides"], panel, pipeline.gap, np.zeros(3), pipeline.bounds)
        rows = tables["overrides"].to_pylist()
        times = panel.times[panel.length + pipeline.gap :].strftime("%m-%d %H:%M").str.removesuffix(" 00:00")
        amounts = [row["value"] if row["factor"] is None else f"x{row['factor']}" for row in rows]
        return {
            f"{panel.ids['shop'][series]} {times[step]}": amounts[found.positions[series, step]]
            for series, step in zip(*np.nonzero(found.changed), strict=True)
        }

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "007,,2025-08-02,2025-08-03,1200.5,,fair,Ann\n,south,2025-08-13,,,1.125,rival,Bo\n",
        "Shop;Region;Start;End;Value;Factor\r\n007;;02.08.2025;03.08.2025;1.200,5;\r\n;south;13.08.2025;;;1,125\r\n;;;;;\r\n",
        "Plan for August\n\nstart,end,factor,value,region,shop,note\n"
        '8/2/25,8/3/25,,"1,200.50",,007,x\n8/13/25,,x1.125,,south,,\n',
    ],
)
def test_overrides_are_read_however_they_are_saved(changes, text):
    assert changes(text) == {"007 08-02": 1200.5, "007 08-03": 1200.5, "c 08-13": "x1.125"}


@pytest.mark.parametrize("text", [HEADER, HEADER.strip(), "start;factor\r\n;\r\n", "[]"])
def test_a_file_without_rows_changes_nothing(changes, text):
    assert changes(text) == {}


@pytest.mark.parametrize(
    "rows, message",
    [
        ("7,,2025-08-02,,5,,,Ann", r"\(shop=7, start=2025-08-02, value=5, author=Ann\) in overrides.csv matches no"),
        (",nort,2026-08-02,,5,,,", "matches no series. Did you mean 'north'"),
        ("c,north,2025-08-02,,5,,,", "matches no series"),
        ("b,,2025-08-02,2025-08-09,5,,one,\n,north,2025-08-09,,,2,two,", "two.* contradicts .*one.*=b on 2025-08-09"),
        ("b,,2025-08-02,,2,,,\nb,,2025-08-02,,,2,,", "contradicts"),
        ("b,,2025-08-02,,5,2,,", "both a value and a factor"),
        ("b,,2025-08-02,,,,,", "neither a value nor a factor"),
        ("b,,2025-08-02,,many,,,", "no number"),
        ("b,,2025-08-02,,inf,,,", "no number"),
        ("b,,2025-08-02,,+50,,,", "a change for its value"),
        ("b,,2025-08-02,,-10%,,,", "a change for its value"),
        ("b,,2025-08-02,,-1,,,", "outside the pipeline's 'bounds'"),
        ("b,,2025-08-02,,,20%,,", "no possible factor"),
        ("b,,2025-08-02,,,-0.2,,", "no possible factor"),
        ('b,,2025-08-02,,"1,200",,,', "'1,200' may hold a decimal mark .* Under 'overrides'"),
        ("b,,2025-08-09,2025-08-02,5,,,", "ends before it starts"),
        ("b,,2025-08-09,2025-07-02,5,,,", "ends before it starts"),
        ("b,,soon,,5,,,", "no possible start"),
        ("b,,2025-07-02,later,5,,,", "no possible end"),
        ("b,,03/08/2025,,5,,,", "may have its day or its month first"),
    ],
)  # fmt: skip
def test_a_faulty_row_is_refused_by_name(changes, rows, message):
    with pytest.raises(DataRefused, match=message):
        changes(HEADER + rows, bounds={"min": 0})


@pytest.mark.parametrize(
    "header, message",
    [
        ("shop,start,amount", "no column 'value' or 'factor'"),
        ("shop,from,value", "no column 'start'. Give that name"),
        ("shops,start,value", "'shops' .* is no id or static column"),
        ("shop,start,until,value", "name it 'end'"),
    ],
)
def test_a_header_that_would_be_misread_is_refused(changes, header, message):
    with pytest.raises(DataRefused, match=message):
        changes(header)


@pytest.mark.parametrize(
    "column, cell, label", [("store", "007", "shop"), ("Shop_Name", "Leeds", "shop"), ("area", "north", "region")]
)
def test_a_column_that_chooses_series_under_another_name_does_not_widen_a_row_to_all(changes, column, cell, label):
    with pytest.raises(DataRefused, match=f"'{column}' of overrides.csv looks like the data's '{label}'"):
        changes(f"{column},start,value\n{cell},2025-08-02,5\n,2025-08-03,6")


def test_remarks_and_unnamed_columns_are_passed_over(changes):
    assert changes(",ticket,shop note,region,start,value\nb,A-17,,south,2025-08-02,5") == {"c 08-02": 5}


def test_a_static_column_named_as_one_of_the_overrides_is_refused():
    keys = {"name": "books", "source": "rows", "id": "shop", "static": "author", "time": "date", "target": "y"}
    overrides = pd.DataFrame({"author": ["north"], "start": "2025-08-02", "factor": 2})
    with pytest.raises(DataRefused, match="a column 'author' of their own"):
        read_frames(
            shops().rename(columns={"region": "author"}),
            {"overrides": overrides},
            parse_pipeline(keys | {"horizon": 3}, "Here"),
        )


def test_rows_in_the_past_never_block_a_run(changes):
    past = [
        "gone,,2025-07-01,2025-07-31,5,,,",
        "b,,2025-07-01,2025-07-09,5,,,\nb,,2025-07-02,,6,,,",
        "b,,2025-07-10,,many,-1,,",
        'b,,2025-07-11,,"1,200",,,',
        "b,,2025-07-20,2025-07-12,5,,,",
        "b,,early,2025-07-12,5,,,",
        "b,,03/04/2025,,5,,,\nb,,13/04/2025,,5,,,\nb,,04/13/2025,,5,,,",
        "c,,2025-07-30,2025-07-31,7,,,",
    ]
    assert changes(HEADER + "\n".join(past)) == {}
    assert changes(HEADER + "\n".join([*past, "c,,2025-07-01,2025-08-01,9,,,"])) == {"c 08-01": 9}


def test_a_past_row_still_shows_how_numbers_and_dates_are_written(changes):
    assert changes(HEADER + 'b,,13/07/2025,,"2,5",,,\nb,,03/08/2025,,"1,200",,,') == {"b 08-03": 1.2}


def test_rows_that_agree_may_overlap(changes):
    rows = "b,,2025-08-02,,,2,,\nb,,2025-08-02,,,2,,\n,north,2025-08-02,,,2,,"
    assert changes(HEADER + rows) == {"007 08-02": "x2.0", "b 08-02": "x2.0"}


@pytest.mark.parametrize(
    "dates, start, end, keys, expected",
    [
        (DAYS, "2025-08-13", "9999-12-31", {}, ["08-13", "08-14"]),
        (DAYS, "2025-08-13", "9999-12-31", {"timezone": "America/New_York"}, ["08-13", "08-14"]),
        (DAYS, "2025-08", "", {"horizon": 33, "gap": 29}, ["08-30", "08-31"]),
        (DAYS, "2025-08-30", "Aug 2025", {"horizon": 33, "timezone": "Asia/Tokyo"}, ["08-30", "08-31"]),
        (DAYS, "2025-W31", "", {}, ["08-01", "08-02", "08-03"]),
        (pd.date_range(end="2025-07-01", periods=30, freq="MS"), "2025 Q3", "", {}, ["08-01", "09-01"]),
        (DAYS, "2025-08-01", "2025-08-03", {"gap": 2}, ["08-03"]),
        (pd.bdate_range(end="2025-07-31", periods=40), "2025-08-02", "2025-08-04", {}, ["08-04"]),
        (pd.bdate_range(end="2025-07-31", periods=40), "2025-08-02", "", {}, []),
        (pd.date_range(end="2025-07-27", periods=30, freq="W"), "2025-08-04", "2025-08-10", {}, ["08-10"]),
        (pd.date_range(end="2025-07-01", periods=30, freq="MS"), "2025-08-01", "2025-09-30", {}, ["08-01", "09-01"]),
        (pd.date_range(end="2025-07-01", periods=30, freq="MS"), "2025-09-10", "2025-09-20", {}, ["09-01"]),
        (pd.date_range(end="2025-07-01", periods=30, freq="MS"), "2025-07-10", "2025-07-20", {}, []),
        (pd.date_range(end="2025-07-31", periods=30, freq="ME"), "2025-09-01", "", {}, ["09-30"]),
        (pd.date_range(end="2025-07-31 20:00", periods=99, freq="h"), "2025-07-31", "", {"timezone": "Asia/Tokyo"},
         ["07-31 21:00", "07-31 22:00", "07-31 23:00"]),
        (pd.date_range(end="2025-07-31 20:00", periods=99, freq="h"), "2025-08-01 03:00", "", {}, ["08-01 03:00"]),
    ],
)  # fmt: skip
def test_a_row_covers_the_periods_whose_dates_it_holds(changes, dates, start, end, keys, expected):
    assert list(changes(f"shop,start,end,value\nb,{start},{end},9", dates, **keys)) == [f"b {at}" for at in expected]


def test_conflicts_are_those_that_a_comparison_of_all_pairs_finds():
    random, found = np.random.default_rng(0), set()
    labels = pd.DataFrame(list(itertools.product("ab", "xy")), columns=["shop", "item"])
    for _ in range(150):
        starts = random.integers(0, 12, 5)
        rows = pd.DataFrame({"shop": random.choice(["", "a", "b"], 5), "item": random.choice(["", "x", "y"], 5)})
        rows = rows.assign(start=starts, end=starts + random.integers(0, 6, 5), value=random.integers(0, 2, 5))
        clashing = {
            (one.Index, other.Index)
            for one, other in itertools.permutations(rows.itertuples(), 2)
            if all(len({one[n], other[n]} - {""}) < 2 for n in (1, 2))
            and one.start <= other.end and other.start <= one.end and one.value != other.value
        }  # fmt: skip
        conflict = find_conflict(rows.assign(factor=np.nan), ["shop", "item"], labels)
        assert conflict[:2] in clashing if conflict else not clashing
        found.add(bool(conflict))
    assert found == {True, False}
