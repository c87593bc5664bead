"""What a value would have been on an ordinary date, as told by the values around it. All arrays are (rows, columns)."""

import numpy as np

from forecasting.models.effects.day_grid import DayGrid
from forecasting.panel.missing import mean_of

_FADING = 0.6
"""Each week, or each period where there are no weekdays, counts this much less than the one nearer by."""
_YEARLY_FADING = 0.85
_LARGEST_EXPONENT = 400
"""Weights fade no further than to exp(-400), which leaves float64 room for the values."""
_CELLS_AT_ONCE = 32_000
"""The means pass through a dozen copies of the values. Copies of this size stay in the CPU's cache."""
IRREGULAR_INFLATION = 1.4
"""`irregular` ties the noise of neighbouring months together, which makes standard errors this much larger."""
_STRAY_SHARE = 0.01
"""A series has one sign if its values of the other sign make up no more than this share of its volume."""


def _earlier(values: np.ndarray, fading: float) -> tuple[np.ndarray, np.ndarray]:
    """Along axis 1, the fading sum of the earlier values that are present, and that of their weights."""
    steps = values.shape[1]
    growth = np.exp(np.arange(steps) * min(-np.log(fading), _LARGEST_EXPONENT / steps))[:, None]
    weights = ~np.isnan(values) * growth
    sums = np.zeros((2, *values.shape))
    np.cumsum(np.where(weights > 0, values * growth, 0)[:, :-1], axis=1, out=sums[0, :, 1:])
    np.cumsum(weights[:, :-1], axis=1, out=sums[1, :, 1:])
    sums /= growth
    return sums[0], sums[1]


def _sums(values: np.ndarray, cycle: int, fading: float) -> list[np.ndarray]:
    """The sums and the weights before each value, then those after it, at the same phase of the cycle."""
    rows, length = values.shape
    cycles = np.concatenate([values, np.full((rows, -length % cycle), np.nan)], axis=1).reshape(rows, -1, cycle)
    parts = [*_earlier(cycles, fading), *(part[:, ::-1] for part in _earlier(cycles[:, ::-1], fading))]
    return [part.reshape(rows, -1)[:, :length] for part in parts]


def sides(values: np.ndarray, cycle: int, fading: float = _FADING) -> tuple[np.ndarray, np.ndarray]:
    """The fading means of the same phase before and after each value. Where one side is empty, the other stands in."""
    early_sums, early_weights, late_sums, late_weights = _sums(values, cycle, fading)
    with np.errstate(invalid="ignore"):
        before, after = early_sums / early_weights, late_sums / late_weights
    return np.where(early_weights > 0, before, after), np.where(late_weights > 0, after, before)


def around(values: np.ndarray, cycle: int, fading: float = _FADING) -> np.ndarray:
    """Both sides count alike, so that a trend cancels."""
    means, rows = np.empty(values.shape), max(1, _CELLS_AT_ONCE // max(1, values.shape[1]))
    for first in range(0, len(values), rows):
        before, after = sides(values[first : first + rows], cycle, fading)
        means[first : first + rows] = (before + after) / 2
    return means


def irregular(values: np.ndarray, grid: DayGrid) -> np.ndarray:
    """Months or quarters less their two neighbours, and then less the same in other years. This is a linear filter."""
    local = np.full(values.shape, np.nan)
    local[:, 1:-1] = values[:, 1:-1] - (values[:, :-2] + values[:, 2:]) / 2
    if grid.cycle == 1:
        return local
    early_sums, early_weights, late_sums, late_weights = _sums(local, grid.cycle, _YEARLY_FADING)
    with np.errstate(invalid="ignore"):
        return local - (early_sums + late_sums) / (early_weights + late_weights)


def standardised(values: np.ndarray, grid: DayGrid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values as effects are measured on them, and for each row whether effects multiply it, and its unit.

    Values are in units of the row's mean size. Effects multiply a row of one sign, and add to one that crosses zero.
    Months that they multiply are taken as logarithms, so those must not be zero either.
    """
    size, mean = mean_of(np.abs(values), 1), mean_of(values, 1)
    multiplies = ~(np.abs(mean) < (1 - 2 * _STRAY_SHARE) * size)
    unit = np.where(size > 0, size, 1) * np.where(multiplies & (mean < 0), -1, 1)
    values = values / unit[:, None]
    if grid.monthly:
        multiplies &= ~(values <= 0).any(axis=1)
        values[multiplies] = np.log(values[multiplies])
    return values, multiplies, unit
