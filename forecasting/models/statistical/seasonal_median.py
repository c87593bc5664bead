"""The median of the last cycles at each phase, with intervals as wide as that phase has been uncertain.

It suits what repeats like clockwork, where smoothing would carry a passing deviation through the whole horizon.
"""

import numpy as np

from forecasting.models.contract import LEVELS, MEDIAN, Problem, State
from forecasting.models.preparation.profile import by_cycle, phases_of
from forecasting.panel.missing import mean_of, median_of
from forecasting.panel.panel import Panel

_CYCLES = 8
_NEARBY_SHARE = 1 / 48
"""A phase's uncertainty is averaged over this share of the cycle on each side: half an hour of a day."""
_USUAL_SHARE = 0.2
"""This share of each phase's uncertainty is that of the whole cycle, since a few cycles can agree by chance."""
_OPTIMISM = 2.5
"""Deviations from the median of the same n cycles understate new ones. They are widened by this over n."""
_SHIFT_LEAD = 2
"""A run of deviations is a shift of the level once it adds up to this many times as much as any earlier run."""
_SHIFT_HALF_LIFE, _SHIFT_MEMORY = 3, 0.25
"""In lengths of that run: when half of the shift is expected to be left, and over how long its size is averaged."""


def _spread(deviations: np.ndarray) -> np.ndarray:
    """(series, phases): the mean size of `deviations` (series, cycles, phases) at and near each phase."""
    sizes = mean_of(np.abs(deviations), 1)
    usual, nearby = mean_of(sizes, 1)[:, None], round(_NEARBY_SHARE * sizes.shape[1])
    sizes = np.where(np.isnan(sizes), usual, sizes)
    smoothed = sum(np.roll(sizes, shift, 1) for shift in range(-nearby, nearby + 1)) / (2 * nearby + 1)
    return (1 - _USUAL_SHARE) * smoothed + _USUAL_SHARE * usual + 1e-300


def _persistence(deviations: np.ndarray, reach: int) -> np.ndarray:
    """(series, reach): the share of a deviation that is left after each step. It never rises again."""
    size = 2 * max(deviations.shape[1], reach + 1)
    covariances = np.fft.irfft(np.abs(np.fft.rfft(np.nan_to_num(deviations), size)) ** 2)
    return np.minimum.accumulate(covariances[:, 1 : reach + 1] / (covariances[:, :1] + 1e-300), 1).clip(0, 1)


def _level_shift(deviations: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The size (series, 1) of a shift that is under way, or 0, and the share of it that is left after each step."""
    sizes = np.nan_to_num(np.abs(deviations))
    large = sizes > median_of(np.abs(deviations))[:, None]
    like_last = large & (deviations * deviations[:, -1:] > 0)
    current = np.logical_and.accumulate(like_last[:, ::-1], axis=1)[:, ::-1]
    earlier = large & ~current
    sums = np.cumsum(sizes * earlier, axis=1)
    largest_earlier = (sums - np.maximum.accumulate(sums * ~earlier, axis=1)).max(1, keepdims=True)
    is_shift = (sizes * current).sum(1, keepdims=True) > _SHIFT_LEAD * largest_earlier

    length, ages = current.sum(1, keepdims=True), np.arange(deviations.shape[1])[::-1]
    weights = current * np.exp(-ages / np.maximum(_SHIFT_MEMORY * length, 1))
    size = (weights * np.nan_to_num(deviations)).sum(1, keepdims=True) / (weights.sum(1, keepdims=True) + 1e-300)
    half_life = _SHIFT_HALF_LIFE * length
    return size * is_shift, half_life / (half_life + np.arange(1, reach + 1))


def _quantiles_by_row(values: np.ndarray) -> np.ndarray:
    """(series, LEVELS), of the values that are present. Sorting puts NaN last."""
    last = ((~np.isnan(values)).sum(1, keepdims=True) - 1).clip(min=0)
    return np.take_along_axis(np.sort(values, 1), (last * np.array(LEVELS)).round().astype(int), 1)


def predict(state: State, panel: Panel, problem: Problem, parameters: object, device: str) -> np.ndarray:
    season = problem.smooth_season or problem.season
    length = round(_CYCLES * season)
    recent = np.pad(panel.target[:, -length:], ((0, 0), (max(0, length - panel.length), 0)), constant_values=np.nan)
    cycles = by_cycle(recent, season)
    usual = median_of(cycles, 1)
    usual = np.where(np.isnan(usual), median_of(recent)[:, None], usual)
    spread = _spread(cycles - usual[:, None])

    past, ahead = phases_of(np.arange(-length, 0), season), phases_of(np.arange(problem.reach), season)
    deviations = recent - usual[:, past]
    persistence = _persistence(deviations, problem.reach)
    shape = _quantiles_by_row(deviations / spread[:, past])
    cycles_seen = np.maximum((~np.isnan(recent)).sum(1, keepdims=True) / season, 1)
    width = spread[:, ahead] * np.sqrt(1 - persistence**2) * (1 + _OPTIMISM / cycles_seen)
    path = usual[:, ahead] + persistence * np.nan_to_num(deviations[:, -1:])
    shift, lasting = _level_shift(deviations, problem.reach)
    path += shift * (lasting - persistence).clip(min=0)
    return path[..., None] + width[..., None] * (shape - shape[:, [MEDIAN]])[:, None]
