"""The frequency and the horizon that `init` proposes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.grid.frequency import find_calendar, plausible_range, without_stray_weekends
from forecasting.panel.calendar import DAY, HOUR, MINUTE, NEVER, Calendar
from forecasting.pipeline import Pipeline

_STEPS = {"min": MINUTE, "5min": 5 * MINUTE, "15min": 15 * MINUTE, "h": HOUR, "D": DAY}
_MOST_PERIODS = 100_000
_HORIZONS = {DAY: 28, 7 * DAY: 13, 31 * DAY: 12, 92 * DAY: 4}
"""By the length of a period. Shorter ones get a day, in at most _MOST_STEPS_IN_A_DAY steps, and years get 3."""
_MOST_STEPS_IN_A_DAY = 96
_BARE = Pipeline(name="draft", source=Source(uri="."), time=("time",), target="target", horizon=1)


class Timing(NamedTuple):
    horizon: int
    frequency: str
    regular: bool
    """The times name periods. Otherwise they are moments, and a period may hold several."""

    @property
    def keys(self) -> dict[str, int | str]:
        return {"horizon": self.horizon, "frequency": self.frequency}


def _plausible(times: np.ndarray) -> np.ndarray:
    distinct = np.unique(times[times != NEVER])
    if len(distinct) < 2:
        raise DataRefused("The data holds fewer than two times, so it shows no frequency. Give a longer history.")
    low, high = plausible_range(distinct)
    return distinct[(low <= distinct) & (distinct <= high)]


def regular_calendar(times: np.ndarray, several: bool) -> Calendar | None:
    """The calendar that the times follow, if they do. A time may have `several` rows."""
    times = without_stray_weekends(_BARE, _plausible(times), None)
    try:
        calendar = find_calendar(_BARE.model_copy(update={"aggregate": "sum" if several else None}), times)
    except DataRefused:
        return None
    return calendar if calendar.span >= MINUTE or len(times) * calendar.span > 0.9 * np.ptp(times) else None


def propose_timing(times: np.ndarray, series: np.ndarray, several: bool = False) -> Timing:
    length = np.ptp(_plausible(times))
    if calendar := regular_calendar(times, several):
        frequency, span = calendar.alias, calendar.span
    else:
        # The shortest step in which a series has a reading or two.
        gap = 1.5 * pd.Series(times).sort_values().groupby(pd.Series(series)).diff().median()
        frequency = next((name for name, step in _STEPS.items() if step >= max(gap, length / _MOST_PERIODS)), "D")
        span = _STEPS[frequency]
    usual = next((steps for period, steps in _HORIZONS.items() if span <= period), 3)
    if span < DAY:
        usual = min(DAY // span, _MOST_STEPS_IN_A_DAY)
    # A backtest needs a history of some four horizons.
    return Timing(int(max(min(usual, length // span // 4), 1)), frequency, calendar is not None)
