"""The seasonal periods of a panel: those of its calendar, and any other that the data shows clearly."""

from math import ceil

import numpy as np
import pandas as pd

from forecasting.models.problem.autocorrelation import autocorrelation, detrend
from forecasting.panel.panel import Panel

_DAYS = {"day": 1.0, "week": 7.0, "month": 30.44, "year": 365.25}
_LONGEST_SHORT_SEASON = 300
_LONGEST_SHORT_YEAR = 24
"""A year of weeks or days is too long, and too uneven, to serve as the short season."""
_SAMPLED_SERIES, _SAMPLED_PERIODS = 200, 2000
_FEWEST_PERIODS = 16
_CLEAR_CORRELATION, _STANDARD_ERRORS = 0.4, 1.5
"""A season's autocorrelation exceeds the first by the second, and rises twice as far from the trough before it."""
_LEAD_OVER_KNOWN = 0.2
"""It must also beat that of every season of the calendar by this much."""
_LASTING_SHARE = 0.7
"""A season keeps this share of its correlation at twice its lag. The swing of an autoregression dies away."""
_NEAR_BEST = 0.9
"""The shortest lag with this share of the best correlation is taken, since multiples of a season peak too."""
_SAME_SEASON = 0.05
"""Lengths that differ by no more than this share are one season."""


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
    values = target[:: ceil(len(target) / _SAMPLED_SERIES), -_SAMPLED_PERIODS:]
    length = values.shape[1]
    if length < _FEWEST_PERIODS:
        return None
    detrended = detrend(values)
    if not len(detrended):
        return None
    correlation = autocorrelation(detrended) * length / np.arange(length, 0, -1)
    rise = correlation - np.minimum.accumulate(correlation)
    lags = np.arange(2, min(length // 3 + 1, _LONGEST_SHORT_SEASON))
    peaks = lags[(correlation[lags] > correlation[lags - 1]) & (correlation[lags] >= correlation[lags + 1])]
    threshold = max([0, *(correlation[season] for season in known if season <= length // 2)]) + _LEAD_OVER_KNOWN
    threshold = max(threshold, _CLEAR_CORRELATION + _STANDARD_ERRORS / np.sqrt(detrended.size))
    lasting = correlation[2 * peaks] > _LASTING_SHARE * correlation[peaks]
    clear = peaks[lasting & (correlation[peaks] > threshold) & (rise[peaks] > 2 * _CLEAR_CORRELATION)]
    if not len(clear):
        return None
    season = int(clear[correlation[clear] > _NEAR_BEST * correlation[clear].max()][0])
    return None if any(abs(season - other) <= _SAME_SEASON * other for other in known) else season


def find_seasons(history: Panel, length: int) -> tuple[int, tuple[int, ...]]:
    """The short season (1 for none) and the long ones, for series of about `length` periods."""
    periods = calendar_periods(history)
    seasons = [round(count) for cycle, count in periods.items() if cycle != "month" and count < length - 1]
    if hidden := _hidden_season(history.target, seasons):
        return hidden, tuple(season for season in seasons if season > hidden)
    yearly = round(periods.get("year", 0))
    if seasons and seasons[0] <= _LONGEST_SHORT_SEASON and not (seasons[0] == yearly > _LONGEST_SHORT_YEAR):
        return seasons[0], tuple(seasons[1:])
    return 1, tuple(seasons)
