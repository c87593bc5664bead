import io

import pandas as pd
import pytest

from forecasting.errors import DataRefused, UsageError
from forecasting.forecaster.card import without_addresses
from forecasting.panel.incumbent_forecasts import IncumbentForecasts
from tests.ingest.reading import days, pipeline_of, read, shops

SALES = shops(["a", "007"], days(20))
OLD = pd.DataFrame({"shop": ["a"] * 3 + ["007"] * 3, "date": [*days(3, "2024-01-12")] * 2})
OLD["forecast"] = [1.5, 2, 3, 1400.25, 5, 6]


def incumbent(data, sales=SALES, options=None, **keys):
    """Its rows as sorted tuples of the ids, the time, the origin and the forecast; and its notes."""
    keys = {"id": "shop", "join": [], "compare": {"old": {"uri": "old"} | (options or {})}} | keys
    found = IncumbentForecasts.of_table(read(sales, data, **keys).split.side_tables["compare-old"])
    times = (
        [str(time).removesuffix(" 00:00:00") for time in pd.to_datetime(each, unit="us")]
        for each in (found.time, found.origin)
    )
    return sorted(
        zip(*(ids.to_pylist() for ids in found.ids.values()), *times, found.forecast, strict=True)
    ), found.notes


def as_workbook(frame):
    frame.to_excel(saved := io.BytesIO(), index=False, startrow=2)
    return saved.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        OLD,
        OLD.rename(columns={"forecast": "y"}),
        OLD.rename(columns={"forecast": "Old", "date": "ds", "shop": " SHOP"}).assign(y=9),
        OLD.rename(columns={"forecast": "plan"}).assign(step=1).to_csv(),
        OLD.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y").encode("utf-8-sig"),
        "Export of the old system\n\n" + OLD.to_csv(index=False, date_format="%m/%d/%Y") + "\nTotal,,1417.75\n",
        OLD.pivot(index="shop", columns="date", values="forecast").to_csv(),
        OLD.pivot(index="date", columns="shop", values="forecast").to_csv(),
        OLD.to_parquet(),
        OLD.to_json(orient="records", date_format="iso"),
        as_workbook(OLD),
        [OLD[:4], OLD[2:]],
    ],
    ids=range(12),
)
def test_forecasts_are_read_however_they_are_saved(saved):
    expected = sorted((shop, f"{date:%Y-%m-%d}", "NaT", value) for shop, date, value in OLD.to_numpy())
    assert incumbent(saved)[0] == expected


def test_columns_can_be_declared():
    saved = OLD.rename(columns={"forecast": "f", "date": "for"}).assign(g=0, snapshot="2024-01-10")
    rows, _ = incumbent(saved, options={"time": "for", "forecast": "f", "origin": "snapshot"})
    assert rows[0] == ("007", "2024-01-12", "2024-01-10", 1400.25)


@pytest.mark.parametrize(
    ("frequency", "column", "dated", "seen"),
    [
        ("D", "origin", "2024-01-10", "2024-01-10"),
        ("D", "made_at", "2024-01-10", "2024-01-09"),
        ("D", "created_at", "2024-01-10 23:59", "2024-01-09"),
        ("B", "as_of", "2024-01-07", "2024-01-05"),
        ("MS", "cutoff", "2024-02-29", "2024-02-01"),
        ("ME", "made_at", "2024-03-05", "2024-02-29"),
        ("h", "made_at", "2024-01-01 05:10", "2024-01-01 04:00:00"),
    ],
)
def test_an_origin_is_the_last_period_seen(frequency, column, dated, seen):
    sales = shops("a", days(20, freq=frequency))
    rows, _ = incumbent(sales[-3:].assign(**{column: dated}), sales)
    assert {row[2] for row in rows} == {seen}


def test_of_two_forecasts_made_on_one_day_the_later_stands():
    saved = pd.concat([OLD.assign(made_at="2024-01-10 18:00"), OLD.assign(made_at="2024-01-10 06:00", forecast=0)])
    assert sorted(row[3] for row in incumbent(saved)[0]) == sorted(OLD["forecast"])


def test_a_single_series_needs_no_id_and_an_hour_may_come_twice():
    sales = shops("a", days(30, "2024-10-26 12:00", "h", tz="Europe/Paris").tz_localize(None)).drop(columns="shop")
    rows, _ = incumbent(sales, sales, id=[], timezone="Europe/Paris")
    assert [row[2] for row in rows] == list(range(1, 31))


def test_unknown_series_and_unreadable_rows_are_left_out_with_a_note():
    rows, notes = incumbent(OLD.to_csv(index=False) + "b,2024-01-12,4\na,2024-01-15,soon\n")
    assert len(rows) == 6
    assert "1 of its rows cannot be read" in notes[0] and "soon" in notes[0]
    assert notes[1] == "1 of its 3 series are not in the data, such as shop=b."


def test_a_file_without_rows_is_no_fault():
    assert incumbent("shop,date,forecast\n") == ([], ())


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (OLD.assign(shop=OLD["shop"] + "x"), "None of its series is in the data, such as shop=ax"),
        (OLD.drop(columns="shop"), "has no column 'shop'"),
        (OLD.drop(columns="date"), "has no column 'date'"),
        (OLD.drop(columns="forecast"), "no column is left"),
        (OLD.rename(columns={"forecast": "plan"}).assign(y=1), "any of 'plan', 'y' may hold the forecast"),
        (OLD.assign(forecast="high"), "6 of its rows cannot be read"),
        (
            pd.concat([OLD, OLD[:1].assign(forecast=9)]),
            "several forecasts for shop=a at 2024-01-12.*1.5 and 9.*'origin'",
        ),
        (OLD.assign(date=[*days(3, "2024-01-12", "h")] * 2), "Add them up to one for each period"),
        (OLD.assign(date=[*days(3, freq="7D")] * 2), "7 or more periods apart"),
        (OLD.assign(origin=["2024-01-10"] * 5 + [""]), "have no 'origin'"),
        (OLD.assign(origin="01/02/2024"), "day or its month first.*'old' in 'compare', set date_format"),
    ],
    ids=range(11),
)
def test_what_cannot_be_compared_is_refused_with_its_cause(saved, message):
    with pytest.raises(DataRefused, match=f"'old' under 'compare' cannot be used.*{message}"):
        incumbent(saved)


def test_weeks_that_are_dated_on_another_weekday_are_refused_and_months_may_be_dated_on_any_day():
    weekly, monthly = shops("a", days(20, freq="W-MON")), shops("a", days(20, freq="MS"))
    assert len(incumbent(weekly, weekly)[0]) == 20
    with pytest.raises(DataRefused, match="for Sunday 2024-01-07, where the data has Monday 2024-01-08"):
        incumbent(weekly.assign(date=weekly["date"] + pd.Timedelta(days=6)), weekly)
    assert incumbent(monthly.assign(date=days(20, freq="ME")), monthly) == incumbent(monthly, monthly)


def test_the_key_takes_one_source_or_several_and_a_model_keeps_no_address():
    assert list(pipeline_of(compare="old.csv").compare) == list(pipeline_of(compare={"uri": "a"}).compare)
    pipeline = pipeline_of(compare={"sap": "s3://private/a", "excel": {"uri": "private.xlsx", "forecast": "plan"}})
    assert list(pipeline.side_sources) == ["compare-sap", "compare-excel"]
    assert "private" not in without_addresses(pipeline).model_dump_json()
    for name, message in (("ensemble", "name of a model"), ("theta", "name of a model"), ("../x", "cannot name")):
        with pytest.raises(UsageError, match=message):
            pipeline_of(compare={name: "old.csv"})
