import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.propose.draft import propose
from tests.ingest.reading import NAN, days, read, series, shops


def proposed(path, rows=None):
    """The proposal, once it has proved to read the file."""
    if rows is not None:
        path.write_text(rows if isinstance(rows, str) else rows.to_csv(index=False))
    keys = propose(RawFile(path, path.name)).keys
    assert np.isfinite(read(path, **{"target": "count"} | keys).panel.target).any()
    return keys


def test_roles_follow_from_how_columns_vary(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.concat([shops([1, 2, 3], days(45), item=item) for item in "ab"]).rename(columns={"y": "units"})
    rows = rows.assign(region=np.where(rows.shop < 3, "n", "s"), price=random.random(270), heat=random.random(270))
    rows.loc[rows.date > "2024-02-09", ["units", "heat"]] = NAN
    assert proposed(tmp_path / "sales", rows) == {
        "id": ["shop", "item"], "time": "date", "target": "units", "horizon": 5, "frequency": "D",
        "static": ["region"], "future": ["price"], "past": ["heat"],
    }  # fmt: skip


def test_transactions_are_summed_and_bare_events_counted(tmp_path):
    random = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 86_400 * 90, 900), "s")
    rows = pd.DataFrame({"order_id": range(900), "shop": random.choice(["a", "b"], 900), "at": times})
    counted = proposed(tmp_path / "events", rows)
    assert (counted["id"], counted["aggregate"], counted["frequency"]) == ("shop", "count", "D")
    summed = proposed(tmp_path / "orders", rows.assign(amount=random.random(900)))
    assert (summed["target"], summed["aggregate"]) == ("amount", "sum")


def test_columns_of_numbers_beside_a_time_are_series(tmp_path):
    rows = pd.DataFrame({"month": days(60, "2018-01-01", "MS"), "north": range(60), "south": 1.5})
    assert proposed(tmp_path / "wide", rows)["layout"] == "series_in_columns"


def test_decimal_commas_do_not_pass_for_separators(tmp_path):
    text = series(days(40), np.arange(40) + 0.5).to_csv(index=False, sep=";", decimal=",")
    assert proposed(tmp_path / "german", text) == {"time": "date", "target": "y", "horizon": 9, "frequency": "D"}


def test_a_table_without_dates_is_refused(tmp_path):
    with pytest.raises(DataRefused, match="Its columns are: name, age"):
        proposed(tmp_path / "people", "name,age\nAda,36\nAlan,41\n")


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("raw/city_temperature.csv.gz", {"id": "City", "time": ["Year", "Month", "Day"], "missing_values": [-99]}),
        ("raw/bike_station_log.csv.gz", {"id": "station", "time": "moment", "target": "bikes", "aggregate": "mean"}),
        ("raw/citibike_one_day.csv", {"id": "Name", "time": "TimeStamp", "target": "BikesAvailable"}),
        ("raw/wiki_wide.csv.gz", {"id": "Page", "layout": "dates_in_columns", "frequency": "D"}),
        ("raw/dengue_cases.csv", {"id": "city", "time": ["year", "weekofyear"], "target": "total_cases"}),
        ("raw/victoria_electricity.csv.gz", {"time": "Time", "target": "Demand", "horizon": 48}),
        ("exports/smard_grid_load.csv", {"time": "Datum von", "frequency": "D"}),
        ("exports/world_bank_gdp_growth.csv", {"id": "Country Name", "frequency": "YS-JAN"}),
        ("exports/google_trends.csv", {"time": "semaine", "frequency": "W-SUN"}),
        ("exports/destatis_prices.csv", {"time": ["column1", "column2"], "frequency": "MS"}),
        ("exports/eia_oil_price.xls", {"time": "Date", "frequency": "MS"}),
    ],
)
def test_public_files_get_a_proposal_that_runs(shared_data, file, expected):
    assert expected.items() <= proposed(shared_data / file).items()


def test_a_history_in_daily_files_is_seen_whole(tmp_path):
    files = [RawFile(tmp_path / str(n), str(n)) for n in range(20)]
    for file, day in zip(files, days(20), strict=True):
        shops("ab", [day]).to_csv(file.path, index=False)
    assert propose(*files).keys == {"id": "shop", "time": "date", "target": "y", "horizon": 4, "frequency": "D"}


def test_customers_who_come_once_or_twice_are_not_series(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"date": random.choice(days(60), 900), "customer": random.integers(0, 400, 900), "sales": range(900)}
    )
    keys = proposed(tmp_path / "orders", rows.assign(customer="c" + rows.customer.astype(str)))
    assert (keys.get("id"), keys["aggregate"]) == (None, "sum")
