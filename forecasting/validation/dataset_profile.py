"""The figures by which one dataset is compared with the last accepted one."""

from datetime import datetime, timedelta
from typing import NamedTuple

import pandas as pd
from pydantic import Field

from forecasting.forecaster.named_series import Departures
from forecasting.records import Stored
from forecasting.validation.series_sample import KEY_SEPARATOR, RecentValues


class DatasetProfile(Stored):
    """The figures of a whole dataset."""

    dataset: str
    as_of: datetime
    meaning: str
    """Profiles are comparable only where this is equal."""
    period: timedelta
    periods: int
    observed_until: datetime
    rows: int
    set_aside: int
    observations: int
    held_back: int
    """The rows after the origin, in periods that too few series have reported."""
    missing_share: float
    """Of the periods between each series' first and last observation."""
    blank_share: float
    """The part of that which is due to rows that came without a value."""
    jumps: tuple[str, ...]
    """The periods with a jump in scale, or nearly one."""
    trusted: tuple[str, ...] = ()
    """The recent periods in which a person has accepted a change."""
    left: Departures = Departures()
    by_target: dict[str, "DatasetProfile"] = Field({}, exclude_if=lambda profiles: not profiles)
    """The figures of each of several targets."""


class Baseline(NamedTuple):
    profile: DatasetProfile
    series: pd.DataFrame
    """Of the summary, at least the columns that are stored."""
    recent: RecentValues | None = None
    """None in a baseline of the first release."""

    def of_target(self, name: str) -> "Baseline":
        """The part that is about one of several targets. Its name is the last of a series' ids."""
        own = (KEY_SEPARATOR + self.series["series"]).str.endswith(KEY_SEPARATOR + name)
        return Baseline(self.profile.by_target[name], self.series[own], self.recent)
