"""Stretches of the target that are suddenly many times larger or smaller than the series has ever been."""

from collections.abc import Iterator
from datetime import timedelta
from functools import reduce

import numpy as np

from forecasting.forecaster.suspects.stretch import ENOUGH_HISTORY, Stretch
from forecasting.panel.durations import a_year_before, period_length, periods_in, probation, usual_cycle
from forecasting.panel.excused import BEYOND_EXCUSE, excused_periods
from forecasting.panel.missing import median_of
from forecasting.panel.panel import TARGET, Panel

FACTOR, SPIKE_FACTOR = 5, 8
"""A stretch is at least this many times off its usual values. One value that has passed must be further off."""
BEYOND_RANGE = 2.5
"""And it lies at least this many times outside the earlier values; more in a series that varies much."""
SUDDEN = 3
"""And it starts with a step of this factor, which an epidemic or a launch does not."""
HELD = 3
"""A level that is held for this many periods is compared with earlier held levels, so one old spike hides nothing."""
CLOSURE = timedelta(days=2)
"""First zeros are suspect for this long. If they go on, the series has closed."""
_MEMORY, _MEMORY_PERIODS = timedelta(days=800), 400
"""The history that counts as precedent: two years with their peaks, and this many periods at least."""
_USUAL_CYCLES = 5
"""The usual value is the median at the same phase of this many cycles."""
_RARELY = 0.01
"""Spikes or zeros that make up no more than this share of the history are no habit of the series."""


def target_stretches(panel: Panel) -> Iterator[Stretch]:
    """Those within the probation, unless a holiday or an event excuses them."""
    window, cycle = probation(panel), usual_cycle(panel)
    start = panel.length - window
    if start < ENOUGH_HISTORY:
        return
    target = panel.target[:, max(start - max(periods_in(_MEMORY, panel), _MEMORY_PERIODS), 0) :]
    sizes = np.full(target.shape, np.nan, np.float32)
    np.log(np.abs(target), out=sizes, where=target != 0, casting="same_kind")
    # A series that crosses zero comes near it all the time, so it cannot be said to fall.
    one_sign = ~((target > 0).any(axis=1) & (target < 0).any(axis=1))
    for direction, judged in ((1, True), (-1, one_sign)):
        heights = direction * sizes
        rows = np.flatnonzero(_leaves_its_range(heights, window) & judged)
        for row, excused in zip(rows, excused_periods(panel.select(rows), start, panel.length), strict=True):
            if direction == 1:
                beyond_excuse = np.fmax.reduce(heights[row, :-window]) + np.log(BEYOND_EXCUSE)
                excused &= ~(heights[row, -window:] > beyond_excuse)
            if found := _high_stretch(heights[row], excused, cycle):
                yield Stretch(int(row), TARGET, start + found[0], float(np.exp(direction * found[1])))
    yield from _first_zeros(panel, target, window)


def _held(heights: np.ndarray) -> np.ndarray:
    """The lowest of each HELD periods in a row."""
    count = heights.shape[-1] - HELD + 1
    return reduce(np.minimum, (heights[..., shift : shift + count] for shift in range(HELD)))


def _leaves_its_range(heights: np.ndarray, window: int) -> np.ndarray:
    """(series,): a quick test that all suspects pass, so that only a few series need a closer look."""
    passes = np.zeros(len(heights), bool)
    for values in (heights, _held(heights)):
        newest, earlier = np.fmax.reduce(values[:, -window:], axis=1), np.fmax.reduce(values[:, :-window], axis=1)
        passes |= newest > earlier + np.log(BEYOND_RANGE)
    return passes


def _high_stretch(heights: np.ndarray, excused: np.ndarray, cycle: int) -> tuple[np.ndarray, float] | None:
    """In one series' logarithms: the suspect positions among the newest, and how far above the usual they lie."""
    window = len(excused)
    earlier, newest = heights[:-window], heights[-window:]
    seen = earlier[~np.isnan(earlier)]
    if len(seen) < ENOUGH_HISTORY:
        return None
    middle, high, highest = np.quantile(seen, [0.5, 0.9, 1])
    # A short history has shown less of what the series can do.
    caution = 1 + ENOUGH_HISTORY / len(seen)
    margin = max(np.log(BEYOND_RANGE), caution * (high - middle))
    outside = newest > highest + max(margin, 2 * caution * (highest - high))
    limit = np.fmax(np.fmax.reduce(_held(earlier)), high) + margin
    # In a series that spikes often, spikes will come in a row now and then.
    if (seen > limit).sum() <= max(_RARELY * len(seen), HELD - 1):
        outside |= _held(heights)[-window:] > limit
    outside &= ~excused

    # The period before the window is taken too, to measure the first step.
    excess = heights[-window - 1 :] - _usual(earlier, cycle, middle)[np.arange(-1, window) % cycle]
    before, excess = excess[0], excess[1:]
    if not outside.any() or (factor := float(np.median(excess[outside]))) < np.log(FACTOR):
        return None
    periods = np.flatnonzero(excess > factor / 2)
    if len(periods) == 1 and not np.isnan(newest[periods[0] + 1 :]).all() and factor < np.log(SPIKE_FACTOR):
        return None
    run_up = np.append(np.nan_to_num(before), excess[: periods[0]])
    step = excess[periods[0]] - run_up[~np.isnan(run_up)][-1]
    return (periods, factor) if step >= np.log(SUDDEN) else None


def _usual(earlier: np.ndarray, cycle: int, otherwise: float) -> np.ndarray:
    """(cycle,): the median at each phase of the last cycles, starting with the phase that comes next."""
    count = cycle * _USUAL_CYCLES
    last = np.pad(earlier[-count:], (max(count - len(earlier), 0), 0), constant_values=np.nan)
    return np.nan_to_num(median_of(last.reshape(_USUAL_CYCLES, cycle), axis=0), nan=otherwise)


def _first_zeros(panel: Panel, target: np.ndarray, window: int) -> Iterator[Stretch]:
    """Zeros at the very end of a series that hardly ever comes near zero: more often placeholders than news."""
    longest = min(periods_in(CLOSURE, panel), window)
    zeros = (target[:, -longest - 1 :] != 0)[:, ::-1].argmax(axis=1)
    rows = np.flatnonzero(zeros)
    earlier = np.abs(target[rows, :-longest])
    near_zero = (earlier <= median_of(earlier[:, -_MEMORY_PERIODS:])[:, None] / 4).sum(axis=1)
    seen = (~np.isnan(earlier)).sum(axis=1)
    rows = rows[(seen >= 2 * ENOUGH_HISTORY) & (near_zero <= _RARELY * seen)]
    if not len(rows):
        return
    history = panel.times[: panel.length]
    last_year = a_year_before(history[-1:], history, period_length(panel))
    explained = (panel.target[rows][:, last_year[last_year >= 0]] == 0).any(axis=1)
    explained |= excused_periods(panel.select(rows), panel.length - 1, panel.length)[:, 0]
    for row in rows[~explained]:
        yield Stretch(int(row), TARGET, np.arange(panel.length - zeros[row], panel.length), 0.0)
