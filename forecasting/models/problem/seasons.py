"""The seasonal periods of a panel: those of its calendar, and any other that the data shows clearly."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from forecasting.models.problem.autocorrelation import autocorrelation, detrend
from forecasting.models.problem.driven_season import is_driven
from forecasting.models.problem.repetition import (
    CLEAR_REPETITION,
    COMPARED_CYCLES,
    DOMINANT_REPETITION,
    LEAST_OVERLAP,
    OWN_SEASON_CYCLES,
    SAME_SEASON,
    exact_length,
    is_intermittent,
    own_seasons,
    repetition,
)
from forecasting.panel.panel import Panel

_DAYS = {"day": 1.0, "week": 7.0, "month": 30.44, "year": 365.25}
_LONGEST_SHORT_SEASON = 400
"""Every window holds several short seasons, so a longer one serves as a long season."""
_LONGEST_SHORT_YEAR = 24
"""A year of weeks or days is too long, and too uneven, to serve as the short season."""
_SEARCHED_PERIODS, _POOLED_CELLS = (2000, 200_000), 400_000
"""Bound the search for a season that all series share."""
_MEASURED_CYCLES = 20
"""The exact length of that season is measured on this many of the last cycles."""
_OWN_PERIODS, _OWN_CELLS = 4000, 500_000
"""Bound the tests of single series."""
_FEWEST_PERIODS, _HIDDEN_CYCLES = 16, 3
"""A season that no calendar has needs a history of this many periods, and this many cycles."""
_CLEAR_CORRELATION, _STANDARD_ERRORS = 0.4, 1.5
"""A season's autocorrelation exceeds the first by the second, and rises twice as far from the trough before it."""
_LEAD_OVER_KNOWN = 0.2
"""It must also beat that of every season of the calendar by this much."""
_LASTING_SHARE = 0.7
"""A season keeps this share of its correlation at twice its lag. The swing of an autoregression dies away."""
_NEAR_BEST = 0.9
"""The shortest lag with this share of the best correlation is taken, since multiples of a season peak too."""
_PEAK_WIDTH = 1.25
_RARE_OWN_SEASONS, _RARE_SEASON_CYCLES = 0.02, 10
"""Where a smaller share of the series has an own season, it may be chance, and must have been seen this often."""
_TEACHING_CYCLES = 2.5
"""With fewer cycles before its first cutoff, a backtest can neither teach a season nor show what it is worth."""
_WELL_TESTED_CYCLES = 10
_USEFUL_REPETITION = 0.2
"""A long season that explains less of the median series' variance is not worth the per-series models' time."""


class Seasons(NamedTuple):
    """The fields of `Problem` that have these names."""

    season: int
    long_seasons: tuple[int, ...]
    longest_own_season: int = 0
    removed_season: float | None = None
    dominant_season: float | None = None
    smooth_season: float | None = None


def _days_per_period(times: pd.DatetimeIndex, frequency: str) -> float:
    """The mean, so that five business days make a week."""
    grid = pd.date_range(times[0].tz_localize(None), periods=61, freq=frequency)
    return (grid[-1] - grid[0]) / pd.Timedelta(days=60)


def calendar_periods(panel: Panel) -> dict[str, float]:
    """The periods in each cycle of the calendar that holds at least two."""
    days = _days_per_period(panel.times, panel.frequency)
    return {cycle: length / days for cycle, length in _DAYS.items() if length / days > 1.9}


def _sample(target: np.ndarray, periods: int, cells: int) -> np.ndarray:
    """The last `periods` of evenly spaced series, with about `cells` values at most."""
    recent = target[:, -periods:]
    return recent[:: ceil(recent.size / cells)]


def _hidden_season(target: np.ndarray, known: list[int]) -> int | None:
    """The first high peak in the pooled autocorrelation, if it is well above that of every known season."""
    length = target.shape[1]
    if length < _FEWEST_PERIODS or not len(detrended := detrend(target)):
        return None
    correlation = autocorrelation(detrended) * length / np.arange(length, 0, -1)
    rise = correlation - np.minimum.accumulate(correlation)
    lags = np.arange(2, length // _HIDDEN_CYCLES + 1)
    peaks = lags[(correlation[lags] > correlation[lags - 1]) & (correlation[lags] >= correlation[lags + 1])]
    threshold = max([0, *(correlation[season] for season in known if season <= length // 2)]) + _LEAD_OVER_KNOWN
    threshold = max(threshold, _CLEAR_CORRELATION + _STANDARD_ERRORS / np.sqrt(detrended.size))
    lasting = correlation[2 * peaks] > _LASTING_SHARE * correlation[peaks]
    clear = peaks[lasting & (correlation[peaks] > threshold) & (rise[peaks] > 2 * _CLEAR_CORRELATION)]
    if not len(clear):
        return None
    first = clear[correlation[clear] > _NEAR_BEST * correlation[clear].max()][0]
    # Noise roughens a broad peak, whose top then lies a little beyond the first high lag.
    nearby = clear[(clear >= first) & (clear <= _PEAK_WIDTH * first)]
    season = int(nearby[correlation[nearby].argmax()])
    return None if any(abs(season - other) <= SAME_SEASON * other for other in known) else season


def _own_seasons(history: Panel, shared: int, known: Sequence[int]) -> np.ndarray:
    """The own season of each sampled series, or 0."""
    values = _sample(history.target, _OWN_PERIODS, _OWN_CELLS)
    return own_seasons(values, values.shape[1] // OWN_SEASON_CYCLES, shared, tuple(known))


def _shared_seasons(history: Panel, length: int) -> tuple[int, tuple[int, ...]]:
    """The short season (1 for none) and the long ones, for series of about `length` periods."""
    periods = calendar_periods(history)
    seasons = [round(count) for cycle, count in periods.items() if cycle != "month" and count < length - 1]
    # Among the last periods alone, a short season is not drowned by slow changes of the level.
    searched = sorted({min(periods, history.length) for periods in _SEARCHED_PERIODS})
    found = (_hidden_season(_sample(history.target, periods, _POOLED_CELLS), seasons) for periods in searched)
    if hidden := next(filter(None, found), None):
        hidden = exact_length(_sample(history.target, _MEASURED_CYCLES * hidden, _POOLED_CELLS), hidden)
        # Series with different seasons have a common multiple, which is the season of none of them.
        own = _own_seasons(history, 1, seasons)
        if (np.abs(own[own > 0] - hidden) > SAME_SEASON * hidden).sum() <= len(own) / 2:
            if hidden <= _LONGEST_SHORT_SEASON:
                return hidden, tuple(season for season in seasons if season > hidden)
            seasons = sorted([*seasons, hidden])
    if seasons and _can_be_short(seasons[0], periods):
        return seasons[0], tuple(seasons[1:])
    return 1, tuple(seasons)


def _can_be_short(season: int, periods: dict[str, float]) -> bool:
    return season <= _LONGEST_SHORT_SEASON and not season == round(periods.get("year", 0)) > _LONGEST_SHORT_YEAR


def _longest_own_season(history: Panel, length: int, season: int, long_seasons: tuple[int, ...]) -> int:
    own = _own_seasons(history, season, long_seasons)
    if (own > 0).mean() < _RARE_OWN_SEASONS:
        own = own[own * _RARE_SEASON_CYCLES <= length]
    return ceil(own.max(initial=0) * (1 + SAME_SEASON))


def find_seasons(history: Panel, declared: Sequence[int], length: int, backtest_length: int) -> Seasons:
    """For series of about `length` periods, of which the backtest's first cutoff knew `backtest_length`."""
    periods = calendar_periods(history)
    if declared:
        season, long_seasons = min(declared), tuple(sorted(set(declared))[1:])
        found = Seasons(season, long_seasons)
    else:
        season, long_seasons = _shared_seasons(history, length)
        found = Seasons(season, long_seasons, _longest_own_season(history, length, season, long_seasons))

    # A year has 52.18 weeks, and the fraction adds up over the years.
    exact = {round(count): count for count in periods.values()}
    repeated = [exact.get(each, each) for each in (season, *long_seasons) if 1 < each <= length / (1 + LEAST_OVERLAP)]
    if not repeated:
        return found
    longest = repeated[-1]
    untaught = backtest_length < _TEACHING_CYCLES * round(longest)

    def repetitions(period: float) -> np.ndarray:
        values = _sample(history.target, ceil(COMPARED_CYCLES * period), _OWN_CELLS)
        return np.nan_to_num(repetition(values, period, season))

    shares = repetitions(longest)
    if round(longest) == season:
        mostly_zeros = is_intermittent(history.target).mean() > 0.5
        doubted = untaught and (np.median(shares) > CLEAR_REPETITION or not mostly_zeros)
        return found._replace(removed_season=longest if doubted else None)
    if is_driven(history, longest):
        return found
    # The backtest of a long history holds many weeks, but seldom all of a year.
    rarely_tested = longest == periods.get("year") or length < _WELL_TESTED_CYCLES * longest
    if rarely_tested and np.median(shares) > (CLEAR_REPETITION if untaught else DOMINANT_REPETITION):
        return found._replace(removed_season=longest)
    if rarely_tested and (shares > DOMINANT_REPETITION).any():
        found = found._replace(dominant_season=longest)
    first_long = next(each for each in repeated if round(each) != season)
    if np.median(shares if first_long == longest else repetitions(first_long)) > _USEFUL_REPETITION:
        found = found._replace(smooth_season=first_long)
    return found
