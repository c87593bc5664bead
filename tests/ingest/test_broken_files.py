"""Files that lost their line ends or their tail, and files whose dates are turned round."""

import time

import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.propose.draft import propose
from tests.feeds import deliver, sales
from tests.ingest.reading import days, read, series, shops

HEADER, ROW = "shop,date,y\n", "a,2024-01-01,5"
RUN_ON = {
    "15 MB": lambda: HEADER + ROW * 1_100_000,
    "3 MB": lambda: HEADER + ROW * 200_000,
    "small": lambda: HEADER + ROW * 200,
    "with the header": lambda: HEADER.strip() + ROW * 200_000,
    "spaces for line ends": lambda: HEADER + f"{ROW} " * 1000 + "\n",
    "after good rows": lambda: HEADER + f"{ROW}\n" * 500 + ROW * 1000 + f"\n{ROW}\n",
    "15 MB after good rows": lambda: HEADER + f"{ROW}\n" * 500 + ROW * 1_100_000,
    "no separator": lambda: HEADER + "x" * 15_000_000,
}


@pytest.mark.parametrize("text", RUN_ON.values(), ids=RUN_ON)
def test_lost_line_ends_are_refused_at_once(tmp_path, text):
    (path := tmp_path / "rows").write_text(text())
    start = time.process_time()
    with pytest.raises(DataRefused, match="line ends"):
        read(path, id="shop")
    with pytest.raises(DataRefused, match="line ends"):
        propose(RawFile(path, "rows"))
    assert time.process_time() - start < 8


WHOLE = shops(["north", "south"], days(20)).assign(y=123.25)[["shop", "date", "y"]].to_csv(index=False)


@pytest.mark.parametrize("lost", [2, 3, 4, 8, 12, 19])
def test_a_file_that_stops_in_mid_row_is_refused(lost):
    with pytest.raises(DataRefused, match="cut off in mid-row"):
        read(WHOLE[:-lost], id="shop")


@pytest.mark.parametrize(
    "text",
    [
        WHOLE.strip(),
        WHOLE + "Total,4930",
        WHOLE + "Source: the shop",
        WHOLE + "(40 rows)",
        WHOLE + "south,2024-01-21,",
        WHOLE.replace(".25", ".0") + "south,2024-01-21,7",
    ],
    ids=range(6),
)
def test_a_whole_file_needs_no_final_line_end(text):
    assert read(text, id="shop").panel.length == 20


def spelt(first, last, pattern, freq="D"):
    return shops("ab", pd.date_range(first, last, freq=freq).strftime(pattern))


@pytest.mark.parametrize("aggregate", [None, "sum"])
@pytest.mark.parametrize("same_file", [False, True])
@pytest.mark.parametrize("patterns", [("%d/%m/%Y", "%m/%d/%Y"), ("%m/%d/%y", "%d/%m/%y")])
@pytest.mark.parametrize(
    ("start", "end", "first", "last", "freq"),
    [
        ("2025-01-01", "2025-04-30", "2025-05-01", "2025-05-01", "D"),
        ("2025-01-01", "2025-04-30", "2025-05-01", "2025-05-07", "D"),
        ("2025-01-01", "2025-04-30", "2025-05-01", "2025-05-20", "D"),
        ("2025-01-01", "2025-03-03", "2025-03-04", "2025-03-04", "D"),
        ("2025-03-01", "2025-04-30", "2025-05-01", "2025-05-02", "D"),
        ("2025-01-01", "2025-05-12", "2025-05-13", "2025-05-13", "D"),
        ("2024-01-01", "2025-05-26", "2025-06-02", "2025-06-09", "W-MON"),
        ("2022-01-01", "2025-04-01", "2025-05-01", "2025-05-01", "MS"),
    ],
)
def test_dates_that_turn_round_are_refused(start, end, first, last, freq, patterns, same_file, aggregate):
    files = [spelt(start, end, patterns[0], freq), spelt(first, last, patterns[1], freq)]
    with pytest.raises(DataRefused, match="date_format"):
        read(pd.concat(files) if same_file else files, id="shop", aggregate=aggregate)


@pytest.mark.parametrize("last", ["2025-03-31", "2025-04-01", "2025-04-02", "2025-04-04"])
@pytest.mark.parametrize("freq", ["D", "B"])
def test_daily_files_in_one_order_pass(last, freq):
    rows = spelt("2025-01-01", last, "%d/%m/%Y", freq)
    assert read([part for _, part in rows.groupby("date")], id="shop").history[-1] == last


def test_a_late_row_for_an_earlier_day_passes():
    files = [spelt("2025-01-01", "2025-04-20", "%d/%m/%Y"), series(["05/01/2025"], [7], shop="a")]
    assert read(files, id="shop", aggregate="sum").values[4] == 12


def test_a_short_export_whose_dates_are_turned_round_is_refused(tmp_path):
    def written(rows, pattern):
        return rows.assign(date=rows["date"].dt.strftime(pattern))

    deliver(tmp_path, written(sales(), "%d/%m/%Y"))
    with pytest.raises(DataRefused, match="written day first, but '05/04/2026' in sales"):
        deliver(tmp_path, written(sales(124)[-40:], "%m/%d/%Y"), 124)
