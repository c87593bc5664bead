"""Rows that sum up the other rows of their series and date, as a report's subtotals do."""

import numpy as np
import pandas as pd

from forecasting.ingest.shards.shard_file import RowArrays

_ROUNDING = 1e-3
"""A subtotal may differ by this share from the sum of its rounded parts."""
_FEWEST_ROWS = 3
"""One row and its subtotal look like a row that came twice, so they are no evidence."""
_SHARE, _DISTINCT_TOTALS = 0.9, 12
"""A series has subtotals if this share of its dates have one, and they take so many values that it is no chance."""


def find_subtotals(rows: RowArrays, within: str) -> np.ndarray:
    """Which rows are subtotals of those with the same `within`: "time" or "period". Each series is judged alone."""
    subtotals = np.zeros(len(rows["target"]), bool)
    values = np.nan_to_num(rows["target"])
    moment, moments = pd.factorize(rows[within])
    cell, cells = pd.factorize(rows["series"].astype(np.int64) * len(moments) + moment)
    evident = np.bincount(cell[values != 0], minlength=len(cells)) >= _FEWEST_ROWS
    if not evident.any():
        return subtotals
    halves = np.bincount(cell, values) / 2
    matching = np.flatnonzero((values != 0) & (np.abs(values - halves[cell]) <= _ROUNDING * np.abs(values)))
    matching = matching[~pd.Index(cell[matching]).duplicated(keep="last")]

    owners, has_subtotal = cells // len(moments), np.bincount(cell[matching], minlength=len(cells)) > 0
    share = pd.Series(has_subtotal[evident]).groupby(owners[evident]).mean()
    distinct = pd.Series(halves[evident & has_subtotal]).groupby(owners[evident & has_subtotal]).nunique()
    summed_up = share.index[share >= _SHARE].intersection(distinct.index[distinct >= _DISTINCT_TOTALS])
    subtotals[matching[np.isin(rows["series"][matching], summed_up)]] = True
    return subtotals
