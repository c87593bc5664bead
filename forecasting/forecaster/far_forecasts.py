"""Forecasts that their series' own history rules out."""

from datetime import timedelta

import numpy as np

from forecasting.panel.durations import a_year_before, period_length, periods_in, usual_cycle
from forecasting.panel.excused import BEYOND_EXCUSE, excused_periods
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import CLOSED, Panel

FAR_SPREADS = 3
"""A step is far if it leaves the range of the last _RANGE_PERIODS by this many times the range's width."""
LEAP, COLLAPSE = 2, 3
"""A forecast is also far if its mean is this many times above or below every recent level, and last year's."""
_RANGE_PERIODS, _RANGE_SPAN = 400, timedelta(days=400)
"""The range covers both, so that hourly data too has seen last month's end and last year's peak."""
_NARROWEST_RANGE = 0.25
"""As a share of the level, so that a nearly constant series has some room."""
_RECENT, _RECENT_PERIODS = timedelta(days=63), 13
"""Recent levels are those of this span, which holds two ends of a month, and of this many periods at least."""
_ENOUGH_TO_JUDGE = 8
_UNTRIED = 1.5
"""A model can only guess what a price does that is this many times the highest it has seen."""


def find_far(panel: Panel, mean: np.ndarray, gap: int) -> np.ndarray:
    """(series,): whether the forecast `mean` leaves the range of the history, collapses or leaps."""
    closed = panel.during(CLOSED)[:, panel.length + gap :][:, : mean.shape[1]]
    leaves = _leaves_the_range(panel, np.where(closed, np.nan, mean), gap)
    return leaves | _collapses_or_leaps(panel, mean, gap)


def _leaves_the_range(panel: Panel, mean: np.ndarray, gap: int) -> np.ndarray:
    """Whether a series' forecast leaves its recent range by several times that range's width."""
    reach = gap + mean.shape[1]
    recent = panel.target[:, -max(_RANGE_PERIODS, periods_in(_RANGE_SPAN, panel), 3 * reach) :]
    seen = np.isfinite(recent).sum(axis=1)
    low, high = np.fmin.reduce(recent, axis=1), np.fmax.reduce(recent, axis=1)
    spread = np.maximum(high - low, _NARROWEST_RANGE * np.maximum(np.abs(low), np.abs(high)))
    # A trend may go on for as long as the forecast does.
    room = FAR_SPREADS * spread * np.maximum(1, reach / np.maximum(seen, 1))
    # A series may meet for the first time an event whose size the others have shown.
    in_event = panel.during(*panel.events)[:, panel.length + gap : panel.length + reach]
    mean = np.where(in_event & (np.abs(mean) < BEYOND_EXCUSE * np.fmax(-low, high)[:, None]), np.nan, mean)
    outside = (np.fmin.reduce(mean, axis=1) < low - room) | (np.fmax.reduce(mean, axis=1) > high + room)
    return outside & (seen >= _ENOUGH_TO_JUDGE) & (spread > 0)


def _levels(values: np.ndarray, width: int) -> np.ndarray:
    """(series, levels): the mean of each `width` periods in a row, of those that have a value."""
    sums, counts = (
        np.cumsum(np.pad(part, ((0, 0), (1, 0))), axis=1) for part in (np.nan_to_num(values), ~np.isnan(values))
    )
    counts = counts[:, width:] - counts[:, :-width]
    return (sums[:, width:] - sums[:, :-width]) / np.where(counts > 0, counts, np.nan)


def _collapses_or_leaps(panel: Panel, mean: np.ndarray, gap: int) -> np.ndarray:
    """Whether a forecast's level is one that neither the last weeks, a trend, a season nor an event explains."""
    reach, target = gap + mean.shape[1], panel.target
    width = min(mean.shape[1], usual_cycle(panel), panel.length)
    span = max(periods_in(_RECENT, panel), _RECENT_PERIODS, 2 * reach)
    recent = _levels(target[:, -span:], width)
    growth = np.ones(panel.series)
    np.divide(recent[:, -1], earlier := recent[:, -min(reach + 1, recent.shape[1])], out=growth, where=earlier > 0)
    ahead = a_year_before(panel.times[panel.length + gap :], panel.times[: panel.length], period_length(panel))
    seasons = [mean_of(target[:, way[way >= 0]], 1) for way in ahead]
    levels = np.column_stack([recent, recent[:, -1] * growth, *seasons])
    low, high = np.fmin.reduce(levels, axis=1), np.fmax.reduce(levels, axis=1)

    # Near zero, as with temperatures, one ordinary change is a large factor.
    usual_change = mean_of(np.abs(target[:, -span:][:, width:] - target[:, -span:][:, :-width]), 1)
    floor, ceiling = np.fmin(low / COLLAPSE, low - usual_change), np.fmax(LEAP * high, high + usual_change)

    judged = (low >= 0) & ((target[:, -span:] > 0).sum(axis=1) >= _ENOUGH_TO_JUDGE)
    level = mean.mean(axis=1)
    far = judged & ((level < floor) | (level > ceiling))
    rows = np.flatnonzero(far)
    candidates = panel.select(rows)
    excused = excused_periods(candidates, panel.length + gap, panel.length + reach)
    untried = _untried_steps(candidates, gap)[:, : mean.shape[1]]
    collapses = mean_of(np.where(excused & ~untried, np.nan, mean[rows]), 1) < floor[rows]
    far[rows] = collapses | (mean_of(np.where(excused, np.nan, mean[rows]), 1) > ceiling[rows])
    return far


def _untried_steps(panel: Panel, gap: int) -> np.ndarray:
    """(series, steps): where a covariate that is always positive, as a price is, lies well above all its history."""
    untried = np.zeros((panel.series, len(panel.times) - panel.length - gap), bool)
    for name in panel.future.keys() - panel.categorical:
        history, ahead = panel.future[name][:, : panel.length], panel.future[name][:, panel.length + gap :]
        low, high = (extreme.reduce(history, axis=1)[:, None] for extreme in (np.fmin, np.fmax))
        untried |= (low > 0) & (ahead > _UNTRIED * high)
    return untried
