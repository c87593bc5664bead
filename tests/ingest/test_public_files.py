"""Files as their publishers give them, against values read by other means."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.ingest.reading import read, same

SUITE = [
    "bike_stations",
    "m4_hourly",
    "city_temperature",
    "favorita",
    "wiki_pages",
    "orange_juice",
    "car_parts",
    "m3_monthly",
    "stallion",
    "tourism_monthly",
]


def agrees(panel, table):
    """`table` has a row for each series and a column for each period that has a value."""
    same(panel.target, table.sort_index().reindex(columns=panel.times[: panel.length]))
    assert panel.ids.iloc[:, 0].tolist() == sorted(table.index)


@pytest.mark.parametrize("name", SUITE)
def test_the_suite_needs_only_roles_and_a_horizon(shared_data, name, tmp_path):
    keys = json.loads((shared_data / "suite/tasks.json").read_text())[name]
    del keys["season"]
    rows = pd.read_parquet(shared_data / f"suite/{name}.parquet")
    held_out = np.sort(rows["ds"].unique())[-keys["horizon"] :]
    rows.loc[rows["ds"] >= held_out[0], "y"] = np.nan
    (rows if "future" in keys else rows[rows["ds"] < held_out[0]]).to_parquet(tmp_path / "rows")
    panel = read(tmp_path / "rows", id="unique_id", time="ds", **keys).panel
    agrees(panel, rows.pivot(index="unique_id", columns="ds", values="y"))
    assert panel.times[panel.length :].tolist() == list(held_out)
    assert "retired" not in panel.status()


def test_city_temperatures(shared_data):
    path = shared_data / "raw/city_temperature.csv.gz"
    keys = {"id": "City", "time": ["Year", "Month", "Day"], "target": "AvgTemperature"}
    found = read(path, missing_values=-99, aggregate="mean", **keys)
    rows = pd.read_csv(path).query("Year > 1000 and Day > 0 and AvgTemperature > -99")
    table = rows.groupby(["City", pd.to_datetime(rows[keys["time"]])])["AvgTemperature"].mean().unstack()
    np.testing.assert_allclose(found.panel.target, table.reindex(columns=found.panel.times[:-2]), rtol=1e-12)
    assert (found.history[0], found.history[-1], found.repairs["impossible_time"]) == ("1995-01-01", "2014-04-06", 208)


def test_bike_station_log(shared_data):
    path = shared_data / "raw/bike_station_log.csv.gz"
    panel = read(path, id="station", time="moment", target="bikes", frequency="5min", aggregate="last").panel
    rows = pd.read_csv(path, parse_dates=["moment"]).sort_values(["moment", "bikes"])
    agrees(panel, rows.groupby(["station", rows["moment"].dt.floor("5min")])["bikes"].last().unstack())
    assert panel.origin >= pd.Timestamp("2016-10-05 09:45")


def test_citibike(shared_data):
    path = shared_data / "raw/citibike_one_day.csv"
    keys = {"id": "Name", "time": "TimeStamp", "target": "BikesAvailable", "timezone": "America/New_York"}
    panel = read(path, frequency="15min", aggregate="max", **keys).panel
    rows = pd.read_csv(path)
    periods = pd.to_datetime(rows["TimeStamp"]).dt.tz_convert(keys["timezone"]).dt.floor("15min")
    agrees(panel, rows.groupby(["Name", periods])["BikesAvailable"].max().unstack())


def test_wikipedia(shared_data):
    path = shared_data / "raw/wiki_wide.csv.gz"
    agrees(read(path, id="Page").panel, pd.read_csv(path, index_col="Page").rename(columns=pd.Timestamp))


def test_dengue(shared_data):
    paths = [shared_data / f"raw/dengue_{name}.csv" for name in ("cases", "weather")]
    found = read(*paths, id="city", time="week_start_date", target="total_cases", past="station_avg_temp_c")
    rows = pd.read_csv(paths[0]).merge(pd.read_csv(paths[1])).sort_values(["city", "week_start_date"])
    has_row = ~np.isnan(found.panel.target)
    same(found.panel.target[has_row], rows["total_cases"])
    np.testing.assert_allclose(found.panel.past["station_avg_temp_c"][has_row], rows["station_avg_temp_c"])
    assert (found.status, found.ahead) == ({"iq": "ok", "sj": "retired"}, ["2010-07-02", "2010-07-09"])


def test_victoria_electricity(shared_data):
    path = shared_data / "raw/victoria_electricity.csv.gz"
    found = read(path, time="Time", target="Demand", past=["Temperature", "Holiday"], timezone="Australia/Melbourne")
    rows = pd.read_csv(path)
    same(found.values, rows["Demand"])
    same(found.panel.past["Holiday"][0], rows["Holiday"])
    assert found.panel.times[:-2].strftime("%Y-%m-%d").tolist() == rows["Date"].tolist()


@pytest.mark.parametrize(
    ("file", "time", "target", "first", "last", "length"),
    [
        (
            "smard_grid_load.csv",
            "Datum von",
            "Gesamt (Netzlast) [MWh] Berechnete Auflösungen",
            ("2017-01-01", 1135124.5),
            ("2023-12-31", 1051890),
            2556,
        ),
        ("google_trends.csv", "semaine", "toilet paper: (USA)", ("2020-02-09", 2), ("2022-04-10", 0), 114),
        (
            "destatis_prices.csv",
            ["column1", "column2"],
            "Consumer price index",
            ("1991-01-01", 64),
            ("2021-06-01", 109.1),
            366,
        ),
        (
            "eia_oil_price.xls",
            "Date",
            "Cushing, OK WTI Spot Price FOB (Dollars per Barrel)",
            ("1986-01-15", 22.93),
            ("2016-07-15", 44.65),
            367,
        ),
    ],
)
def test_exports_need_only_their_columns(shared_data, file, time, target, first, last, length):
    found = read(shared_data / "exports" / file, time=time, target=target)
    assert [(found.history[end], found.values[end]) for end in (0, -1)] == [first, last]
    assert (np.isfinite(found.values).sum(), found.set_aside) == (length, 0)


def test_world_bank(shared_data):
    path = shared_data / "exports/world_bank_gdp_growth.csv"
    table = pd.read_csv(path, skiprows=4, index_col="Country Code").filter(regex=r"^\d{4}$")
    agrees(read(path, id="Country Code").panel, table.dropna(how="all").rename(columns=pd.Timestamp))
