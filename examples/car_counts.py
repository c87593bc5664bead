"""Writes car_counts.csv beside this file: generated counts of the cars seen in daily satellite images."""

from pathlib import Path

import numpy as np
import pandas as pd

DAYS = 300
CARS_BY_WEEKDAY = np.array([180, 170, 175, 190, 230, 290, 165])
"""The true level, from Monday on; 200 on average."""


def car_counts(seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    dates = pd.date_range("2025-01-01", periods=DAYS)
    parked = random.poisson(CARS_BY_WEEKDAY[dates.day_of_week])
    cloudy = random.random(DAYS) < 0.4
    cover = np.where(cloudy, random.uniform(0.3, 0.95, DAYS), random.uniform(0, 0.02, DAYS)).round(2)
    return pd.DataFrame({"date": dates, "cars": random.binomial(parked, 1 - cover), "cloud_cover": cover})


if __name__ == "__main__":
    car_counts().to_csv(Path(__file__).with_suffix(".csv"), index=False)
