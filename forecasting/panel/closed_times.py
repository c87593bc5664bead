"""The times of the day and of the week at which a series has no rows, such as nights, or a shop's Sundays."""

import numpy as np
import pandas as pd

from forecasting.panel.calendar import DAY, WEEK
from forecasting.panel.fills import REPORTED
from forecasting.panel.panel import CLOSED, Panel

_LOOK_BACK = 52 * WEEK
_EXCEPTIONS = 0.05
"""The share of a closed time's occurrences that may have a row, as a Sunday before Christmas does."""
_BY_CHANCE = 5e-4
"""A time is closed only if gaps at random would leave it as empty less often than this."""
_FEWEST_OCCURRENCES = 2


def closed_ahead(panel: Panel) -> np.ndarray:
    """(series, reach): whether a period after the origin falls at a time at which the series has no rows."""
    return closed_since(panel, panel.length)


def closed_steps(panel: Panel) -> np.ndarray:
    """(series, reach): as `closed_ahead`, or declared as closed. Such a step is published as zero, or not at all."""
    return np.asarray(closed_ahead(panel) | panel.during(CLOSED)[:, panel.length :])


def closed_since(panel: Panel, since: int) -> np.ndarray:
    """(series, periods from the position `since` on): whether each falls at a time at which the series has no rows.

    Each series is judged by its own last year. A declared `fill` gives every period a value, so none is closed.
    """
    wall = pd.DatetimeIndex(panel.times).tz_localize(None).as_unit("us").asi8
    closed = np.zeros((panel.series, len(wall) - since), bool)
    if panel.fill or len(wall) < 2 or np.median(np.diff(wall)) > WEEK / 2:
        return closed
    first = int(np.argmax(wall > wall[panel.length - 1] - _LOOK_BACK))
    reported = panel.reported(first) if panel.presence is None else panel.presence[:, first:] == REPORTED
    gappy = np.flatnonzero(~reported.all(axis=1))
    for cycle in (DAY, WEEK) if len(gappy) else ():
        slots = np.unique(np.concatenate([wall[first : panel.length], wall[since:]]) % cycle, return_inverse=True)[1]
        past, asked = np.split(slots, [panel.length - first])
        closed[gappy] |= _closed_slots(reported[gappy], past, int(slots.max()) + 1)[:, asked]
    return closed


def _closed_slots(reported: np.ndarray, slots: np.ndarray, count: int) -> np.ndarray:
    """(series, count), from the place of each period in the day or week. Only a series' own lifetime counts."""
    alive = np.logical_or.accumulate(reported, axis=1) & np.logical_or.accumulate(reported[:, ::-1], axis=1)[:, ::-1]
    order = np.argsort(slots, kind="stable")
    seen, starts = np.unique(slots[order], return_index=True)
    occurrences, rows = (
        np.add.reduceat(cells[:, order], starts, axis=1, dtype=np.int32) for cells in (alive, reported)
    )
    # A row at the latest occurrence may be the first of new opening hours.
    just_opened = reported[:, order[np.append(starts[1:], len(order)) - 1]]
    empty = (rows <= _EXCEPTIONS * occurrences) & ~just_opened
    usual = rows.sum(axis=1, where=~empty) / (occurrences.sum(axis=1, where=~empty) + 1)
    log_chance = (occurrences - rows) * np.log1p(-usual[:, None]) + rows * np.log(np.maximum(occurrences, 1))
    closed = np.zeros((len(reported), count), bool)
    closed[:, seen] = empty & (occurrences >= _FEWEST_OCCURRENCES) & (log_chance < np.log(_BY_CHANCE))
    return closed
