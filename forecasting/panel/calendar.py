"""Regular periods, numbered from 1970. Times are microseconds since then, in UTC unless they are called wall times."""

from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np
import pandas as pd

from forecasting.pipeline import MONTHS, WEEKDAYS
from forecasting.records import Record

SECOND = 10**6
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
NEVER = np.iinfo(np.int64).min
"""Stands for a missing time, as it does in numpy and pandas."""
Unit = Literal["clock", "day", "business_day", "month"]
_SPANS = {"clock": 1, "day": DAY, "business_day": DAY, "month": 2_629_746 * SECOND}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_micros(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(micros))


def to_index(times: np.ndarray, zone: str | None) -> pd.DatetimeIndex:
    """Times as users see them: in the zone, or without one."""
    index = pd.DatetimeIndex(times.astype("M8[us]"))
    return index.tz_localize("UTC").tz_convert(zone) if zone else index


def to_wall(times: np.ndarray, zone: str | None) -> np.ndarray:
    return to_index(times, zone).tz_localize(None).asi8 if zone else times


def to_utc(wall: np.ndarray, zone: str | None, early: bool = True, skipped: str = "shift_forward") -> np.ndarray:
    """Of a wall time that comes twice, the `early` one or the other; of one that never comes, the next that does."""
    if not zone:
        return wall
    return to_index(wall, None).tz_localize(zone, ambiguous=np.full(len(wall), early), nonexistent=skipped).asi8


class Calendar(Record):
    """Period `n` is labelled with the unit `n * step + phase`. The clock's unit is the microsecond."""

    unit: Unit
    step: int
    phase: int = 0
    zone: str | None = None
    steady: bool = False
    """Periods have one length, and ignore changes of the local clock."""
    ends: bool = False
    """Labels end their periods."""
    day: int = 1
    """The day of the month in labels; 31 is the last."""
    on_weekdays: bool = False
    """Monthly labels avoid weekends."""
    time_of_day: int = 0
    shifts: bool = False
    """The weekday has changed in the data, and may change again."""

    @property
    def span(self) -> int:
        """The length of a typical period."""
        return self.step * _SPANS[self.unit]

    @property
    def alias(self) -> str:
        """The nearest pandas alias."""
        if self.unit == "clock":
            sizes = {"h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
        elif self.unit == "month":
            business, side = "B" * self.on_weekdays, "E" if self.day == 31 else "S"
            anchor = MONTHS[self.phase % 12]
            sizes = {f"{business}Y{side}-{anchor}": 12, f"{business}Q{side}-{anchor}": 3, f"{business}M{side}": 1}
        elif self.unit == "business_day":
            sizes = {"B": 1}
        else:
            sizes = {"D": 1} if self.shifts else {f"W-{WEEKDAYS[self.phase % 7]}": 7, "D": 1}
        name, size = next((name, size) for name, size in sizes.items() if self.step % size == 0)
        return name if self.step == size else f"{self.step // size}{name}"

    def units(self, times: np.ndarray) -> np.ndarray:
        """The unit in which each time lies. A weekend belongs to the Friday before it."""
        wall = to_wall(times, self._clock_zone)
        if self.unit == "clock":
            return wall
        days = (wall // DAY).astype("M8[D]")
        if self.unit == "business_day":
            return np.busday_count("1970-01-01", np.busday_offset(days, 0, roll="backward"))
        if self.unit == "month" and self._label_follows:
            return (days - np.timedelta64(1, "D")).astype("M8[M]").astype(np.int64) + 1
        return days.astype("M8[M]" if self.unit == "month" else "M8[D]").astype(np.int64)

    def periods(self, times: np.ndarray, snap: bool = False) -> np.ndarray:
        """The period of each time. With `snap`, times are labels, which may be a little off their place."""
        slack = {"clock": self.step // 10, "day": (self.step - 1) // 2}.get(self.unit, 0) if snap else 0
        units = self.units(times) - self.phase
        return (units - slack + self.step - 1) // self.step if self.ends else (units + slack) // self.step

    def labels(self, periods: np.ndarray) -> np.ndarray:
        units = periods * self.step + self.phase
        wall = self._wall(units)
        if self.unit == "month":
            wall = np.minimum(wall + (self.day - 1) * DAY, self._wall(units + 1) - DAY)
        if self.on_weekdays:
            roll: Literal["backward", "forward"] = "backward" if self.day == 31 else "forward"
            wall = np.busday_offset((wall // DAY).astype("M8[D]"), 0, roll=roll).astype(np.int64) * DAY
        return to_utc(wall + self.time_of_day, self._clock_zone)

    def bounds(self, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """When each period starts, and when it is over."""
        first = periods * self.step + self.phase
        if self.ends:
            first = first - self.step + (not self._label_follows)
        # A Friday is over on Saturday, not when the next business day starts.
        over = self._wall(first + self.step - 1) + DAY if self.unit == "business_day" else self._wall(first + self.step)
        return to_utc(self._wall(first), self._clock_zone), to_utc(over, self._clock_zone)

    @property
    def _clock_zone(self) -> str | None:
        return None if self.steady else self.zone

    @property
    def _label_follows(self) -> bool:
        """A label that ends its period is the first moment after it, not the last day in it."""
        return self.ends and (self.unit == "clock" or (self.unit == "month" and self.day == 1))

    def _wall(self, units: np.ndarray) -> np.ndarray:
        if self.unit == "business_day":
            return np.busday_offset(np.datetime64(0, "D"), units, roll="forward").astype(np.int64) * DAY
        if self.unit == "month":
            return units.astype("M8[M]").astype("M8[us]").astype(np.int64)
        return units * _SPANS[self.unit]
