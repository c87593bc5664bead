"""A season's profile, from as little as a cycle and a third. It keeps only what the cycles agree on.

The swings about the trend are split into bands, from single periods to broad waves. Each band is shrunk by its own
agreement, so a smooth year survives noisy days, and a sharp peak survives a wandering level.
"""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

from forecasting.panel.missing import mean_of

MOST_CYCLES = 16
"""Older cycles are not looked at."""
_BAND_RATIO = 3
"""Each band is this many times as broad as the one before. The broadest spans at most a third of the cycle."""
_STANDARD_ERRORS = 0.5
"""The correlation between cycles is lowered by this many standard errors, so that noise seldom passes for a season."""
_LEAST_PAIRS = 0.1
"""Bounds that standard error, where hardly anything has been seen twice."""
_CLEAR_PEAK = 3.0
"""A phase that lies this many standard errors from zero starts to count, whatever the rest of its band does."""
_STEADY_DRIFT = 1.05
"""A drift that makes the series' changes larger by this factor is no trend, but one step to a new level."""


class Profile(NamedTuple):
    swings: np.ndarray
    """(series, phases), with a mean of 0. Phase 0 is that of the first period after the history."""
    fitted_noise: np.ndarray
    """(series,): the share of each value's noise that went into the profile."""


def phases_of(offsets: np.ndarray, season: float) -> np.ndarray:
    """The phase of periods that lie `offsets` after the end of the history. A year has 52.18 weeks."""
    return np.round(offsets % season).astype(int) % round(season)


def _running_sums(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the count of the values before each period."""
    sums, counts = (np.pad(part.cumsum(1), ((0, 0), (1, 0))) for part in (np.nan_to_num(values), ~np.isnan(values)))
    return sums, counts


def _swings(values: np.ndarray, cycle: int) -> np.ndarray:
    """The distance from the mean of the cycle around each period, or of the first or last cycle near the ends."""
    periods, present = np.arange(values.shape[1]), ~np.isnan(values)
    changes = np.diff(values)
    drift = np.nan_to_num(mean_of(values[:, cycle:] - values[:, :-cycle], 1))[:, None] / cycle
    steady = mean_of(np.abs(changes - drift), 1) <= _STEADY_DRIFT * mean_of(np.abs(changes), 1)
    values = values - mean_of(values, 1)[:, None] - steady[:, None] * drift * (periods - len(periods))
    first, end = present.argmax(1)[:, None], len(periods) - present[:, ::-1].argmax(1)[:, None]
    starts = np.maximum(np.minimum(periods - cycle // 2, end - cycle), first)
    ends = np.minimum(starts + cycle, len(periods))
    sums, counts = (
        np.take_along_axis(part, ends, 1) - np.take_along_axis(part, starts, 1) for part in _running_sums(values)
    )
    return values - sums / np.maximum(counts, 1)


def by_cycle(values: np.ndarray, season: float) -> np.ndarray:
    """(series, cycles, phases), oldest first. The last cycle ends with the history."""
    length = values.shape[1]
    starts = length - np.round(season * np.arange(ceil(length / season), 0, -1)).astype(int)
    columns = starts[:, None] + np.arange(round(season))
    return np.where(columns >= 0, values[:, columns.clip(min=0)], np.nan)


def _bands(cycles: np.ndarray, finest: int) -> Iterator[tuple[int, np.ndarray]]:
    """Differences between ever broader running means of `cycles`, each with its width."""
    series, count, phases = cycles.shape
    # Gaps and both ends get what the cycles agree on. A plain mean would make their neighbours seem to agree.
    usual = _agreed(cycles, 1)[0][:, None]
    filled = np.concatenate([usual, np.where(np.isnan(cycles), usual, cycles), usual], axis=1)
    sums = filled.reshape(series, -1).cumsum(1)

    def running_mean(width: int) -> np.ndarray:
        before = phases - 1 - width // 2
        totals = sums[:, before + width :][:, : count * phases] - sums[:, before:][:, : count * phases]
        return totals.reshape(cycles.shape) / width + 0 * cycles

    width, finer = finest, cycles if finest == 1 else running_mean(finest)
    while (broader_width := _BAND_RATIO * width) <= phases / _BAND_RATIO:
        broader = running_mean(broader_width)
        yield width, finer - broader
        width, finer = broader_width, broader
    yield width, finer


def _agreed(cycles: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean of `cycles` (series, cycles, phases) as far as it can be trusted, and the weight of one cycle in it."""
    counts, cycles = (~np.isnan(cycles)).sum(1), np.nan_to_num(cycles)
    means, squares = cycles.sum(1) / np.maximum(counts, 1), np.einsum("scp,scp->sp", cycles, cycles)
    repeated = counts > 1
    noise = np.maximum(squares - counts * means**2, 0) / np.maximum(counts - 1, 1)

    # The intraclass correlation: the share of a band's variance that all cycles have in common.
    total = (squares * repeated).sum(1, keepdims=True) + 1e-300
    unshared = np.where(repeated.any(1, keepdims=True), (noise * counts).sum(1, keepdims=True) / total, 1)
    independent_pairs = np.maximum((counts * (counts - 1) / 2).sum(1, keepdims=True) / width - 1, _LEAST_PAIRS)
    correlation = (1 - unshared * (1 + _STANDARD_ERRORS / np.sqrt(independent_pairs))).clip(0, 1)
    trust = counts * correlation / (1 + np.maximum(counts - 1, 0) * correlation)

    usual_noise = noise.sum(1, keepdims=True) / np.maximum(repeated.sum(1, keepdims=True), 1)
    squared_error = np.maximum(noise, usual_noise) / np.maximum(counts, 1)
    peak_trust = repeated * (1 - _CLEAR_PEAK**2 * squared_error / (means**2 + squared_error + 1e-300))
    trust = np.maximum(trust, peak_trust)
    return trust * means, (trust / np.maximum(counts, 2)).mean(1)


def seasonal_profile(values: np.ndarray, season: float, shorter: int = 1, finest: int = 1) -> Profile:
    """Of `values` (series, periods). It leaves out a `shorter` season, and detail below `finest` periods."""
    cycle = round(season)
    swings = _swings(values[:, -round(MOST_CYCLES * season) :], cycle)
    if finest < shorter < cycle:
        usual = np.nan_to_num(mean_of(by_cycle(swings, shorter), 1))
        swings = swings - usual[:, phases_of(np.arange(-swings.shape[1], 0), shorter)]
    parts = [_agreed(band, width) for width, band in _bands(by_cycle(swings, season), finest)]
    profile = np.sum([part for part, _ in parts], axis=0)
    return Profile(profile - profile.mean(1, keepdims=True), fitted_noise=parts[0][1] / finest)
