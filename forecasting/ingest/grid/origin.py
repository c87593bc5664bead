"""What the feed's usual activity says of a period: whether it has been reported, or was lost."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from forecasting.panel.calendar import DAY, WEEK, Calendar, to_utc, to_wall

_CYCLES = 8
"""How many earlier weeks show what is usual."""
_SELDOM, _BUSY_SERIES, _BUSY_ROWS = 0.25, 2, 4
"""A time of the week is busy if this quantile of its earlier counts reaches so many series, or so many rows."""
_RECENT_PERIODS, _LASTING_PERIODS = 7, 56
_LATEST_PERIODS = 5000
"""The origin is looked for among this many reported periods, which bounds the work."""
_COMPARED_PERIODS, _CLEARLY_EARLIER = 28, 0.9


@dataclass(frozen=True)
class Activity:
    """Counts for each period from the calendar's `first` on."""

    calendar: Calendar
    first: int
    series: np.ndarray
    """How many series have a value."""
    rows: np.ndarray

    def origin(self, events: bool) -> int:
        """The position of the last period in which about as many series reported as usually do.

        That is two thirds of those in the last 7 reported periods and half of those in the last 56,
        or two thirds of those at the same time of the week. Rows of `events` come less evenly.
        """
        level = 0.25 if events else 0.5
        reported = np.flatnonzero(self.series)[-_LATEST_PERIODS:]
        counts = pd.Series(self.series[reported])
        recent, lasting = (
            counts.shift().rolling(n, min_periods=1).quantile(level).fillna(0)
            for n in (_RECENT_PERIODS, _LASTING_PERIODS)
        )
        enough = ((3 * counts >= 2 * recent) & (2 * counts >= lasting)).to_numpy()
        if self.calendar.span < WEEK:
            before = self._before(self.series, reported, reported)
            usual = _quantile(np.where(before > 0, before, np.nan), level)
            habitual = (before > 0).sum(axis=1) >= np.maximum(0.75 * (before >= 0).sum(axis=1), 2)
            enough = enough | (habitual & (3 * counts.to_numpy() >= 2 * usual))
        return int(reported[enough][-1])

    def is_always_silent(self, start: int) -> bool:
        """Whether the periods from `start` on have no rows, and had none at the same times of earlier weeks."""
        rest = np.arange(start, len(self.rows))
        before = self._before(self.rows, rest, np.full(len(rest), start))
        return not self.rows[start:].any() and bool((_quantile(before, 1) == 0).all())

    def outages(self, length: int) -> tuple[tuple[int, int], ...]:
        """Ranges with no rows at all, at times when the feed seldom has fewer than 2 series or 4 rows."""
        silent = np.flatnonzero(self.rows[:length] == 0)
        if not len(silent):
            return ()
        opens = np.diff(silent, prepend=-2) > 1
        run = np.cumsum(opens) - 1
        busy, sometimes = self.habits(silent, silent[opens][run])
        # A silence is an outage from its first busy time on. What comes later must not change what a cutoff knew.
        latest_busy_run = np.maximum.accumulate(np.where(busy, run, -1))
        lost = np.zeros(length + 2, bool)
        lost[1 + silent[(latest_busy_run == run) & sometimes]] = True
        return tuple((int(start), int(stop)) for start, stop in np.flatnonzero(np.diff(lost)).reshape(-1, 2))

    def habits(self, positions: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether the feed was busy at the same times of the weeks before `limits`, and whether it ever had rows."""
        rows, series = (self._before(counts, positions, limits) for counts in (self.rows, self.series))
        busy = (_quantile(series, _SELDOM) >= _BUSY_SERIES) | (_quantile(rows, _SELDOM) >= _BUSY_ROWS)
        return busy, _quantile(rows, 1) != 0

    def _before(self, counts: np.ndarray, positions: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """(positions, _CYCLES): counts at the same time of the weeks before `limits`; NaN before the data.

        In the data's first week, days stand in for weeks. Periods of a week or more look at the ones before them.
        """
        zone, before = self.calendar.zone, np.empty((len(positions), _CYCLES), np.float32)
        wall, limit, start = (
            to_wall(self.calendar.labels(self.first + at), zone) for at in (positions, limits, np.zeros(1, int))
        )
        cycle = np.where(limit - start >= WEEK, WEEK, DAY)
        for back in range(1, _CYCLES + 1):
            earlier = limits - back
            if self.calendar.span < WEEK:
                times = to_utc(wall - ((wall - limit) // cycle + back) * cycle, zone)
                earlier = self.calendar.periods(times) - self.first
            before[:, back - 1] = np.where(earlier >= 0, counts[np.clip(earlier, 0, len(counts) - 1)], np.nan)
        return before


def _quantile(values: np.ndarray, level: float) -> np.ndarray:
    """Each row's quantile, rounded down to one of its values; NaN for a row with none."""
    rank = (np.maximum((~np.isnan(values)).sum(axis=1) - 1, 0) * level).astype(int)
    return np.sort(values, axis=1)[np.arange(len(values)), rank]


def breaks_off(calendar: Calendar, times: np.ndarray) -> bool:
    """Whether the sorted `times` stop clearly earlier in their last period than in each of the periods before."""
    recent = np.arange(-_COMPARED_PERIODS, 1) + calendar.periods(times[-1:])[0]
    starts, ends = calendar.bounds(recent)
    last = times[
        np.maximum(
            np.searchsorted(times, ends, "right" if calendar.ends and calendar.unit == "clock" else "left") - 1, 0
        )
    ]
    covered = ((last - starts) / (ends - starts))[(starts <= last) & (last <= ends)]
    return len(covered) > 3 and bool(covered[-1] < _CLEARLY_EARLIER * covered[:-1].min())
