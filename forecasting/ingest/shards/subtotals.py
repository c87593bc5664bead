"""Rows that sum up the other rows of their series and date, as a report's subtotals do."""

import numpy as np
import pandas as pd

from forecasting.ingest.shards.placement import RowArrays
from forecasting.panel.calendar import MINUTE

_ROUNDING = 1e-3
"""A subtotal may differ by this share from the sum of its rounded parts."""
_FEWEST_ROWS = 3
"""One row and its subtotal look like a row that came twice, so they are no evidence."""
_SHARE, _DISTINCT_TOTALS = 0.9, 12
"""A series has subtotals if this share of its dates have one, and they take so many values that it is no chance."""


def find_subtotals(rows: RowArrays) -> np.ndarray:
    """Which rows sum up those of their time, or else of their period. Each series is judged alone."""
    subtotals = np.zeros(len(rows["target"]), bool)
    counted = np.abs(rows["target"]) > 0
    # A report's times are whole minutes, so the seconds of an event log need not be grouped.
    for within, eligible in (("time", rows["time"] % MINUTE == 0), ("period", True)):
        chosen = np.flatnonzero(counted & eligible & ~subtotals)
        subtotals[chosen] = _subtotals_among(rows["series"][chosen], rows[within][chosen], rows["target"][chosen])
    return subtotals


def _subtotals_among(series: np.ndarray, dates: np.ndarray, values: np.ndarray) -> np.ndarray:
    subtotals = np.zeros(len(values), bool)
    date, distinct_dates = pd.factorize(dates)
    cell = series.astype(np.int64) * len(distinct_dates) + date
    if (size := cell.max(initial=0) + 1) <= 2 * len(cell):  # Most cells have a row, so they need no new numbers.
        cells = np.arange(size)
    else:
        cell, cells = pd.factorize(cell)
    evident = np.bincount(cell, minlength=len(cells)) >= _FEWEST_ROWS
    if not evident.any():
        return subtotals
    halves = np.bincount(cell, values) / 2
    matching = np.flatnonzero(np.abs(values - halves[cell]) <= _ROUNDING * np.abs(values))
    matching = matching[~pd.Index(cell[matching]).duplicated(keep="last")]

    owners, has_subtotal = cells // len(distinct_dates), np.bincount(cell[matching], minlength=len(cells)) > 0
    share = pd.Series(has_subtotal[evident]).groupby(owners[evident]).mean()
    distinct = pd.Series(halves[evident & has_subtotal]).groupby(owners[evident & has_subtotal]).nunique()
    summed_up = share.index[share >= _SHARE].intersection(distinct.index[distinct >= _DISTINCT_TOTALS])
    subtotals[matching[np.isin(series[matching], summed_up)]] = True
    return subtotals
