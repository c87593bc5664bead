"""Lengths of time as numbers of periods, and which period answers to which a year earlier."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from forecasting.panel.panel import Panel

ONE_DAY, ONE_WEEK = timedelta(days=1), timedelta(days=7)
PROBATION, PROBATION_PERIODS = timedelta(days=14), 6
"""A value is news for this long, and for this many periods at least. A change that outlasts it is taken as real."""
_STEPS_MEASURED = 20
_EASTER_SEASON = (-48, 60)
"""The days that move with Easter, from carnival to Corpus Christi."""


def period_length(panel: Panel) -> timedelta:
    """The typical one. Five business days make a week."""
    if panel.frequency == "B":
        return ONE_WEEK / 5
    steps = np.diff(panel.times[:_STEPS_MEASURED].as_unit("us").asi8)
    return timedelta(microseconds=int(np.sort(steps)[len(steps) // 2]))


def periods_in(span: timedelta, panel: Panel) -> int:
    """How many periods make `span`; at least one."""
    return max(round(span / period_length(panel)), 1)


def usual_cycle(panel: Panel) -> int:
    """The periods after which like follows like: a week, or a day in a short history, or else one period."""
    cycles = (periods_in(span, panel) for span in (ONE_WEEK, ONE_DAY))
    return next((cycle for cycle in cycles if 4 * cycle <= panel.length), 1)


def probation(panel: Panel) -> int:
    """How many of the newest periods are judged against those before them: at most a quarter of the history."""
    return max(min(max(periods_in(PROBATION, panel), PROBATION_PERIODS), panel.length // 4), 1)


def _easter(year: int) -> np.datetime64:
    return np.datetime64((datetime(max(year, 1), 1, 1) + pd.offsets.Easter()).date(), "D")


def a_year_before(times: pd.DatetimeIndex, history: pd.DatetimeIndex, period: timedelta) -> np.ndarray:
    """(ways, times): the positions in `history` that answer to each time a year earlier, and -1 for none.

    The ways are the same date; the same weekday 52 or 53 weeks before, as for Thanksgiving; and the same distance
    from Easter.
    """
    times, history = times.tz_localize(None), history.tz_localize(None)
    years, year_of = np.unique(times.year, return_inverse=True)
    easters = [np.array([_easter(year - back) for year in years.tolist()])[year_of] for back in (0, 1)]
    days_after = (times.to_numpy().astype("M8[D]") - easters[0]).astype(int)
    moves = (_EASTER_SEASON[0] <= days_after) & (days_after <= _EASTER_SEASON[1])
    same_date = times - pd.DateOffset(years=1)
    ways = [same_date, times - 52 * ONE_WEEK, times - 53 * ONE_WEEK]
    ways.append((times - (easters[0] - easters[1])).where(moves, same_date))
    wanted, labels = np.stack([way.to_numpy() for way in ways]), history.to_numpy()
    half = np.timedelta64(min(period, ONE_DAY) / 2 if period < ONE_WEEK else period / 2)
    nearest = np.searchsorted(labels, wanted - half).clip(max=len(labels) - 1)
    return np.where(np.abs(labels[nearest] - wanted) <= half, nearest, -1)
