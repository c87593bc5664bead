"""A panel as the table in which effects are measured, and how much of a key each of its periods holds."""

from typing import NamedTuple

import numpy as np

from forecasting.models.effects.date_keys import DateKey, Days
from forecasting.panel.calendar import DAY, to_wall
from forecasting.panel.panel import Panel, expand_ranges
from forecasting.panel.spans import touched_periods

YEAR_DAYS = 365.2425
_MONTH_DAYS = YEAR_DAYS / 12
_SHORTEST_MONTH = 28
_MOST_SLOTS = 24
"""Within a day, each hour has an effect of its own."""
_FEWEST_DAYS = 7
"""A shorter history of sub-daily periods is not laid out by days."""
_FEWEST_CYCLES = 2.5
"""Like is compared with like, such as Mondays with Mondays, once the history has this many weeks or years."""


class Exposure(NamedTuple):
    """How many days of a date each period holds, or the share of it that an event covers."""

    positions: np.ndarray
    """The periods, or the columns, that hold any, in order."""
    amounts: np.ndarray
    """(series or rows, positions), or (1, positions) if it is the same for all."""


class DayGrid:
    """A column is a period and a row is a series. In sub-daily data, a column is a day and a row is a series' hour."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.bounds = panel, panel.bounds
        zone = str(panel.times.tz) if panel.times.tz else None
        starts, lasts = to_wall(self.bounds[0], zone), to_wall(self.bounds[1] - 1, zone)
        self.period_days = float(np.mean(self.bounds[1] - self.bounds[0])) / DAY
        self.monthly = self.period_days >= _SHORTEST_MONTH + 1
        """Periods are whole months, which hold the same dates every year."""
        sub_daily = self.period_days < 0.9
        self.by_day = sub_daily and starts[panel.length - 1] - starts[0] >= _FEWEST_DAYS * DAY
        self.slots = min(round(1 / self.period_days), _MOST_SLOTS) if self.by_day else 1
        first_days = starts // DAY
        self.period_dates = first_days, first_days + 1 if sub_daily else (lasts + 1 + DAY // 2) // DAY
        """Each period's first local day, and the day after its last."""
        self.days = Days(int(first_days[0]), int(self.period_dates[1][-1]))
        self._cells = np.arange(len(starts))
        self.column_dates = self.period_dates
        if self.by_day:
            # The hour that comes twice when the clocks go back stays in one cell.
            self._cells = np.maximum.accumulate((starts - first_days[0] * DAY) * self.slots // DAY)
            every_day = np.arange(first_days[0], first_days[-1] + 1)
            self.column_dates = every_day, every_day + 1
        self.length = int(self._cells[panel.length - 1]) // self.slots + 1
        """Columns of history."""
        self.column_days = 1.0 if self.by_day else self.period_days
        self.cycle = self._cycle()
        """The columns after which like follows like."""

    def _cycle(self) -> int:
        if self.monthly:
            cycle = max(round(YEAR_DAYS / self.period_days), 1)
        else:
            cycle = 5 if self.panel.frequency == "B" else 7 if round(self.column_days, 1) == 1 else 1
        return cycle if self.length >= _FEWEST_CYCLES * cycle else 1

    def values(self) -> np.ndarray:
        """(rows, length): the target."""
        target = self.panel.target
        if not self.by_day:
            return target
        periods, present = np.arange(self.panel.length), ~np.isnan(target)
        (columns, sums), (_, counts) = (self._summed(periods, part) for part in (np.nan_to_num(target), 1.0 * present))
        values = np.full((len(sums), self.length), np.nan)
        values[:, columns] = sums / np.where(counts > 0, counts, np.nan)
        return values

    def in_columns(self, exposure: Exposure) -> Exposure:
        """The part of an exposure by periods that lies in the history, by columns."""
        count = np.searchsorted(exposure.positions, self.panel.length)
        periods, amounts = exposure.positions[:count], exposure.amounts[:, :count]
        if not self.by_day or not count:
            return Exposure(periods, amounts[:1] if self.by_day else amounts)
        cells = self._cells[periods]
        sizes = np.searchsorted(self._cells, cells, "right") - np.searchsorted(self._cells, cells)
        columns, amounts = self._summed(periods, amounts / sizes)
        return Exposure(columns, np.tile(amounts, (self.panel.series * self.slots // len(amounts), 1)))

    def in_periods(self, by_row: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """(series, periods), or (series, 1) if all are alike: a value of each row, in that row's periods."""
        by_slot = by_row.reshape(-1, self.slots)
        return by_slot if self.slots == 1 else by_slot[:, self._cells[periods] % self.slots]

    def _summed(self, periods: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns of `periods`, and (rows, those columns): the sum of `values` (series, periods) in each cell."""
        cells, starts = np.unique(self._cells[periods], return_index=True)
        columns, positions = np.unique(cells // self.slots, return_inverse=True)
        sums = np.zeros((len(values), self.slots, len(columns)))
        sums[:, cells % self.slots, positions] = np.add.reduceat(values, starts, axis=1)
        return columns, sums.reshape(-1, len(columns))

    def exposure(self, key: DateKey) -> Exposure:
        """By periods, in the history and after it."""
        if key.kind == "event":
            return self._event_exposure(key.name)
        places, place_of = np.array([""]), None
        if key.kind in ("holiday", "any_holiday") and self.panel.places is not None:
            places, place_of = np.unique(self.panel.places, return_inverse=True)
        held = []
        for place in places.tolist():
            days = self.days.of(key, place)
            held.append(expand_ranges(*touched_periods(days, days + 1, self.period_dates))[1])
        periods = np.unique(np.concatenate(held))
        amounts = np.array([np.bincount(np.searchsorted(periods, own), minlength=len(periods)) for own in held], float)
        if key.kind in ("day", "weekday"):
            # Only the days beyond an average month's count, so that the level stays what it is.
            share = 1 / 7 if key.kind == "weekday" else 1 if key.weekend == "kept" else 5 / 7
            amounts -= share * _MONTH_DAYS * round(self.period_days / _MONTH_DAYS)
        return Exposure(periods, amounts[place_of] if len(places) > 1 else amounts)

    def _event_exposure(self, name: str) -> Exposure:
        if (spans := self.panel.spans.get(name)) is None:
            return Exposure(np.zeros(0, int), np.zeros((1, 0)))
        owners, held = expand_ranges(*touched_periods(spans["start"], spans["stop"], self.bounds))
        starts, stops = self.bounds[0][held], self.bounds[1][held]
        overlap = np.minimum(stops, spans["stop"][owners]) - np.maximum(starts, spans["start"][owners])
        periods, positions = np.unique(held, return_inverse=True)
        amounts = np.zeros((self.panel.series, len(periods)))
        np.add.at(amounts, (spans["series"][owners], positions), overlap / (stops - starts))
        return Exposure(periods, amounts.clip(max=1))
