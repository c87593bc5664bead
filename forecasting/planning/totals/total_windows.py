"""Which periods each total sums."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pandas.tseries.frequencies import to_offset

from forecasting.config.total_spans import CalendarSpan, Span
from forecasting.errors import UsageError
from forecasting.panel.calendar import DAY, to_wall
from forecasting.panel.panel import Panel
from forecasting.panel.spans import Bounds, period_bounds
from forecasting.pipeline import Pipeline

_MOST_DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS_SINCE_MONDAY = 3
"""Of 1970-01-01, from which times are counted."""


@dataclass(frozen=True)
class TotalWindow:
    """The periods of one total. `first` and `last` are positions in the panel's times."""

    span: Span | Literal["step"]
    first: int
    last: int
    steps: range
    """Those of its periods that are forecast, as positions in the horizon. The others have passed."""

    @property
    def elapsed(self) -> int:
        """How many of its periods have passed."""
        return self.last - self.first + 1 - len(self.steps)

    def of(self, values: np.ndarray) -> np.ndarray:
        """Its steps of `values`, which are (series, horizon, ...)."""
        return values[:, self.steps.start : self.steps.stop]


def _bounds_with_neighbours(panel: Panel) -> Bounds:
    """Of the panel's periods, and of one more at either end, which shows whether a month is complete there."""
    times = panel.times
    if panel.calendar:
        periods = panel.calendar.periods(times.as_unit("us").asi8, snap=True)
        return panel.calendar.bounds(np.concatenate([periods[:1] - 1, periods, periods[-1:] + 1]))
    period = to_offset(panel.frequency)
    return period_bounds((times[:1] - period).append([times, times[-1:] + period]), panel.frequency, None)


def _calendar_starts(panel: Panel, span: CalendarSpan) -> np.ndarray:
    """The positions at which a new day, week, month, quarter or year starts; it may be the one after the last.

    A period belongs where its middle lies on the local clock, so a week counts for the month that has most of its days.
    """
    starts, stops = _bounds_with_neighbours(panel)
    zone = str(panel.times.tz) if panel.times.tz else None
    days = to_wall(starts + (stops - starts) // 2, zone) // DAY
    if span in _MONTHS:
        numbers = days.astype("M8[D]").astype("M8[M]").astype(np.int64) // _MONTHS[span]
    else:
        numbers = days if span == "day" else (days + _DAYS_SINCE_MONDAY) // 7
    return np.flatnonzero(np.diff(numbers))


def total_windows(panel: Panel, pipeline: Pipeline, cutoff: int | None = None) -> list[TotalWindow]:
    """The totals of a forecast from the panel's origin, or from an earlier `cutoff`, by span and then by time.

    A calendar period is left out unless each of its periods is in the history or the horizon: if it began before the
    data, holds a period of the `gap`, or ends beyond the horizon.
    """
    known = panel.length if cutoff is None else cutoff
    start, stop = known + pipeline.gap, known + pipeline.reach
    windows = []
    for span in pipeline.totals:
        if isinstance(span, int):
            windows.append(TotalWindow(span, start, start + span - 1, range(span)))
            continue
        edges = _calendar_starts(panel, span)
        firsts, afters = edges[:-1], edges[1:]
        whole = (start < afters) & (afters <= stop) & ((start <= firsts) | (pipeline.gap == 0))
        for first, after in zip(firsts[whole].tolist(), afters[whole].tolist(), strict=True):
            windows.append(TotalWindow(span, first, after - 1, range(max(first - start, 0), after - start)))
    return windows


def step_windows(panel: Panel, pipeline: Pipeline) -> list[TotalWindow]:
    """Each step by itself, which is how the levels of a hierarchy are published."""
    start = panel.length + pipeline.gap
    return [TotalWindow("step", start + step, start + step, range(step, step + 1)) for step in range(pipeline.horizon)]


def check_calendar_spans(panel: Panel, pipeline: Pipeline) -> None:
    """Raises UsageError for an entry of `totals` that this data could never give a total for."""
    for span in pipeline.totals:
        if isinstance(span, int):
            continue
        starts, stops = panel.bounds
        # Rounded, since a day has 25 hours when the clocks go back.
        if round(np.median(stops - starts) / DAY, 1) > _MOST_DAYS[span]:
            raise UsageError(
                f"totals: a {span} is shorter than a period of the data, whose frequency is {panel.frequency}. "
                f"Remove '{span}' from 'totals'."
            )
        lengths = np.diff(_calendar_starts(panel, span))
        if pipeline.gap and len(lengths) and lengths.min() > pipeline.horizon:
            raise UsageError(
                f"totals: a {span} has at least {lengths.min()} periods, so with a horizon of {pipeline.horizon} it "
                "would always hold a period of the 'gap', which is neither known nor forecast. "
                f"Raise 'horizon', or remove 'gap' or '{span}'."
            )
