"""The seasonal periods of a panel: those of its calendar, and any other that the data shows clearly."""

import numpy as np
import pandas as pd

from forecasting.models.problem.autocorrelation import autocorrelation, detrend
from forecasting.panel.panel import Panel

_DAYS = {"day": 1.0, "week": 7.0, "month": 30.44, "year": 365.25}
_LONGEST_SHORT_SEASON = 300
_CLEAR_CORRELATION = 0.4


def _days_per_period(times: pd.DatetimeIndex, frequency: str) -> float:
    """The mean, so that five business days make a week."""
    grid = pd.date_range(times[0].tz_localize(None), periods=61, freq=frequency)
    return (grid[-1] - grid[0]) / pd.Timedelta(days=60)


def calendar_periods(panel: Panel) -> dict[str, float]:
    """The periods in each cycle of the calendar that holds at least two."""
    days = _days_per_period(panel.times, panel.frequency)
    return {cycle: length / days for cycle, length in _DAYS.items() if length / days > 1.9}


def _hidden_season(target: np.ndarray, known: list[int]) -> int | None:
    """The first high peak in the pooled autocorrelation, if it is well above that of every known season."""
    values = target[:: -(-len(target) // 200), -2000:]
    length = values.shape[1]
    if length < 16:
        return None
    detrended = detrend(values)
    if not len(detrended):
        return None
    correlation = autocorrelation(detrended) * length / np.arange(length, 0, -1)
    rise = correlation - np.minimum.accumulate(correlation)
    lags = np.arange(2, min(length // 3 + 1, _LONGEST_SHORT_SEASON))
    peaks = lags[(correlation[lags] > correlation[lags - 1]) & (correlation[lags] >= correlation[lags + 1])]
    bar = max([0, *(correlation[season] for season in known if season <= length // 2)]) + 0.2
    bar = max(bar, _CLEAR_CORRELATION + 1.5 / np.sqrt(detrended.size))
    # A season repeats; the swing of an autoregression dies away.
    lasting = correlation[2 * peaks] > 0.7 * correlation[peaks]
    clear = peaks[lasting & (correlation[peaks] > bar) & (rise[peaks] > 2 * _CLEAR_CORRELATION)]
    if not len(clear):
        return None
    season = int(clear[correlation[clear] > 0.9 * correlation[clear].max()][0])
    return None if any(abs(season - other) <= 0.05 * other for other in known) else season


def find_seasons(history: Panel, length: int) -> tuple[int, tuple[int, ...]]:
    """The short season (1 for none) and the long ones, for series of about `length` periods."""
    periods = calendar_periods(history)
    seasons = [round(count) for cycle, count in periods.items() if cycle != "month" and count < length - 1]
    if hidden := _hidden_season(history.target, seasons):
        return hidden, tuple(season for season in seasons if season > hidden)
    # A year of weeks or days is too long, and too uneven, to fold the context by.
    yearly = round(periods.get("year", 0))
    if seasons and seasons[0] <= _LONGEST_SHORT_SEASON and not (seasons[0] == yearly > 24):
        return seasons[0], tuple(seasons[1:])
    return 1, tuple(seasons)
