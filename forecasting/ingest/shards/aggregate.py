"""Rows to cells, by rules whose result does not depend on the order of the rows."""

import numpy as np

from forecasting.panel.panel import EARLIER, expand_ranges

ADDITIVE = ("sum", "count")


class Conflict(Exception):
    """Rows give different values to a cell that can hold only one."""

    def __init__(self, cell: int, values: np.ndarray) -> None:
        self.cell, self.values = cell, np.unique(values)


def aggregate_cells(
    cells: np.ndarray, values: np.ndarray, times: np.ndarray | None, size: int, how: str | None
) -> np.ndarray:
    """The value of each of `size` cells from its rows; NaN without any. Without a rule, its rows must agree."""
    result = np.full(size, np.nan)
    values = values + 0.0  # Makes -0.0 and 0.0 the same bits.
    if how is None:
        result[cells] = values
        if (differ := result[cells] != values).any():
            cell = cells[differ].min()
            raise Conflict(int(cell), values[cells == cell])
    elif how in ("max", "min"):
        (np.fmax if how == "max" else np.fmin).at(result, cells, values)
    elif how == "last":
        assert times is not None
        latest = np.full(size, np.iinfo(np.int64).min)
        np.maximum.at(latest, cells, times)
        last = times == latest[cells]
        np.fmax.at(result, cells[last], values[last])
    else:
        if (values != np.round(values)).any() or np.abs(values).sum() >= 2**53:
            order = np.argsort(values)  # Rounding depends on the order in which numbers are added.
            cells, values = cells[order], values[order]
        counts = np.bincount(cells, minlength=size)
        np.divide(np.bincount(cells, values, size), counts if how == "mean" else 1, out=result, where=counts > 0)
        result[np.isinf(result)] = np.nan
    return result


def aggregate_versions(
    cells: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    available: np.ndarray,
    since: np.ndarray,
    shape: tuple[int, int],
    how: str | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The latest value of each cell, and its EARLIER ones, from rows that are known from the cutoff `since` on.

    A row replaces those for the same time that were available before it. Where rows add up, none is replaced.
    """
    order = np.lexsort((available, times, cells))
    cells, values, times, available, since = (part[order] for part in (cells, values, times, available, since))
    never = int(since.max(initial=0)) + 1
    until = np.full(len(cells), never)
    if how not in ADDITIVE and len(cells):
        same_time = (np.diff(cells) == 0) & (np.diff(times) == 0)
        version = np.cumsum(np.append(0, ~same_time | (available[1:] != available[:-1])))
        following = np.searchsorted(version, version, "right")
        replaced = np.append(same_time, False)[following - 1]
        until[replaced] = since[following[replaced]]
    # A cell changes its state at each cutoff at which one of its rows becomes known.
    states = np.unique(cells * (never + 1) + since)
    rows, state = expand_ranges(*(np.searchsorted(states, cells * (never + 1) + edge) for edge in (since, until)))
    cell, start = np.divmod(states, never + 1)
    try:
        value = aggregate_cells(state, values[rows], times[rows], len(states), how)
    except Conflict as conflict:
        raise Conflict(int(cell[conflict.cell]), conflict.values) from None
    opens = np.diff(cell, prepend=-1) > 0
    closes = np.roll(opens, -1)
    latest = np.full(shape, np.nan)
    latest.ravel()[cell[closes]] = value[closes]
    earlier = np.empty(len(states), EARLIER)
    earlier["series"], earlier["period"] = np.divmod(cell, shape[1])
    earlier["since"], earlier["until"] = np.where(opens, 0, np.roll(start, 1)), start
    earlier["value"] = np.where(opens, np.nan, np.roll(value, 1))
    return latest, earlier
