"""The periods that all shards of one dataset share."""

from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from forecasting.panel.calendar import Calendar, to_datetime, to_index
from forecasting.records import Record

Listing = Literal["events", "changes"]
"""What a covariate lists that has rows for only some periods. In the others it is zero, or keeps its value."""


class Grid(Record):
    """`length` periods of history from the calendar's period `first` on, and what holds for all series in them."""

    calendar: Calendar
    first: int
    length: int
    retire_after: int
    outages: tuple[tuple[int, int], ...] = ()
    """Ranges of positions in which the whole feed was absent, so that no rows do not mean zero."""
    delayed: tuple[tuple[int, int], ...] = ()
    """The positions that were an outage until their rows came, each with the first cutoff that saw any."""
    lagging: dict[str, int] = Field({}, exclude_if=lambda lagging: not lagging)
    """For each of several targets that ends before the origin, the position from which no series has it yet."""
    listings: dict[str, Listing] = {}
    """By covariate."""
    categorical: tuple[str, ...] = ()
    constant_weight: bool = False
    """All rows of a series have the same `weight`, which is therefore no amount to add up."""
    delay: int = 0
    """How long after its last period a backtest's forecast is made, in microseconds."""

    @property
    def frequency(self) -> str:
        return self.calendar.alias

    @property
    def origin(self) -> datetime:
        return self.times(np.array([self.length - 1]))[0].to_pydatetime()

    @property
    def observed_until(self) -> datetime:
        """The end of the origin's period, in UTC."""
        return to_datetime(self.bounds(np.array([self.length - 1]))[1][0])

    @property
    def period(self) -> timedelta:
        return timedelta(microseconds=self.calendar.span)

    def first_cutoffs(self, available: np.ndarray) -> np.ndarray:
        """For each time at which a row became available, the first cutoff that sees the row."""
        runs = self.bounds(np.arange(self.length - 1))[1] + self.delay
        return np.searchsorted(runs, available) + 1

    def times(self, positions: np.ndarray) -> pd.DatetimeIndex:
        return to_index(self.calendar.labels(self.first + positions.astype(np.int64)), self.calendar.zone)

    def bounds(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.calendar.bounds(self.first + positions.astype(np.int64))
