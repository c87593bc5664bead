"""Accidents: what stood out once in a series' history, and should not be forecast again."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from forecasting.models.contract import Problem
from forecasting.models.preparation.last_jump import is_explained, limit_last_jumps
from forecasting.models.preparation.profile import by_cycle, phases_of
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
_LEAD, _MOST_ACCIDENTS = 3, 2
"""Up to two peaks are accidents if they lie three times as far from the level as anything else in the series does."""
_SHIFT_SHARE = 1 / 8
"""A seasonal peak may move by this share of the cycle, as Easter and the flu do."""
_FEWEST_CYCLES = 3
"""With fewer, the median cannot tell which cycle is the odd one."""
_SHORTEST_RETURN = 3
"""This many ordinary values end an accident that had no ordinary value within it."""
_SWINGING_SEASON = 24
"""A short season of this many periods, such as the hours of a day, is taken to swing enough to hide an accident."""
_FEWEST_SINCE_LAUNCH = 8
"""A series has been launched once it has had this many values, and two seasons, without another zero."""


def _lone_peaks(highs: np.ndarray, means: np.ndarray, ranges: np.ndarray) -> list[tuple[int, int, float, float]]:
    """From arrays (series, blocks): the row, block, level and height of each peak that stands alone in its series."""
    padded = np.pad(means, ((0, 0), (_NEIGHBOURS, _NEIGHBOURS)), constant_values=np.nan)
    medians = median_of(sliding_window_view(padded, _NEIGHBOURS, axis=1))
    before, after = medians[:, :_KEPT_BLOCKS], medians[:, -_KEPT_BLOCKS:]
    # Against the higher side, a step to a new level is no peak.
    levels = np.fmax(before, after)
    heights = np.nan_to_num(highs - levels)
    rows, candidates = np.arange(len(heights)), []
    for _ in range(_MOST_ACCIDENTS):
        blocks, peaks = heights.argmax(1), heights.max(1)
        nearby = np.abs(np.arange(_KEPT_BLOCKS) - blocks[:, None]) < _LONGEST_ACCIDENT
        brief = (nearby & (heights > peaks[:, None] / _LEAD)).sum(1) <= _LONGEST_ACCIDENT
        candidates.append((blocks, levels[rows, blocks], peaks * brief))
        heights = heights * ~nearby
    # Other peaks, the range within a block, a trend and the noise between blocks all show what is ordinary.
    noise = 2 * median_of(np.abs(np.diff(means)))
    ordinary = np.fmax.reduce([heights.max(1), median_of(ranges), median_of(np.abs(after - before)), noise])
    ordinary[(~np.isnan(means)).sum(1) < _FEWEST_BLOCKS] = np.inf
    return [
        (row, blocks[row], level[row], peaks[row])
        for blocks, level, peaks in candidates
        for row in np.flatnonzero(peaks > _LEAD * ordinary).tolist()
    ]


@lru_cache(maxsize=8)
def _in_other_cycles(length: int, season: int) -> np.ndarray:
    """Which offsets from -length up to length lie in another cycle near the same phase, and which right at it."""
    offsets = np.arange(-length, length)
    phase_distance = np.abs((offsets + season // 2) % season - season // 2)
    return (np.abs(offsets) > season / 2) & np.array([phase_distance <= _SHIFT_SHARE * season, phase_distance == 0])


def _may_be_seasonal(excess: np.ndarray, high: np.ndarray, problem: Problem) -> bool:
    """Whether another cycle of the longest season had such a peak at about that phase, or none has been seen there."""
    season = max(problem.season, *problem.long_seasons, round(problem.removed_season or 1))
    if high[-1] + 1 - high[0] >= season:
        return False
    middle, length = high[len(high) // 2], len(excess)
    near_phase, at_phase = _in_other_cycles(length, season)[:, length - middle : 2 * length - middle]
    return bool((excess[near_phase] > 1 / _LEAD).any() or np.isnan(excess[at_phase]).all())


def _ended_episode(excess: np.ndarray, around: slice, problem: Problem) -> np.ndarray:
    """The accident's periods, if any, from a series' `excess` over its level, in heights of the peak."""
    periods = np.arange(len(excess))[around]
    high = periods[excess[around] > 1 / _LEAD]
    span, later = high[-1] + 1 - high[0], excess[high[-1] + 1 :]
    # Several unusual values at the very start are how the series began.
    if span > 1 and np.isnan(excess[: high[0]]).all():
        return high[:0]
    # Until the series has come back, this may be its new level.
    # Where a season dips within the accident, it takes a whole season to tell the return from another dip.
    needed = max(problem.season, 2) if len(high) < span else min(max(problem.season, 2), _SHORTEST_RETURN)
    if (~np.isnan(later)).sum() < min(span, needed):
        return high[:0]
    if _may_be_seasonal(excess, high, problem):
        return high[:0]
    near = periods[(periods >= high[0] - span // 2) & (periods <= high[-1] + span // 2)]
    return near[excess[near] > 1 / (2 * _LEAD)]


def _less_other_cycles(target: np.ndarray, problem: Problem) -> np.ndarray | None:
    """The distance from the median of all cycles at each phase, where a strong season could hide an accident."""
    short = problem.season
    worth_a_look = short >= _SWINGING_SEASON or not problem.long_seasons
    season = problem.removed_season or problem.smooth_season or (short if worth_a_look else 1)
    if season <= 1 or target.shape[1] < _FEWEST_CYCLES * season:
        return None
    # Whole short seasons keep each day beside others of its weekday.
    season = season if short == 1 else short * round(season / short)
    recent = target[:, -_KEPT_BLOCKS * problem.accident_block :]
    # A season that grows with its series is steady in logarithms. The offset keeps zeros from standing out.
    lowest, offset = np.fmin.reduce(recent, axis=1, keepdims=True), mean_of(recent, 1)[:, None] / 2
    recent = np.log(recent + offset, out=recent.copy(), where=(lowest >= 0) & (offset > 0))
    cycles = by_cycle(recent, season)
    usual = np.where((~np.isnan(cycles)).sum(1) >= _FEWEST_CYCLES, median_of(cycles, 1), np.nan)
    return recent - usual[:, phases_of(np.arange(-recent.shape[1], 0), season)]


def _mask_episodes(target: np.ndarray, values: np.ndarray, panel: Panel, problem: Problem) -> None:
    """Hide from `target` the accidents that show in `values`, which end at the same period."""
    width = problem.accident_block
    recent, skipped = values[:, -_KEPT_BLOCKS * width :], panel.length - values.shape[1]
    blocks = np.pad(recent, ((0, 0), (-recent.shape[1] % width, 0)), constant_values=np.nan).reshape(
        len(recent), -1, width
    )
    highs, lows, means = (
        np.pad(part, ((0, 0), (_KEPT_BLOCKS - part.shape[1], 0)), constant_values=np.nan)
        for part in (np.fmax.reduce(blocks, axis=2), np.fmin.reduce(blocks, axis=2), mean_of(blocks, 2))
    )
    intermittent = is_intermittent(panel.target)
    for sign, extremes in ((1, highs), (-1, lows)):
        for row, block, level, height in _lone_peaks(sign * extremes, sign * means, highs - lows):
            # Among zeros, any sale stands out.
            if intermittent[row]:
                continue
            excess, start = (sign * values[row] - level) / height, values.shape[1] - (_KEPT_BLOCKS - block) * width
            around = slice(max(0, start - (_LONGEST_ACCIDENT - 1) * width), start + _LONGEST_ACCIDENT * width)
            periods = _ended_episode(excess, around, problem)
            if len(periods) and not is_explained(panel, row, skipped + periods[excess[periods].argmax()]):
                target[row, skipped + periods] = np.nan


def _mask_before_launch(target: np.ndarray, season: int) -> None:
    """Hide the zeros of each series that has had none since its first other value. They would pass for a trend."""
    zero = target == 0
    rows = np.flatnonzero(zero.any(axis=1))
    zero, sold = zero[rows], np.abs(target[rows]) > 0
    last_zero = target.shape[1] - 1 - zero[:, ::-1].argmax(axis=1)
    launched = (last_zero < sold.argmax(axis=1)) & (sold.sum(axis=1) >= max(_FEWEST_SINCE_LAUNCH, 2 * season))
    target[rows[launched]] = np.where(zero[launched], np.nan, target[rows[launched]])


def without_accidents(panel: Panel, problem: Problem) -> np.ndarray:
    """A copy of the target, without accidents and the zeros before a launch, and with a last spike made small."""
    target = panel.target.copy()
    _mask_episodes(target, panel.target, panel, problem)
    _mask_before_launch(target, problem.season)
    if (anomalies := _less_other_cycles(target, problem)) is not None:
        _mask_episodes(target, anomalies, panel, problem)
    limit_last_jumps(target, panel, problem)
    return target
