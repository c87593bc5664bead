"""Which period each of a feed's rows belongs to, and which rows a run does not use."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from forecasting.ingest.grid.frequency import are_labels, on_weekends
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.panel.calendar import DAY, Calendar, to_utc, to_wall
from forecasting.panel.grid import Listing
from forecasting.panel.panel import expand_ranges
from forecasting.pipeline import Pipeline
from forecasting.records import Record

_LONG_AGO, _EARLIEST_CHANGE = np.iinfo(np.int32).min, -100 * 365 * DAY
"""The earliest position and time that a row can keep. Those before them count as the same."""

RowArrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class TimeRange:
    """What a run can use: `length` periods from `first` on, the `reach` after them, and what was known by `as_of`."""

    calendar: Calendar
    snap: bool
    first: int
    length: int
    plausible: tuple[int, int]
    as_of: int
    last_planned: int | None
    """The position of the last row without a target, if the first source has future covariates."""


class Placed(NamedTuple):
    rows: RowArrays
    """Those inside the window, each with its `period` counted from the window's first."""
    strays: np.ndarray
    """The times of the values that were left out since they lie far from the rest, or on a weekend."""


def cells_with_rows(series: np.ndarray, periods: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(series, periods): whether any of these rows lies in each cell."""
    found, cells = np.zeros(shape, bool), series * np.intp(shape[1])
    found.ravel()[np.add(cells, periods, out=cells)] = True
    return found


def is_dated_by_day(feed_rows: FeedRows, window: TimeRange) -> bool:
    """Whether a joined source names whole days, where the periods are shorter."""
    return window.calendar.span < DAY and not (to_wall(feed_rows.times, window.calendar.zone) % DAY).any()


class Placement(Record):
    """The rule for one feed. It is chosen from all of the feed's times, and then applied to any of its rows."""

    window: TimeRange
    main: bool
    snap: bool
    whole_days: bool
    """A row stands for every period of its day, since an event that is named by its date lasts all day."""
    keeps_earlier: bool
    """A change from before the first period still holds in it."""
    weekdays_only: bool

    @classmethod
    def of(cls, feed_rows: FeedRows, window: TimeRange, listings: dict[str, Listing]) -> Self:
        main, times = feed_rows.feed.main, feed_rows.times
        snap = window.snap if main else are_labels(times, window.calendar)
        listed = {listings.get(name) for name in feed_rows.feed.covariates}
        keeps_earlier = "changes" in listed and not main
        # A weekly or monthly value that is dated on a weekend is no stray: it goes to the Friday before.
        by_day = main or listed == {"events"} or (len(times) > 1 and np.median(np.diff(times)) < 2 * DAY)
        return cls(
            window=window,
            main=main,
            snap=bool(snap),
            whole_days=not main and listed == {"events"} and is_dated_by_day(feed_rows, window),
            keeps_earlier=keeps_earlier,
            weekdays_only=bool(window.calendar.unit == "business_day" and snap and by_day and not keeps_earlier),
        )

    def place(self, pipeline: Pipeline, rows: RowArrays, times: np.ndarray, codes: np.ndarray) -> Placed:
        """The time of each row is `times[codes]`. There are far fewer times than rows, so most work is on those."""
        window, calendar = self.window, self.window.calendar
        if self.whole_days:
            rows, times, codes = _over_whole_days(rows, times[codes], calendar)
        earliest_time = _EARLIEST_CHANGE if self.keeps_earlier else window.plausible[0] - 2 * calendar.span
        possible = np.maximum(times, earliest_time)
        periods = np.maximum(calendar.periods(possible, self.snap) - window.first, _LONG_AGO)
        weekend = on_weekends(possible, calendar.zone) if self.weekdays_only else np.zeros(len(times), bool)
        inside = ((periods >= 0) | self.keeps_earlier) & (periods < window.length + pipeline.reach) & ~weekend
        keep, strays = np.ones(len(codes), bool) if inside.all() else inside[codes], times[:0]

        unknown = times > window.as_of
        stray = ~unknown & ((times < window.plausible[0]) | (times > window.plausible[1]) | weekend)
        if self.main and (stray.any() or unknown.any()):
            valued = ~np.isnan(rows["target"])
            strays = times[codes[stray[codes] & valued]]
            keep &= ~(stray[codes] & valued)
            if pipeline.known_ahead:
                rows = rows | {"target": np.where(unknown[codes], np.nan, rows["target"])}
            else:
                keep &= ~(unknown[codes] & valued)
        if "available" in rows:
            keep &= rows["available"] <= window.as_of
        rows = rows | {"period": periods.astype(np.int32).take(codes)}
        # Rows keep their times where a period may hold several. Elsewhere they must agree.
        if pipeline.aggregate or not (self.main or self.snap):
            rows["time"] = times.take(codes)
        return Placed(rows if keep.all() else {name: values[keep] for name, values in rows.items()}, strays)


def _over_whole_days(
    rows: RowArrays, starts: np.ndarray, calendar: Calendar
) -> tuple[RowArrays, np.ndarray, np.ndarray]:
    """Each row once for every period of its day, with the times and codes of those periods."""
    ends = to_utc(to_wall(starts, calendar.zone) + DAY, calendar.zone)
    repeated, periods = expand_ranges(calendar.periods(starts + 1), calendar.periods(ends + 1))
    distinct, codes = np.unique(periods, return_inverse=True)
    return {name: values[repeated] for name, values in rows.items()}, calendar.labels(distinct), codes
