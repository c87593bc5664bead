import gzip
import io
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from forecasting.errors import DataRefused
from tests.ingest.reading import NAN, bytes_of, days, read, same, series

CLEAN = "shop,date,y\nKöln,2024-01-12,1200.5\nKöln,2024-01-13,-3\nKöln,2024-01-14,0.25\n"
ROWS = [{"shop": "Köln", "date": f"2024-01-{day}", "y": value} for day, value in ((12, 1200.5), (13, -3), (14, 0.25))]


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def parquet(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


SHEET = [
    ["Sales"],
    [],
    ["shop", "date", "y"],
    *([row["shop"], date.fromisoformat(row["date"]), row["y"]] for row in ROWS),
]
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "german": "shop;date;y\nKöln;12.01.2024;1.200,5\nKöln;13.01.2024;-3\nKöln;14.01.2024;0,25\n".encode("cp1252"),
    "american": 'shop,date,y\nKöln,1/12/24,"$1,200.50"\nKöln,1/13/24,($3.00)\nKöln,1/14/24,$0.25\n',
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "typographic": CLEAN.replace("-3", "\u22123").replace("1200", "1\u202f200"),
    "decomposed accent": CLEAN.replace("ö", "o\u0308", 1),
    "letter case and spaces": CLEAN.replace("shop,date,y", " SHOP ,Date, Y").replace("n,", "n , "),
    "title rows": "Sales, by shop\n\nexported,today\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units row": CLEAN.replace("y\n", "y\n,,EUR\n"),
    "footer": CLEAN + ",,\n\nTotal,,1197.75\n(c) The shop 2024\n",
    "repeated header": CLEAN.replace("-3\n", "-3\nshop,date,y\n"),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n"),
    "single quotes": "".join("'" + line.replace(",", "','") + "'\n" for line in CLEAN.splitlines()),
    "wide": "shop,remark,2024-01-12,2024-01-13,2024-01-14,Total\nKöln,new,1200.5,-3,0.25,1197.75\nSource: us\n",
    "wide by series": "date,weekday,Köln\n2024-01-12,Fri,1200.5\n2024-01-13,Sat,-3\n2024-01-14,Sun,0.25\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(**{"README.txt": "Hello", "__MACOSX/._a.csv": "\0", "a.csv": CLEAN}),
    "json": json.dumps(ROWS),
    "json lines": "\n".join(map(json.dumps, ROWS)),
    "json envelope": json.dumps({"shop": "Köln", "result": {"rows": [{"date": r["date"], "y": r["y"]} for r in ROWS]}}),
    "json columns": json.dumps({"daily": {key: [row[key] for row in ROWS] for key in ROWS[0]}}),
    "excel": workbook(Notes=[["About this file"]] * 20, Data=SHEET),
    "parquet": parquet(
        {
            "shop": ["Köln"] * 3,
            "date": days(3, "2024-01-12").date,
            "y": [Decimal("1200.5"), Decimal(-3), Decimal("0.25")],
        }
    ),
    "with empty files": ["[]", CLEAN, b"", "shop,date,y"],
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_file_saved_another_way_gives_the_same_panel(data):
    found = read(data, id="shop")
    assert found.panel.ids["shop"].tolist() == ["Köln"]
    same(found.values, [1200.5, -3, 0.25])
    assert bytes_of(found.panel) == bytes_of(read(CLEAN, id="shop").panel)
    assert found.set_aside == 0


def test_ids_stay_exact_text():
    rows = "".join(f"{shop},2024-01-0{day},1\n" for shop in ("0150", "150", "NA", "null") for day in (1, 2))
    assert read("shop,date,y\n" + rows, id="shop").panel.ids["shop"].tolist() == ["0150", "150", "NA", "null"]


@pytest.mark.parametrize(("number", "text"), [(150, "150"), (150.0, "150"), (12345678901.0, "12345678901")])
def test_numeric_ids_become_their_digits(number, text):
    data = parquet({"shop": [number] * 2, "date": days(2), "y": [1, 2]})
    assert read(data, id="shop").panel.ids["shop"].tolist() == [text]


def test_any_column_name_works_in_any_role():
    rows = pd.DataFrame(
        {"y": "a", "unique_id": days(4), "ds": [1, 2, NAN, NAN], 'a.b "c"': 5, "series": "n", "target": 7}
    )
    found = read(rows, id="y", time="unique_id", target="ds", future='a.b "c"', static="series", past="target").panel
    same(found.future['a.b "c"'], [[5] * 4])
    same(found.past["target"], [[7, 7]])
    assert (found.ids["y"][0], found.static["series"][0], found.target.tolist()) == ("a", "n", [[1, 2]])


def test_a_declared_encoding_is_used():
    data = CLEAN.replace("Köln", "Łódź").encode("cp1250")
    assert read(data, id="shop", source={"uri": "x", "encoding": "cp1250"}).panel.ids["shop"][0] == "Łódź"


def test_polled_json_takes_its_time_from_beside_the_rows():
    polls = [
        json.dumps(
            {
                "last_updated": 1704067200 + 300 * n + n % 3,
                "data": {"stations": [{"station_id": "07", "free": {"bikes": n}}]},
            }
        )
        for n in range(6)
    ]
    source = {"uri": "x", "records": "data.stations"}
    found = read(polls, source=source, id="station_id", time="last_updated", target="free.bikes")
    same(found.values, range(6))
    assert (found.panel.frequency, found.history[1]) == ("5min", "2024-01-01 00:05:00")


def test_rows_that_overlapping_polls_repeat_are_summed_once():
    polls = ["date,y\n2024-01-01,5\n2024-01-02,3\n2024-01-02,3\n", "date,y\n2024-01-02,3\n2024-01-02,3\n2024-01-03,1\n"]
    same(read(polls, source={"uri": "x", "accumulate": True}, aggregate="sum").values, [5, 6, 1])


@pytest.mark.parametrize("aggregate", [None, "last", "mean"])
def test_a_later_poll_revises_an_earlier_one(aggregate):
    polls = ["date,y\n2024-01-01,5\n2024-01-02,9\n", "date,y\n2024-01-01,\n2024-01-02,3\n2024-01-03,1\n"]
    same(read(polls, source={"uri": "x", "accumulate": True}, aggregate=aggregate).values, [5, 3, 1])


def test_a_poll_that_returns_to_an_earlier_answer_stands():
    polls = [f"date,y\n2024-01-01,1\n2024-01-02,{value}\n" for value in (5, 9, 5)]
    same(read(polls, source={"uri": "x", "accumulate": True}).values, [1, 5])


def test_a_workbook_keeps_times_of_day_after_a_first_midnight():
    found = read(workbook(Data=[["date", "y"], *([datetime(2024, 1, 1, hour), hour] for hour in range(3))]))
    assert found.history == ["2024-01-01", "2024-01-01 01:00:00", "2024-01-01 02:00:00"]


@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_a_row_that_shifted_is_set_aside_rather_than_misread(end):
    text = series(days(5)).to_csv(index=False).replace("\n", end).replace("03,3", "03,3,5")
    found = read(text)
    same(found.values, [1, 2, NAN, 4, 5])
    assert found.split.set_aside["reason"].tolist() == ["malformed_row"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        ("shop,date,y\n", "no rows"),
        (CLEAN.replace("date", "dates"), "no column 'date'.*Did you mean 'dates'"),
        (CLEAN.replace("shop,", "y,shop,").replace("K", "1,K"), "2 columns named 'y'"),
        ([CLEAN, "shop,date\nBonn,2024-01-12\n"], "file0-1 has no column 'y'"),
        ("<!DOCTYPE html><title>Log in</title>", "web page"),
        (gzip.compress(CLEAN.encode())[:-10], "Cannot read"),
        (SAVED["parquet"][:-10], "Cannot read"),
        (SAVED["excel"][:-100], "Cannot read"),
        (SAVED["json"][:-3], "Cannot read"),
        (bytes(range(256)) * 4, "not text|Cannot read"),
        (zipped(**{"README.md": "Hello"}), "no data file"),
        (json.dumps({"a": ROWS, "b": ROWS}), "Set 'records' to one of: a, b"),
        (workbook(A=SHEET, B=SHEET), "Set 'sheet' to one of: A, B"),
        (parquet({"shop": ["a"], "date": days(1), "y": [[1]]}), "'y' is list"),
        (CLEAN.replace("2024-", "day "), "impossible time.*date_format"),
        ("shop,date,y\na,2024-01-01,\n", "'y' has no values"),
    ],
    ids=range(17),
)
def test_what_cannot_be_read_is_refused_by_its_cause(data, message):
    with pytest.raises(DataRefused, match=message):
        read(data, id="shop")


def test_spaces_in_the_only_column_do_not_divide_it():
    text = "ordered at\n" + "".join(f"March {day} 2024 10:00\n" for day in (1, 2, 2, 3))
    same(read(text, time="ordered at", aggregate="count", frequency="D").values, [1, 2, 1])
