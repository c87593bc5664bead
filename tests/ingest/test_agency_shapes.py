"""Tables in the shapes that statistical offices and weather services publish, through `init` and the reader."""

import calendar
from datetime import date

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.propose.draft import propose
from tests.ingest.reading import days, read, same
from tests.ingest.test_formats import workbook

MONTHS, DAYS, QUARTER_HOURS = days(48, "2020-01-01", "MS"), days(400, "2023-01-01"), days(300, "2025-01-01", "15min")
HOURS, QUARTERS = days(240, "2025-01-01", "h"), days(16, "2020-01-01", "QS")


def value(n):
    """That of the nth period. Some look like years."""
    return 1900 + 7 * (n % 30) + 0.5 * (n % 2)


def rows(times, pattern):
    """`pattern` is for strftime, and then for `format`, with the value and the end of the period."""
    return "".join(
        f"{time.strftime(pattern).format(value(n), end=time + times.freq)}\n" for n, time in enumerate(times)
    )


def spread(times, columns, pattern, end=""):
    """A row for so many periods."""
    return "".join(
        f"{times[first]:{pattern}},{','.join(str(value(n)) for n in range(first, first + columns))}{end}\n"
        for first in range(0, len(times), columns)
    )


YEARS = "".join(f"{year},99999\n" for year in range(2015, 2024))
QUARTER_SUMS = "".join(f"{time.year} Q{time.quarter},9999\n" for time in QUARTERS)
MONTH_NAMES = ",".join(calendar.month_abbr[1:])
SHAPES = {
    "years, quarters and months": ("Title,Visits\nUnit,k\n" + YEARS + QUARTER_SUMS + rows(MONTHS, "%Y %b,{}"), MONTHS),
    "months and their years": ("period,y\n" + rows(MONTHS, "%YM%m,{}") + YEARS, MONTHS),
    "days and their months": ("date,y\n" + rows(DAYS, "%F,{}") + rows(MONTHS[-12:], "%Y-%m,5"), DAYS),
    "a thirteenth month": ("year,period,value\n" + rows(MONTHS, "%Y,M%m,{}") + YEARS.replace(",", ",M13,"), MONTHS),
    "a thirteenth month in one column": ("YYYYMM,y\n" + rows(MONTHS, "%Y%m,{}") + YEARS.replace(",", "13,"), MONTHS),
    "quarters by letter": (
        "year,period,value\n" + "".join(f"{t.year},Q{t.quarter},{value(n)}\n" for n, t in enumerate(QUARTERS)),
        QUARTERS,
    ),
    "intervals": (
        "Time (CET/CEST),Day-ahead Load Forecast [MW],Actual Load [MW]\n"
        + rows(QUARTER_HOURS, "%d.%m.%Y %H:%M - {end:%%d.%%m.%%Y %%H:%%M},14000,{}"),
        QUARTER_HOURS,
    ),
    "ISO intervals": ("span,y\n" + rows(HOURS, "%FT%H:%MZ/{end:%%FT%%H:%%MZ},{}"), HOURS),
    "intervals beside a date": ("date,slot,y\n" + rows(HOURS, "%F,%H:%M-{end:%%H:%%M},{}"), HOURS),
    "spans of days": ("span;y\n" + rows(MONTHS, "%F to {end:%%F};{}"), MONTHS),
    "flags": (
        "unit,geo\\TIME\t" + "\t".join(MONTHS.strftime("%Y-%m ")) + "\nNR,AT\t"
        + "\t".join(f"{value(n)} {'ep'[n % 2] * (n > 20)}" for n in range(48)),
        MONTHS,
    ),
    "day of the year": ("-BEGIN-\nLocation: 1, 2\n-END-\nYEAR,DOY,T2M\n" + rows(DAYS, "%Y,%-j,{}"), DAYS),
    "ordinal dates": ("date,y\n" + rows(DAYS, "%Y-%j,{}"), DAYS),
    "short names for parts": ("YEAR,MO,DY,HR,T2M\n" + rows(HOURS, "%Y,%-m,%-d,%-H,{}"), HOURS),
    "a minimum that is no minute": ("year,month,day,temp_min\n" + rows(DAYS, "%Y,%m,%d,{}"), DAYS),
    "no header": (rows(MONTHS, "%F,{}"), MONTHS),
    "no header, with an id": ("Exported today\n" + rows(DAYS, "north;%Y%m%d;{}"), DAYS),
    "no header, with parts": (rows(MONTHS, "%Y;%m;{}"), MONTHS),
    "months in columns": (
        f"Means\nYear,{MONTH_NAMES},J-D\n" + spread(MONTHS, 12, "%Y", ",1") + "2024" + ",***" * 13,
        MONTHS,
    ),
    "quarters in columns": ("Year,Q1,Q2,Q3,Q4\n" + spread(QUARTERS, 4, "%Y"), QUARTERS),
    "hours in columns": ("date," + ",".join(f"{h:02}:00" for h in range(24)) + "\n" + spread(HOURS, 24, "%F"), HOURS),
    "rows wider than the header": ("# a note\nyear,month,average\n" + rows(MONTHS, "%Y,%-m,{:.2f},-0.99"), MONTHS),
    "a header that is a comment": ("# Source: us\n# STN,YYYYMMDD,   TG\n" + rows(DAYS, "  260,%Y%m%d, {}"), DAYS),
    "aligned columns": ("Station one\nyyyy  mm   tmax\n" + rows(MONTHS, " %Y  %_m  {:6}"), MONTHS),
}  # fmt: skip


def drafted(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    keys = propose(RawFile(path, path.name)).keys
    return keys | {"source": {"uri": "x"} | keys.get("source", {})}


@pytest.mark.parametrize(("text", "times"), SHAPES.values(), ids=SHAPES)
def test_the_draft_reads_the_one_series(tmp_path, text, times):
    found = read(tmp_path / "rows", **drafted(tmp_path / "rows", text))
    same(found.panel.target, [[value(n) for n in range(len(times))]])
    assert found.panel.times[: len(times)].equals(times)
    assert found.set_aside == 0


def test_months_that_are_spelt_two_ways_are_all_read():
    assert (
        read(["date,y\n" + rows(MONTHS[:9], "%Y-%m,{}"), "date,y\n" + rows(MONTHS[9:], "%d %b %Y,{}")]).panel.length
        == 48
    )


def test_intervals_in_local_time_survive_the_autumn(tmp_path):
    hours = days(96, "2025-10-24", "h", tz="CET")
    text = "Time (CET/CEST),load\n" + rows(hours, "%d.%m.%Y %H:%M - {end:%%d.%%m.%%Y %%H:%%M},{}")
    same(read(tmp_path / "rows", **drafted(tmp_path / "rows", text)).values, [value(n) for n in range(96)])


@pytest.mark.parametrize("cell", ["12,5", "1,234.50"])
def test_a_comma_within_every_number_makes_no_unnamed_column(tmp_path, cell):
    text = "date,y\n" + rows(DAYS, f"%F,{cell}")
    with pytest.raises(DataRefused, match="Quote the values"):
        read(text)
    with pytest.raises(DataRefused, match="Quote the values"):
        drafted(tmp_path / "rows", text)


@pytest.mark.parametrize(
    "header",
    [
        [["North", "Oil", "", "Gas", ""], ["Month", "Rigs", "Output", "Rigs", "Output"]],
        [["Month", "Oil", "", "Gas", ""], ["", "Rigs", "Output", "Rigs", "Output"]],
    ],
)
def test_a_workbook_gives_its_sheet_with_dates_and_names_by_two_rows(tmp_path, header):
    sheet = [*header, *([date(t.year, t.month, 1), n, n + 1, n + 2, value(n)] for n, t in enumerate(MONTHS))]
    book = workbook(Places=[["State", "County"], *[["XX", "a"]] * 200], North=sheet, South=sheet)
    keys = drafted(tmp_path / "book", book)
    assert (keys["source"]["sheet"], keys["time"]) == ("North", "Month")
    found = read(book, source=keys["source"], time="Month", target="Gas Output", past="Oil Rigs")
    same(found.values, [value(n) for n in range(48)])
    same(found.panel.past["Oil Rigs"][0], np.arange(48))


def test_a_few_weekend_rows_long_ago_leave_business_days(tmp_path):
    dates = pd.bdate_range("2015-01-01", "2020-01-01").union(pd.to_datetime(["2015-03-07", "2015-06-06"]))
    assert drafted(tmp_path / "rows", "date,price\n" + "".join(f"{day:%F},5\n" for day in dates))["frequency"] == "B"
