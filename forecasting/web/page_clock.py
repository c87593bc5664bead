"""One notation for all the times of a page."""

from datetime import datetime, timedelta
from typing import NamedTuple

from forecasting.report import words

_DAY, _MINUTE = timedelta(days=1), timedelta(minutes=1)


class PageClock(NamedTuple):
    """Its methods take the place of the templates' filters of the same names."""

    zone: str | None = None
    """The pipeline's. Without one, each time keeps its own."""
    period: timedelta = _DAY
    """Where it is shorter than a day, midnight is a time like any other."""

    def moment(self, time: datetime, clock: bool = True) -> str:
        return words.moment(time, clock or self.period < _DAY, self.zone, seconds=self.period < _MINUTE)

    def stretch(self, first: datetime, last: datetime) -> str:
        return words.stretch(first, last, clock=self.period < _DAY)
