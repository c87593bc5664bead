"""How closely each series repeats itself: at one given lag, and at the lag that suits it best."""

import numpy as np

from forecasting.models.problem.autocorrelation import less_line
from forecasting.panel.missing import mean_of

OWN_SEASON_CYCLES = 5
"""A season of a series' own must have been seen this often."""
SAME_SEASON = 0.05
"""Lengths that differ by no more than this share are one season."""
COMPARED_CYCLES = 5
"""Repetition is measured on this many of the last cycles."""
_INTERMITTENT_ZEROS = 0.25
_FEWEST_PAIRS = 24
"""Fewer pairs of values could match by chance."""
_CLEAR_DIP = 0.4
"""At a series' own season, squared changes fall below this share of their mean over all shorter lags."""
_LASTING_CYCLES, _LASTING_DIP = 3, 0.55
"""Three cycles on, they still dip to this share of their mean there. An autoregression's swing dies away."""
_LEAD_OVER_SHARED = 0.5
"""Squared changes over an own season are below this share of those over the season that all series share."""
_NEAR_BEST, _NEGLIGIBLE = 1.5, 0.02
"""The shortest lag within this factor of the deepest dip, plus this much, is taken, since multiples dip too."""
_ALIGNED_CYCLES = 8
"""A season's exact length is the one that lines up this many cycles best."""
LEAST_OVERLAP = 1 / 3
"""This share of a cycle must have been seen twice, to tell whether it repeats."""
CLEAR_REPETITION, DOMINANT_REPETITION = 0.5, 0.8
"""The shares of a series' variance that a season explains where anyone would see it, and where little else matters."""


def is_intermittent(values: np.ndarray) -> np.ndarray:
    """Along the last axis: whether over a quarter of the values are zero."""
    return (values == 0).sum(-1) > _INTERMITTENT_ZEROS * (~np.isnan(values)).sum(-1)


def _variogram(values: np.ndarray, lags: int) -> np.ndarray:
    """(series, lags + 1): the mean squared change over each lag from 0. NaN where too few pairs show it."""
    present, centred = ~np.isnan(values), np.nan_to_num(less_line(values))
    size = 1 << (max(values.shape[1], lags) + lags).bit_length()
    seen, plain, squared = (np.fft.rfft(part, size) for part in (present.astype(float), centred, centred**2))
    pairs = np.fft.irfft(np.abs(seen) ** 2)[:, : lags + 1].round()
    sums = 2 * np.fft.irfft((seen.conj() * squared).real - np.abs(plain) ** 2)[:, : lags + 1]
    # The floor outweighs rounding errors, so that a straight line shows no dips.
    floor = 1e-9 * mean_of(centred**2, 1)[:, None] + 1e-20 * mean_of(values**2, 1)[:, None] + 1e-300
    return np.maximum(sums / np.where(pairs >= _FEWEST_PAIRS, pairs, np.nan), floor)


def exact_length(values: np.ndarray, season: int) -> int:
    """The length near `season` at which the series repeat most closely over several cycles.

    From one cycle to the next, 360 periods can hardly be told from 361. Eight cycles on, the error is eight periods.
    """
    slack = int(SAME_SEASON * season)
    lengths = np.arange(season - slack, season + slack + 1)
    cycles = np.arange(1, np.clip(values.shape[1] // (2 * lengths[-1]), 1, _ALIGNED_CYCLES) + 1)
    variogram = _variogram(values, int(cycles[-1] * lengths[-1]))
    changes = variogram[:, cycles[:, None] * lengths] / mean_of(variogram, 1)[:, None, None]
    misfits = mean_of(changes, (0, 1))
    return season if np.isnan(misfits).any() else int(lengths[misfits.argmin()])


def own_seasons(values: np.ndarray, longest: int, shared: int, known: tuple[int, ...]) -> np.ndarray:
    """(series,): each series' own season, up to `longest`. 0 for none, or if `shared` or one of `known` covers it.

    This is YIN, the method that finds the pitch of a sound. A wandering level does not mislead it.
    """
    if longest < 2:
        return np.zeros(len(values), int)
    variogram = _variogram(values, max(_LASTING_CYCLES * longest, shared))
    lags = np.arange(1, longest + 2)
    changes = variogram[:, lags]
    dips = changes * lags / np.cumsum(changes, axis=1)
    lowest_nearby = (dips[:, 1:-1] < dips[:, :-2]) & (dips[:, 1:-1] <= dips[:, 2:])
    lags, changes, dips = lags[1:-1], changes[:, 1:-1], dips[:, 1:-1]
    seen_enough = OWN_SEASON_CYCLES * lags <= (~np.isnan(values)).sum(1, keepdims=True)
    dips = np.where(lowest_nearby & seen_enough & (dips < _CLEAR_DIP), dips, np.inf)
    best = (dips <= _NEAR_BEST * dips.min(1, keepdims=True) + _NEGLIGIBLE).argmax(1)
    rows, seasons = np.arange(len(values)), lags[best]
    found = np.isfinite(dips[rows, best])
    totals, later = np.cumsum(variogram, axis=1), _LASTING_CYCLES * seasons
    found &= ~(variogram[rows, later] * seasons > _LASTING_DIP * (totals[rows, later] - totals[rows, later - seasons]))
    if shared > 1:
        found &= changes[rows, best] < _LEAD_OVER_SHARED * variogram[:, shared]
    for season in (shared, *known):
        found &= np.abs(seasons - season) > SAME_SEASON * season
    return np.where(found, seasons, 0)


def repetition(values: np.ndarray, season: float, shorter: int = 1) -> np.ndarray:
    """(series,): the share of the variance about a straight line that comes back after `season` periods.

    Values are first averaged over each cycle of the `shorter` season, so that it does not count. NaN if the series
    is constant, or too little of it has been seen twice.
    """
    values = values[:, -round(COMPARED_CYCLES * season) :]
    if 1 < shorter < season:
        padded = np.pad(values, ((0, 0), (-values.shape[1] % shorter, 0)), constant_values=np.nan)
        values, season = mean_of(padded.reshape(len(values), padded.shape[1] // shorter, shorter), 2), season / shorter
    lag, detrended = round(season), less_line(values)
    changes = detrended[:, lag:] - detrended[:, :-lag]
    unexplained = mean_of((changes - mean_of(changes, 1)[:, None]) ** 2, 1) / 2
    # Where the part that was seen twice is quiet, its agreement says nothing of the rest.
    later, earlier = detrended[:, lag:] + 0 * changes, detrended[:, :-lag] + 0 * changes
    variance = sum(mean_of((part - mean_of(part, 1)[:, None]) ** 2, 1) for part in (later, earlier)) / 2
    overlap = (~np.isnan(changes)).sum(1)
    telling = (overlap >= max(LEAST_OVERLAP * lag, 3)) & (variance > 1e-20 * mean_of(values**2, 1))
    return 1 - unexplained / np.where(telling, variance, np.nan)
