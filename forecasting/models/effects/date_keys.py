"""What an effect can belong to, and the days on which that falls. Days are counted from 1970-01-01."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np
from dateutil.easter import easter

from forecasting.panel.public_holidays import DAY_IN_LIEU, named_holidays, year_of
from forecasting.records import Record

Kind = Literal[
    "event", "holiday", "any_holiday", "date", "week_of_year", "easter", "weekday_of_year", "weekday_of_month",
    "day_of_month", "days_to_month_end", "business_day", "business_days_to_month_end", "weekday", "day",
    "day_of_quarter", "days_to_quarter_end", "business_days_to_quarter_end",
]  # fmt: skip
Weekend = Literal["kept", "skipped", "friday_before", "monday_after"]
"""What becomes of a day that falls on a weekend."""

NO_CODE = np.iinfo(np.int64).min
LAST = 4
"""Among the weekdays of a month, 0 to 3 are the first to the fourth, and this is the last."""
_MARGIN_DAYS = 70
"""Days this far outside a panel can be moved into it, as Corpus Christi is from Easter."""
_THURSDAY, _SATURDAY = 3, 5


class DateKey(Record):
    """Stored with models, so a kind and its codes must keep their meaning."""

    kind: Kind
    code: int = 0
    """Which one of its kind: see `Days.coded`."""
    name: str = ""
    """Of an event or a holiday."""
    offset: int = 0
    """Days after it, or before it if negative."""
    weekend: Weekend = "kept"


def weekday_of(days: np.ndarray) -> np.ndarray:
    """Monday is 0."""
    return (days + _THURSDAY) % 7


def moved(days: np.ndarray, offset: int, weekend: Weekend) -> np.ndarray:
    """Where each day's effect falls; NO_CODE where it has none."""
    days = days + offset
    if weekend == "kept":
        return days
    weekday = weekday_of(days)
    instead = {"skipped": NO_CODE, "friday_before": days - weekday + _SATURDAY - 1, "monday_after": days - weekday + 7}
    return np.where(weekday < _SATURDAY, days, instead[weekend])


class Days:
    """The days from `first` up to `stop`, and a margin around them."""

    def __init__(self, first: int, stop: int) -> None:
        self.days = np.arange(first - _MARGIN_DAYS, stop + _MARGIN_DAYS)
        self.years = year_of(self.days[0]), year_of(self.days[-1])
        self._dates = self.days.astype("M8[D]")
        self._months = self._dates.astype("M8[M]")
        self._next_dates = self._dates + np.timedelta64(1, "D")
        self._next_months = self._months + np.timedelta64(1, "M")
        self._month = self._months.astype(np.int64) % 12 + 1
        self._since_start = (self._dates - self._months).astype(np.int64)
        self._to_end = (self._next_months - self._dates).astype(np.int64) - 1
        self._weekday = weekday_of(self.days)
        self._coded: dict[Kind, tuple[np.ndarray, np.ndarray]] = {}

    def coded(self, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
        """Days and their codes. A day may have none, or two, as the fourth Monday that is also the last has."""
        ways: dict[Kind, Callable[[], list[np.ndarray]]] = {
            "date": lambda: [100 * self._month + self._since_start + 1],
            "week_of_year": lambda: [self._week_of_year()],
            "easter": lambda: [np.where(np.isin(self.days, self._easters), 0, NO_CODE)],
            "weekday_of_month": lambda: self._weekdays(0),
            "weekday_of_year": lambda: self._weekdays(100 * self._month),
            "day_of_month": lambda: [self._since_start + 1],
            "days_to_month_end": lambda: [self._to_end],
            "business_day": lambda: [self._business_days(self._months, self._next_dates)],
            "business_days_to_month_end": lambda: [self._business_days(self._next_dates, self._next_months)],
            "day_of_quarter": lambda: [self._in_month_of_quarter(1, "day_of_month")],
            "days_to_quarter_end": lambda: [self._in_month_of_quarter(3, "days_to_month_end")],
            "business_days_to_quarter_end": lambda: [self._in_month_of_quarter(3, "business_days_to_month_end")],
            "weekday": lambda: [self._weekday],
            "day": lambda: [np.zeros_like(self.days)],
        }
        if kind not in self._coded:
            codes = np.stack(ways[kind]())
            self._coded[kind] = np.broadcast_to(self.days, codes.shape)[codes != NO_CODE], codes[codes != NO_CODE]
        return self._coded[kind]

    def holidays(self, places: str) -> dict[str, np.ndarray]:
        return named_holidays(places, *self.years) if places else {}

    def of(self, key: DateKey, places: str = "") -> np.ndarray:
        """The days on which a key other than an event falls, for series that keep the holidays of `places`."""
        if key.kind in ("holiday", "any_holiday"):
            named = self.holidays(places)
            names = named.keys() & {key.name} if key.kind == "holiday" else named.keys() - {DAY_IN_LIEU}
            days = np.unique(np.array([day for name in names for day in named[name]], np.int64))
        else:
            days, codes = self.coded(key.kind)
            days = days[codes == key.code]
        return moved(days, key.offset, key.weekend)

    @cached_property
    def _easters(self) -> np.ndarray:
        years = range(max(self.years[0], 1), self.years[1] + 1)
        return np.array([easter(year) for year in years], "M8[D]").astype(np.int64)

    def _week_of_year(self) -> np.ndarray:
        """The ISO week's number, on its Thursday."""
        number = (self._dates - self._dates.astype("M8[Y]")).astype(np.int64) // 7 + 1
        return np.where(self._weekday == _THURSDAY, number, NO_CODE)

    def _weekdays(self, hundreds: np.ndarray | int) -> list[np.ndarray]:
        """The tens say which one in the month, and the units which weekday."""
        ordinal, rest = self._since_start // 7, hundreds + self._weekday
        from_start = np.where(ordinal < LAST, 10 * ordinal + rest, NO_CODE)
        return [from_start, np.where(self._to_end < 7, 10 * LAST + rest, NO_CODE)]

    def _in_month_of_quarter(self, position: int, monthly_kind: Kind) -> np.ndarray:
        """The codes of `monthly_kind`, only in the month at `position` (1 to 3) of each quarter."""
        days, codes = self.coded(monthly_kind)
        by_day = np.full(len(self.days), NO_CODE)
        by_day[days - self.days[0]] = codes
        return np.where((self._month - position) % 3 == 0, by_day, NO_CODE)

    def _business_days(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        counts = np.busday_count(start.astype("M8[D]"), stop.astype("M8[D]"))
        return np.where(self._weekday < _SATURDAY, counts, NO_CODE)
