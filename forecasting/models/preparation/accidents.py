"""Accidents: what stood out once in a series' history, and should not be forecast again."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from forecasting.models.contract import Problem
from forecasting.models.problem.repetition import is_intermittent
from forecasting.panel.missing import mean_of, median_of
from forecasting.panel.panel import Panel

BLOCKS = 24
"""The usual history is cut into this many blocks of time."""
_KEPT_BLOCKS, _FEWEST_BLOCKS = 32, 10
"""How many blocks are looked at, since histories grow after the fit, and how many of them a series must fill."""
_LONGEST_ACCIDENT = 3
"""In blocks. What lasts longer is a part of the series' life."""
_NEIGHBOURS = 5
"""The level on each side of a block is the median of this many blocks."""
_LEAD = 3
"""An accident lies this many times as far from the level as anything else in the series does."""
_UNUSUAL_COVARIATE = 2
"""In standard deviations. Such a value of a future covariate may explain what happened, so it is no accident."""
_RECENT_PERIODS, _FEWEST_CHANGES = 120, 12
"""The last value is compared with the changes in this many periods, if there are enough."""
_WANDERING_LAG, _WANDERING_GROWTH = 6, 1.6
"""Changes over six periods are 2.4 times those over one in a random walk, and no larger in noise about a level."""


def _is_explained(panel: Panel, row: int, period: int) -> bool:
    for covariate in panel.future.values():
        values = covariate[row, : panel.length]
        distances = np.abs(values - mean_of(values))
        if distances[period] > _UNUSUAL_COVARIATE * np.sqrt(mean_of(distances**2)):
            return True
    return False


def _lone_peaks(highs: np.ndarray, means: np.ndarray, ranges: np.ndarray) -> list[tuple[int, int, float, float]]:
    """From arrays (series, blocks): the row, block, level and height of each peak that stands alone in its series."""
    padded = np.pad(means, ((0, 0), (_NEIGHBOURS, _NEIGHBOURS)), constant_values=np.nan)
    medians = median_of(sliding_window_view(padded, _NEIGHBOURS, axis=1))
    before, after = medians[:, :_KEPT_BLOCKS], medians[:, -_KEPT_BLOCKS:]
    # Against the higher side, a step to a new level is no peak. The start of a series has no level to compare with.
    levels = np.fmax(before, after) + 0 * before
    heights = np.nan_to_num(highs - levels)
    blocks, peaks = heights.argmax(1), heights.max(1)
    high = heights > peaks[:, None] / _LEAD
    spans = _KEPT_BLOCKS - high[:, ::-1].argmax(1) - high.argmax(1)
    ordinary = np.fmax(median_of(ranges), median_of(np.abs(after - before)))
    lone = (spans <= _LONGEST_ACCIDENT) & (peaks > _LEAD * ordinary) & ((~np.isnan(means)).sum(1) >= _FEWEST_BLOCKS)
    return [(row, blocks[row], levels[row, blocks[row]], peaks[row]) for row in np.flatnonzero(lone).tolist()]


def _ended_episode(excess: np.ndarray, around: slice, problem: Problem) -> np.ndarray:
    """The accident's periods, if any, from a series' `excess` over its level, in heights of the peak."""
    periods = np.arange(len(excess))[around]
    high = periods[excess[around] > 1 / _LEAD]
    span, later = high[-1] + 1 - high[0], excess[high[-1] + 1 :]
    # Until the series has come back, this may be its new level.
    if (~np.isnan(later)).sum() < min(span, max(problem.season, 2)):
        return high[:0]
    # Until its time of year has been seen a second time, this may be a season.
    longest = max(problem.season, *problem.long_seasons, round(problem.removed_season or 1))
    others = excess[high[len(high) // 2] % longest :: longest]
    if (~np.isnan(others)).sum() < 2:
        return high[:0]
    near = periods[(periods >= high[0] - span // 2) & (periods <= high[-1] + span // 2)]
    return near[excess[near] > 1 / (2 * _LEAD)]


def _mask_episodes(target: np.ndarray, panel: Panel, problem: Problem) -> None:
    width = problem.accident_block
    recent = panel.target[:, -_KEPT_BLOCKS * width :]
    blocks = np.pad(recent, ((0, 0), (-recent.shape[1] % width, 0)), constant_values=np.nan).reshape(
        len(recent), -1, width
    )
    highs, lows, means = (
        np.pad(part, ((0, 0), (_KEPT_BLOCKS - part.shape[1], 0)), constant_values=np.nan)
        for part in (np.fmax.reduce(blocks, axis=2), np.fmin.reduce(blocks, axis=2), mean_of(blocks, 2))
    )
    for sign, extremes in ((1, highs), (-1, lows)):
        for row, block, level, height in _lone_peaks(sign * extremes, sign * means, highs - lows):
            # Among zeros, any sale stands out.
            if is_intermittent(recent[row]):
                continue
            excess, start = (sign * panel.target[row] - level) / height, panel.length - (_KEPT_BLOCKS - block) * width
            around = slice(max(0, start - (_LONGEST_ACCIDENT - 1) * width), start + _LONGEST_ACCIDENT * width)
            periods = _ended_episode(excess, around, problem)
            if len(periods) and not _is_explained(panel, row, periods[excess[periods].argmax()]):
                target[row, periods] = np.nan


def _limit_last_jumps(target: np.ndarray, panel: Panel, problem: Problem) -> None:
    """Cut an unheard-of last change down to a large ordinary one. The next value will tell if it was a new level."""
    recent = target[:, -_RECENT_PERIODS:]
    if recent.shape[1] < _FEWEST_CHANGES + 2:
        return
    jumps, changes = recent[:, -1] - recent[:, -2], np.abs(np.diff(recent[:, :-1]))
    # The two largest changes may be those into and out of an earlier spike.
    large = np.partition(np.nan_to_num(changes), -3, axis=1)[:, -3]
    for row in np.flatnonzero(
        (np.abs(jumps) > _LEAD * large) & ((~np.isnan(changes)).sum(1) >= _FEWEST_CHANGES)
    ).tolist():
        values, size = target[row], abs(jumps[row])
        if is_intermittent(recent[row]) or _wanders(recent[row, :-1], problem.season):
            continue
        if not _came_before(values, size / _LEAD, problem) and not _is_explained(panel, row, panel.length - 1):
            values[-1] = values[-2] + np.sign(jumps[row]) * large[row]


def _wanders(values: np.ndarray, season: int) -> bool:
    """Whether changes last, as those of prices do."""
    one, several, cycle = (
        median_of(np.abs(values[lag:] - values[:-lag])) for lag in (1, _WANDERING_LAG, min(season, len(values) - 1))
    )
    if not one:
        # Mostly flat. Its changes last if it has had any, and they were steps.
        return bool(
            mean_of(np.abs(values[_WANDERING_LAG:] - values[:-_WANDERING_LAG]))
            > _WANDERING_GROWTH * mean_of(np.abs(np.diff(values)))
        )
    return bool((several if season == 1 else np.fmin(several, cycle)) > _WANDERING_GROWTH * one)


def _came_before(values: np.ndarray, size: float, problem: Problem) -> bool:
    """Whether the last value is a return to the recent level, or a change of this size came one season earlier."""
    if abs(values[-1] - median_of(values[-_FEWEST_CHANGES:-1])) < size:
        return True
    for season in {problem.season, *problem.long_seasons, round(problem.removed_season or 1)} - {1}:
        if (np.abs(np.diff(values[-season - 3 : min(-season + 1, -1)])) > size).any():
            return True
    return False


def without_accidents(panel: Panel, problem: Problem) -> np.ndarray:
    """A copy of the target, in which accidents are missing and a last spike is small."""
    target = panel.target.copy()
    _mask_episodes(target, panel, problem)
    _limit_last_jumps(target, panel, problem)
    return target
