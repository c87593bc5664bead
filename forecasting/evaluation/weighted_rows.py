"""Means over the rows of published forecasts, which have a column `weight` only if their pipeline has that key."""

import pandas as pd

from forecasting.config.targets import TARGET_COLUMN
from forecasting.evaluation.metrics import weighted_mean


def counting(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that weigh nothing."""
    return rows[rows["weight"] > 0] if "weight" in rows else rows


def mean_over(rows: pd.DataFrame, values: pd.Series) -> float:
    """The mean of `values`, one for each of the `rows`, without those that are NaN."""
    return float(weighted_mean(values.to_numpy(float), rows["weight"].to_numpy() if "weight" in rows else None))


def ratio_over(rows: pd.DataFrame, top: pd.Series, bottom: pd.Series) -> float | None:
    """The mean of `top` over that of `bottom`. Of several targets each has its own ratio, and they count alike."""
    ratios = []
    for _, own in rows.groupby(TARGET_COLUMN) if TARGET_COLUMN in rows else [(None, rows)]:
        if (size := mean_over(own, bottom[own.index])) > 0:
            ratios.append(mean_over(own, top[own.index]) / size)
    return sum(ratios) / len(ratios) if ratios else None
