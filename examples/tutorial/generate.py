"""Writes sales.csv into the present folder: a year of generated daily sales of four stores, for the tutorial."""

import argparse

import numpy as np
import pandas as pd

USUAL_UNITS = {"bath": 80, "dover": 100, "leeds": 120, "york": 70}
BY_WEEKDAY = np.array([0.85, 0.8, 0.85, 0.95, 1.2, 1.45, 0.9])
"""From Monday on."""
GROWTH = 0.2
"""The share by which sales rise in the year."""


def sales() -> pd.DataFrame:
    """A row for each store and day, up to yesterday in UTC."""
    today = pd.Timestamp.now("UTC").tz_localize(None).normalize()
    days = pd.date_range(end=today - pd.Timedelta(days=1), periods=365)
    pattern = BY_WEEKDAY[days.day_of_week] * np.linspace(1, 1 + GROWTH, len(days))
    random = np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame({"store": store, "date": days, "units": random.poisson(usual * pattern)})
        for store, usual in USUAL_UNITS.items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-last-day", action="store_true", help="as the file was a day earlier")
    parser.add_argument("--cut-short", action="store_true", help="as if the export had stopped after 60%% of its rows")
    flags, rows = parser.parse_args(), sales()
    if flags.without_last_day:
        rows = rows[rows["date"] < rows["date"].max()]
    if flags.cut_short:
        rows = rows.head(int(0.6 * len(rows)))
    rows.to_csv("sales.csv", index=False)
