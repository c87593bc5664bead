"""Overrides that say different things about one period of one series."""

import numpy as np
import pandas as pd

from forecasting.panel.series_choice import chosen_series

_PAIRS_AT_ONCE = 2_000_000
"""About this many pairs of a row and a series are compared at a time, which bounds the memory."""


def _first_conflict(rows: np.ndarray, series: np.ndarray, overrides: pd.DataFrame) -> tuple[int, int, int] | None:
    """Each series' rows are taken by their start, and each is compared with the earlier one that ends last.

    That is enough: all earlier rows that overlap it hold its start, so they overlap each other, and have agreed.
    """
    starts, ends, amounts = (overrides[name].to_numpy() for name in ("start", "end", "amount"))
    order = np.lexsort((starts[rows], series))
    rows, series = rows[order], series[order]
    reach = series * len(ends) + np.argsort(np.argsort(ends))[rows]
    ends_last = np.maximum.accumulate(np.where(reach == np.maximum.accumulate(reach), np.arange(len(rows)), 0))[:-1]
    earlier, later = rows[ends_last], rows[1:]
    overlap = (series[ends_last] == series[1:]) & (starts[later] <= ends[earlier])
    for position in np.flatnonzero(overlap & (amounts[earlier] != amounts[later]))[:1]:
        return int(earlier[position]), int(later[position]), int(series[position + 1])
    return None


def find_conflict(overrides: pd.DataFrame, selectors: list[str], labels: pd.DataFrame) -> tuple[int, int, int] | None:
    """The positions of two rows that overlap and differ in `value` or `factor`, and of a series that both choose."""
    if overrides.empty:
        return None
    choices = overrides[selectors]
    amounts = overrides.groupby(["value", "factor"], dropna=False).ngroup()
    compared = overrides[["start", "end"]].assign(amount=amounts)
    # Series that no column of the overrides tells apart have the same rows.
    distinct = np.flatnonzero(~labels.duplicated(selectors)) if selectors else np.zeros(1, int)
    most_rows_of_a_choice = choices.value_counts().max() if selectors else len(choices)
    for part in np.array_split(distinct, 1 + len(distinct) * most_rows_of_a_choice // _PAIRS_AT_ONCE):
        rows, series = chosen_series(choices, labels.iloc[part])
        if conflict := _first_conflict(rows, series, compared):
            return *conflict[:2], int(part[conflict[2]])
    return None
