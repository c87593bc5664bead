"""What has already happened in the week, month or other calendar period that holds the origin."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from forecasting.panel.calendar import WEEK
from forecasting.panel.closed_times import closed_since
from forecasting.panel.fills import completed
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import CLOSED, EXCLUDED, Panel
from forecasting.planning.totals.total_windows import TotalWindow

_RECENT = 4
"""A missing value is estimated from this many weeks before the origin, or periods if those are longer."""


def _estimates(panel: Panel, first: int) -> np.ndarray:
    """(series, periods from `first` on): the recent mean at that time of the week, else the value before."""
    wall = panel.times[: panel.length].tz_localize(None).as_unit("us").asi8
    within_weeks = panel.length > 1 and np.median(np.diff(wall)) <= WEEK / 2
    recent = np.flatnonzero(wall > wall[-1] - _RECENT * WEEK) if within_weeks else np.arange(panel.length)[-_RECENT:]
    times_of_week = wall % WEEK if within_weeks else np.zeros_like(wall)
    estimates = completed(panel.target)[:, first:]
    for time_of_week in np.unique(times_of_week[first:][np.isnan(panel.target[:, first:]).any(axis=0)]):
        usual = mean_of(np.ascontiguousarray(panel.target[:, recent[times_of_week[recent] == time_of_week]]), axis=1)
        np.copyto(estimates, usual[:, None], where=np.outer(~np.isnan(usual), times_of_week[first:] == time_of_week))
    return np.nan_to_num(estimates)


def _by_period(panel: Panel, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each (series, periods from `first` on): the actual values, the estimates in place of others, and where so."""
    past = slice(first, panel.length)
    masked = np.full((panel.series, panel.length - first), np.nan) if panel.masked is None else panel.masked[:, past]
    closed, excluded = panel.during(CLOSED)[:, past], panel.during(EXCLUDED)[:, past]
    # These days are masked only so that no model learns from them. What was recorded on them did happen.
    values = np.where(closed | excluded, masked, panel.target[:, past])
    if panel.fill:
        is_gap = np.isnan(values) & np.isnan(masked) & ~closed
        values = np.where(is_gap, panel.known_at(panel.length).target[:, past], values)

    reported = panel.reported()
    has_begun = np.logical_or.accumulate(reported, axis=1)[:, past]
    reports_later = np.logical_or.accumulate(reported[:, past][:, ::-1], axis=1)[:, ::-1]
    exists = has_begun & (reports_later | (panel.status() != "retired")[:, None])
    missing = np.isnan(values) & exists & ~closed
    estimates = np.zeros(values.shape)
    if len(rows := np.flatnonzero(missing.any(axis=1))):
        gappy = panel.select(rows)
        missing[rows] &= ~closed_since(gappy, first)[:, : panel.length - first] | reported[rows, past]
        estimates[rows] = np.where(missing[rows], _estimates(gappy, first), 0)
    if panel.presence is None:
        # An excluded period without a row is kept as 0 too, so such a zero is not known to be true.
        missing |= excluded & ~closed & (values == 0)
    return np.nan_to_num(values), estimates, missing


class Elapsed(NamedTuple):
    """Each (series, the windows that have begun). All three add up over series."""

    actual: np.ndarray
    estimated: np.ndarray
    """What is counted for the periods without a believable value."""
    missing: np.ndarray
    """How many such periods there are."""

    @classmethod
    def of(cls, panel: Panel, windows: Sequence[TotalWindow]) -> Self:
        """Nothing is missing before a series' first value, after it has retired, or at a time when it is closed."""
        firsts = [window.first for window in windows if window.elapsed]
        sums = np.zeros((len(cls._fields), panel.series, len(firsts)))
        if firsts and panel.series:
            for field, values in enumerate(_by_period(panel, min(firsts))):
                for column, first in enumerate(firsts):
                    sums[field, :, column] = np.ascontiguousarray(values[:, first - min(firsts) :]).sum(axis=1)
        return cls(*sums)

    def select(self, rows: np.ndarray) -> "Elapsed":
        return Elapsed(*(values[rows] for values in self))

    @staticmethod
    def concat(parts: Sequence["Elapsed"]) -> "Elapsed":
        return Elapsed(*map(np.concatenate, zip(*parts, strict=True)))
