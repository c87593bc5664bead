"""The one place that says in which periods unusual values are to be expected, so that no check holds them as faults."""

from datetime import timedelta

import numpy as np

from forecasting.panel.durations import ONE_DAY, ONE_WEEK, period_length, periods_in, probation
from forecasting.panel.missing import median_of
from forecasting.panel.panel import CLOSED, EXCLUDED, Panel
from forecasting.pipeline import HOLIDAYS

BEYOND_EXCUSE = 50
"""No holiday or event explains a value that is this many times the highest of its series."""
_UNUSUAL_DEVIATIONS, _UNUSUAL_SHARE = 4, 0.05
"""A covariate marks an event where it is this many median deviations, and this share, away from its median."""
_USUAL_SPAN, _USUAL_PERIODS = timedelta(days=56), 52
"""What is usual for a covariate is taken from this much of its history, and from this many periods at least."""


def _holiday_periods(panel: Panel) -> np.ndarray:
    """(series, length + reach): the declared holidays, with the day before and the day after, as Black Friday is.

    A week is one if it holds a holiday. A month is not, since nearly every month holds one.
    """
    if HOLIDAYS not in panel.future or period_length(panel) > ONE_WEEK:
        return np.zeros((panel.series, len(panel.times)), bool)
    margin = periods_in(ONE_DAY, panel) if period_length(panel) < ONE_WEEK else 0
    so_far = np.pad(panel.future[HOLIDAYS] > 0, ((0, 0), (margin + 1, margin))).cumsum(axis=1, dtype=np.int32)
    return so_far[:, 2 * margin + 1 :] > so_far[:, : len(panel.times)]


def excused_periods(panel: Panel, start: int, stop: int) -> np.ndarray:
    """(series, stop - start): holidays, declared events, closures and exclusions, and what a future covariate marks.

    A covariate marks an event where it leaves its usual values: a flag that is set, a price cut, a heat wave.
    """
    excused = (_holiday_periods(panel) | panel.during(CLOSED, EXCLUDED, *panel.events))[:, start:stop]
    end = max(panel.length - probation(panel), 1)
    span = max(periods_in(_USUAL_SPAN, panel), _USUAL_PERIODS)
    for name in panel.future.keys() - {HOLIDAYS}:
        history, values = panel.future[name][:, max(end - span, 0) : end], panel.future[name][:, start:stop]
        usual = median_of(history)[:, None]
        deviation = median_of(np.abs(history - usual))[:, None]
        if name in panel.categorical:
            excused |= (np.abs(values - usual) > 0) & (deviation == 0)
        else:
            tolerance = np.maximum(_UNUSUAL_DEVIATIONS * deviation, _UNUSUAL_SHARE * np.abs(usual))
            low, high = (extreme.reduce(history, axis=1)[:, None] for extreme in (np.fmin, np.fmax))
            # What varies all the time, as the weather does, must also set a record.
            excused |= (np.abs(values - usual) > tolerance) & ((deviation == 0) | (values < low) | (values > high))
    return excused
