"""The gate's rule about the age of the data."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from forecasting.panel.calendar import to_datetime, to_micros
from forecasting.panel.durations import ONE_WEEK, a_year_before
from forecasting.panel.grid import Grid
from forecasting.panel.panel import CLOSED, EXCLUDED
from forecasting.panel.public_holidays import holidays_in
from forecasting.panel.spans import covered
from forecasting.pipeline import Pipeline
from forecasting.validation.rule import Rule, Suite, between
from forecasting.validation.summary import Summary

OVERDUE_PERIODS = 2
"""By default, data is stale once this many periods beyond the `gap` are over, and it should have had them."""
LONGEST_BREAK = timedelta(days=21)
"""No holidays explain a longer silence."""
_HOUR = timedelta(hours=1)
_USUAL_WEEKS = 3


def _empty_before(summary: Summary, times: pd.DatetimeIndex, weeks: np.ndarray | int) -> np.ndarray:
    """Whether no series had a value so many `weeks` before each of the `times`."""
    empty = pd.DatetimeIndex(summary.periods.index[summary.periods["observed"] == 0]).tz_localize(None)
    return (times.tz_localize(None) - weeks * pd.Timedelta(ONE_WEEK)).isin(empty)


def _weekly_rest(grid: Grid, summary: Summary, periods: int) -> np.ndarray:
    """For the `periods` after the origin, whether that time of the week has been empty in each of the last weeks."""
    ahead = grid.times(grid.length + np.arange(periods))
    weeks_ahead = np.asarray((ahead.tz_localize(None) - ahead[0].tz_localize(None)) // ONE_WEEK)
    return np.all([_empty_before(summary, ahead, weeks_ahead + back) for back in range(1, _USUAL_WEEKS + 1)], axis=0)


def _days_off(grid: Grid, summary: Summary, periods: int) -> np.ndarray:
    """For the `periods` after the origin: declared holidays, closures and exclusions, and last year's empty days."""
    history, silent = pd.DatetimeIndex(summary.periods.index), summary.periods["observed"].to_numpy() == 0
    # A Sunday that is always empty says nothing about the same date a year later.
    silent &= ~(_empty_before(summary, history, 1) & _empty_before(summary, history, _USUAL_WEEKS))
    last_year = a_year_before(grid.times(grid.length + np.arange(periods)), history, grid.period)
    expected = (silent[last_year] & (last_year >= 0)).any(axis=0)
    if summary.sample.places is not None:
        from_origin = grid.model_copy(update={"first": grid.first + grid.length})
        expected |= holidays_in(",".join(np.unique(summary.sample.places)), from_origin, periods) > 0
    bounds = grid.bounds(grid.length + np.arange(periods))
    for spans in (summary.sample.spans[name] for name in (CLOSED, EXCLUDED) if name in summary.sample.spans):
        expected |= covered(spans, summary.sample.series, bounds).mean(axis=0) > 1 / 2
    return expected


def _set_delay(max_delay: timedelta, grid: Grid, summary: Summary, as_of: datetime) -> timedelta:
    """The pipeline's own limit, and the days off that have begun since the origin. Weekends are the user's to count."""
    if as_of - grid.observed_until <= max_delay or grid.period >= ONE_WEEK:
        return max_delay
    periods = LONGEST_BREAK // grid.period
    starts, _ = grid.bounds(grid.length + np.arange(periods))
    return max_delay + grid.period * int((_days_off(grid, summary, periods) & (starts < to_micros(as_of))).sum())


def _default_delay(pipeline: Pipeline, grid: Grid, summary: Summary, as_of: datetime) -> timedelta:
    """Counted on the calendar, so a weekend may be no delay. Periods in which the feed rests are none either."""
    due = OVERDUE_PERIODS + pipeline.gap
    _, (end,) = grid.bounds(np.array([grid.length + due - 1]))
    if end < to_micros(as_of) and grid.period < ONE_WEEK:
        periods = LONGEST_BREAK // grid.period
        resting = _weekly_rest(grid, summary, periods) | _days_off(grid, summary, periods)
        working = np.flatnonzero(np.append(~resting, np.ones(due, bool)))
        _, (end,) = grid.bounds(grid.length + working[due - 1 : due])
    return max(to_datetime(end) - grid.observed_until, _HOUR)


def _in_words(span: timedelta) -> str:
    unit = next((unit for unit in ("days", "hours") if span >= timedelta(**{unit: 2})), "minutes")
    return f"{span / timedelta(**{unit: 1}):,.1f}".removesuffix(".0") + f" {unit}"


def freshness_suite(pipeline: Pipeline, grid: Grid, summary: Summary, as_of: datetime) -> Suite:
    """The delay behind `as_of`. Without a schedule, too long a delay is only a warning."""
    delay = as_of - grid.observed_until
    if pipeline.max_delay:
        limit = _set_delay(pipeline.max_delay, grid, summary, as_of)
    else:
        limit = _default_delay(pipeline, grid, summary, as_of)
    scheduled = pipeline.schedule.forecast or pipeline.schedule.retrain
    rule = Rule(
        "freshness",
        "expect_column_max_to_be_between",
        between("delay_hours", None, limit / _HOUR) | ({} if scheduled else {"severity": "warning"}),
        f"the data is stale: it ends {grid.observed_until:%Y-%m-%d %H:%M} UTC, {_in_words(delay)} before the "
        f"as-of time, and the limit is {_in_words(limit)}",
        "Check the feed, declare its 'holidays', or raise 'max_delay'.",
    )
    return Suite("Freshness", pd.DataFrame({"delay_hours": [delay / _HOUR]}), [rule])
