"""A sudden rise or fall that the series share: a day that is a third loaded, or a feed that doubles."""

from collections.abc import Collection
from datetime import timedelta
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from forecasting.panel.durations import ONE_DAY, a_year_before, period_length, periods_in, probation, usual_cycle
from forecasting.panel.excused import excused_periods
from forecasting.panel.missing import mean_of, median_of
from forecasting.panel.panel import Panel

SMALLEST_MOVE = 1.7
"""The smallest factor that counts, up or down."""
PROMOTION, PROMOTION_RISE = timedelta(days=3), 4
"""A rise that has lasted no longer than this may be a promotion, up to this factor."""
PRECEDENT_LEVEL, PRECEDENT_MARGIN = 0.98, 1.5
"""A move must also be this many times (as a logarithm) this quantile of the feed's earlier unexplained moves."""
SHARED_BY = 2 / 3
"""The share of the series that must take part."""
_NEAR_CYCLES, _FAR_CYCLES = 3, 11
"""A value moves if it is off the median of the last few cycles and of many, so the end of a peak is no fall."""
_TRIMMED = 0.05
"""The highest series of each period are left out of the mean, so that one spike does not move it."""
_ENOUGH_PRECEDENTS = 10
_YEAR, _MONTHS = timedelta(days=365), 12
_FEWEST_YEARS, _MOST_YEARS = 3, 6
"""The years from which the pattern of the months is taken."""
_PEAK_GROWTH = 1.5
"""As a logarithm, a peak or dip may be this many times last year's."""


class Move(NamedTuple):
    factor: float
    """The newest values over the usual ones."""
    periods: int
    excess: float
    """Its size over the largest that passes. Above 1, it is a fault."""


NO_MOVE = Move(1.0, 0, 0.0)


def find_common_move(sample: Panel, trusted: Collection[str] = ()) -> Move:
    """The least believable move that lasts up to the last period.

    The usual day of the week, the same date last year, a holiday or an event explain a move, and so does a like
    move in a `trusted` period. Periods in which all series are zero are left to the rules on zeros.
    """
    cycle, window = usual_cycle(sample), probation(sample)
    relative = _relative_sizes(sample.target)
    relative /= _yearly_pattern(relative, sample)
    excused = excused_periods(sample, 0, sample.length).mean(axis=0) >= 1 / 2
    if excused[-1]:
        return NO_MOVE
    history = sample.times[: sample.length]
    last_year = a_year_before(history, history, period_length(sample))
    accepted = history.isin(pd.DatetimeIndex([pd.Timestamp(time) for time in trusted], dtype=history.dtype))
    accepted[: -2 * window] = False

    moves = [NO_MOVE]
    lengths = _lengths(window, periods_in(ONE_DAY, sample), periods_in(PROMOTION, sample))
    for index, periods in product(_indices(relative), lengths):
        lag = -(-periods // cycle) * cycle
        deviations = np.where(excused, np.nan, _unexplained(_deviations(index, lag, cycle), last_year))
        held = pd.Series(deviations).rolling(periods, min_periods=-(-periods * 3 // 4))
        # Three quarters of the periods must lie at least this far out.
        sizes = held.quantile(0.25, "lower").clip(lower=0) + held.quantile(0.75, "higher").clip(upper=0)
        size, precedents = sizes.iloc[-1], sizes.iloc[:-periods].dropna().abs()
        if len(precedents) < _ENOUGH_PRECEDENTS or not size or not deviations[-1] / size > 1 / 2:
            continue
        brief = periods * period_length(sample) <= PROMOTION
        limit = max(
            np.log(PROMOTION_RISE if size > 0 and brief else SMALLEST_MOVE),
            PRECEDENT_MARGIN * precedents.quantile(PRECEDENT_LEVEL),
            PRECEDENT_MARGIN * np.fmax.reduce(np.sign(size) * deviations[accepted], initial=0),
        )
        if abs(size) <= limit or _is_shared(relative, periods, lag, cycle, size):
            moves.append(Move(float(np.exp(size)), periods, float(abs(size) / limit)))
    return max(moves, key=lambda move: move.excess)


def _lengths(window: int, day: int, promotion: int) -> list[int]:
    """The lengths of move that are tried, in periods."""
    return sorted({length for length in (1, 2, day // 4, day, promotion + 1, window // 2) if 1 <= length <= window})


def _relative_sizes(target: np.ndarray) -> np.ndarray:
    """Each series over its own usual size. Series that cross zero have no such size, and are NaN.

    One negative day may be returned goods. Two in a row are a frost, and where a third of the series have had
    one, the others may be next.
    """
    sizes = np.abs(target)
    positive, negative = target > 0, target < 0
    rarer = np.where((positive.sum(axis=1) < negative.sum(axis=1))[:, None], positive, negative)
    crosses = (rarer.sum(axis=1) > _TRIMMED * (sizes > 0).sum(axis=1)) | (rarer[:, 1:] & rarer[:, :-1]).any(axis=1)
    crosses |= crosses.mean() > 1 - SHARED_BY
    return sizes / np.where(crosses, np.nan, median_of(np.where(sizes > 0, sizes, np.nan)))[:, None]


def _yearly_pattern(relative: np.ndarray, sample: Panel) -> np.ndarray:
    """(periods,): for months and quarters, the usual factor of each in the last years. Else ones.

    Neighbouring months differ so much that half a month's rows would hide among them.
    """
    year = periods_in(_YEAR, sample)
    if not 1 < year <= _MONTHS or sample.length <= _FEWEST_YEARS * year:
        return np.ones(sample.length)
    level = pd.Series(mean_of(relative, 0)).where(lambda level: level > 0)
    factors = (level / level.rolling(year, min_periods=year // 2).mean()).to_numpy()
    # Whole years that end just before the last period, which must not explain itself.
    years = min((sample.length - 1) // year, _MOST_YEARS)
    pattern = np.nan_to_num(median_of(factors[-1 - years * year : -1].reshape(years, year), axis=0), nan=1)
    return pattern[(np.arange(sample.length) - (sample.length - 1)) % year]


def _indices(relative: np.ndarray) -> list[np.ndarray]:
    """Each (periods,): the logarithm of the series' common level; NaN where that is zero.

    The trimmed mean serves where many values are zero. The median is steadier where single series are promoted.
    """
    ordered, count = np.sort(relative, axis=0), (~np.isnan(relative)).sum(axis=0)
    levels = [median_of(ordered, axis=0)] if len(relative) > 2 else []
    ordered[np.arange(len(ordered))[:, None] >= np.ceil(count * (1 - _TRIMMED))] = np.nan
    levels.append(mean_of(ordered, 0))
    return [np.log(np.where(level > 0, level, np.nan)) for level in levels if level[-1] > 0]


def _shifted(values: np.ndarray, lag: int) -> np.ndarray:
    """Along the last axis, what came `lag` periods before."""
    shifted = np.full(values.shape, np.nan)
    shifted[..., lag:] = values[..., :-lag]
    return shifted


def _deviations(index: np.ndarray, lag: int, cycle: int) -> np.ndarray:
    """How far each value is from those at the same phase of the cycle, `lag` periods and more before it."""
    earlier = np.stack([_shifted(index, lag + back * cycle) for back in range(_FAR_CYCLES)])
    near, far = (index - median_of(values, axis=0) for values in (earlier[:_NEAR_CYCLES], earlier))
    return np.clip(near, np.minimum(far, 0), np.maximum(far, 0))


def _unexplained(deviations: np.ndarray, last_year: np.ndarray) -> np.ndarray:
    """The deviations, less what the same days showed last year."""
    then = _PEAK_GROWTH * np.where(last_year >= 0, np.nan_to_num(deviations)[last_year], 0)
    return deviations - np.clip(deviations, then.min(axis=0, initial=0), then.max(axis=0, initial=0))


def _is_shared(relative: np.ndarray, periods: int, lag: int, cycle: int, size: float) -> bool:
    """Whether most series went at least a third of the way. Zeros say nothing about a rise."""
    now = mean_of(relative[:, -periods:], 1)
    earlier = [_shifted(relative, lag + back * cycle)[:, -periods:] for back in range(_NEAR_CYCLES)]
    then = mean_of(np.concatenate(earlier, axis=1), 1)
    judged = (then > 0) & (now > 0 if size > 0 else now >= 0)
    moved = np.sign(size) * (now - then * np.exp(size / 3)) > 0
    return bool(judged.any() and moved[judged].mean() >= SHARED_BY)
