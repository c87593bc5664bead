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


def _expected_silence(pipeline: Pipeline, grid: Grid, summary: Summary, periods: int) -> np.ndarray:
    """For the `periods` after the origin, whether the feed is known to rest then.

    It does on declared holidays, closures and exclusions, on the days that were empty last year, and at times of
    the week that always are.
    """
    history, silent = pd.DatetimeIndex(summary.periods.index), summary.periods["observed"].to_numpy() == 0
    ahead = grid.times(grid.length + np.arange(periods))
    last_year = a_year_before(ahead, history, grid.period)
    expected = (silent[last_year] & (last_year >= 0)).any(axis=0)
    wall = ahead.tz_localize(None)
    weeks_ahead = (wall - wall[0]) // ONE_WEEK
    empty = history.tz_localize(None)[silent]
    weeks = (wall - (weeks_ahead + back) * pd.Timedelta(ONE_WEEK) for back in range(1, _USUAL_WEEKS + 1))
    expected |= np.all([week.isin(empty) for week in weeks], axis=0)
    if summary.sample.places is not None:
        from_origin = grid.model_copy(update={"first": grid.first + grid.length})
        expected |= holidays_in(",".join(np.unique(summary.sample.places)), from_origin, periods) > 0
    bounds = grid.bounds(grid.length + np.arange(periods))
    for spans in (summary.sample.spans[name] for name in (CLOSED, EXCLUDED) if name in summary.sample.spans):
        expected |= covered(spans, summary.sample.series, bounds).mean(axis=0) > 1 / 2
    return expected


def _default_delay(pipeline: Pipeline, grid: Grid, summary: Summary, as_of: datetime) -> timedelta:
    """Counted on the calendar, so a weekend may be no delay. Periods in which the feed rests are none either."""
    due = OVERDUE_PERIODS + pipeline.gap
    _, (end,) = grid.bounds(np.array([grid.length + due - 1]))
    if end < to_micros(as_of) and grid.period < ONE_WEEK:
        resting = _expected_silence(pipeline, grid, summary, LONGEST_BREAK // grid.period)
        working = np.flatnonzero(np.append(~resting, np.ones(due, bool)))
        _, (end,) = grid.bounds(grid.length + working[due - 1 : due])
    return max(to_datetime(end) - grid.observed_until, _HOUR)


def _in_words(span: timedelta) -> str:
    unit = next((unit for unit in ("days", "hours") if span >= timedelta(**{unit: 2})), "minutes")
    return f"{span / timedelta(**{unit: 1}):,.1f}".removesuffix(".0") + f" {unit}"


def freshness_suite(pipeline: Pipeline, grid: Grid, summary: Summary, as_of: datetime) -> Suite:
    """The delay behind `as_of`. Without a schedule, too long a delay is only a warning."""
    delay, limit = as_of - grid.observed_until, pipeline.max_delay or _default_delay(pipeline, grid, summary, as_of)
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
