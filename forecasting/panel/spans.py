"""Stretches of time that a pipeline declares for its series: events, closures and exclusions."""

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from forecasting.panel.calendar import DAY, Calendar

SPAN = np.dtype([("series", "i4"), ("start", "i8"), ("stop", "i8")])
"""From `start` up to, but without, `stop`, in microseconds since 1970. Arrays of spans are sorted by series."""
Bounds = tuple[np.ndarray, np.ndarray]
"""When each period starts, and when it is over."""


def spans_of(series: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    spans = np.empty(len(series), SPAN)
    spans["series"], spans["start"], spans["stop"] = series, starts, stops
    return np.sort(spans)


def period_bounds(times: pd.DatetimeIndex, frequency: str, calendar: Calendar | None) -> Bounds:
    """Without a calendar, each label is taken to start its period."""
    labels = times.as_unit("us").asi8
    if calendar:
        return calendar.bounds(calendar.periods(labels, snap=True))
    if frequency == "B":
        return labels, labels + DAY
    return labels, np.append(labels[1:], (times[-1:] + to_offset(frequency)).as_unit("us").asi8)


def touched_periods(starts: np.ndarray, stops: np.ndarray, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """For each stretch, the first period that it overlaps and the one after the last."""
    first = np.searchsorted(bounds[1], starts, "right")
    return first, np.maximum(np.searchsorted(bounds[0], stops), first)


def covered(spans: np.ndarray, series: int, bounds: Bounds) -> np.ndarray:
    """(series, periods): whether any span of the series overlaps the period."""
    first, after = touched_periods(spans["start"], spans["stop"], bounds)
    changes = np.zeros((series, len(bounds[0]) + 1), np.int32)
    np.add.at(changes, (spans["series"], first), 1)
    np.add.at(changes, (spans["series"], after), -1)
    return changes.cumsum(axis=1, dtype=np.int32)[:, :-1] > 0
