"""Stretches of a covariate that its own history rules out, such as future prices in cents, or as zeros.

A first promotion, a heat wave, a steady trend and a flag of zeros and ones all stay well within these limits.
"""

from collections.abc import Iterator

import numpy as np

from forecasting.forecaster.suspects.stretch import ENOUGH_HISTORY, Stretch
from forecasting.panel.durations import probation
from forecasting.panel.excused import BEYOND_EXCUSE
from forecasting.panel.panel import Panel
from forecasting.pipeline import HOLIDAYS

FACTOR = 7
"""A stretch is at least this many times off the values before it, which a change of unit by ten surely is."""
BEYOND_RANGE = 3
"""And this many times outside all earlier values."""
LASTING = 3
"""And it goes on to the end, for this many periods or for all the future ones."""
_RARELY = 0.05
"""A covariate can only be said to fall if no more than this share of its history is zero or below."""


def covariate_stretches(panel: Panel) -> Iterator[Stretch]:
    """Those within the probation or the future."""
    start, reach = panel.length - probation(panel), len(panel.times) - panel.length
    for name, values in (panel.future | panel.past).items():
        if name == HOLIDAYS or name in panel.categorical or start < ENOUGH_HISTORY:
            continue
        lasting = min(LASTING, reach) if name in panel.future else LASTING - 1
        if name in panel.future:
            yield from _zeros_ahead(panel, name)
        earlier, newest = values[:, :start], values[:, start:]
        highest, positive = np.fmax.reduce(np.abs(earlier), axis=1), (earlier > 0).sum(axis=1)
        may_rise = np.fmax.reduce(np.abs(newest), axis=1) > BEYOND_RANGE * highest
        may_fall = (np.fmin.reduce(newest, axis=1) < highest / FACTOR) & (
            (earlier <= 0).sum(axis=1) <= _RARELY * positive
        )
        for candidates, find in ((may_rise, _rise), (may_fall, _fall)):
            for row in np.flatnonzero(candidates & (positive >= ENOUGH_HISTORY)):
                known = np.flatnonzero(~np.isnan(values[row]))
                if found := find(values[row, known], int(np.searchsorted(known, start)), lasting):
                    yield Stretch(int(row), name, known[found[0]], found[1])


def _zeros_ahead(panel: Panel, name: str) -> Iterator[Stretch]:
    """Future zeros, however few, in a covariate such as a price that has never come near zero: they stand for unknown.

    Whole numbers are left alone: a flag or a shop's opening hours may well be zero for a day.
    """
    values = panel.future[name]
    for row in np.flatnonzero((values[:, panel.length :] == 0).any(axis=1)):
        history = values[row, : panel.length]
        history = history[~np.isnan(history)]
        if len(history) >= ENOUGH_HISTORY and history.min() > history.max() / BEYOND_RANGE and (history % 1).any():
            yield Stretch(int(row), name, np.flatnonzero(values[row] == 0), 0.0)


def _level_before(values: np.ndarray, position: int) -> float:
    """The median of the last values other than zero; in a rising trend, of the very last."""
    earlier = np.abs(values[:position])
    return max(float(np.median(earlier[earlier > 0][-count:])) for count in (LASTING, 4 * ENOUGH_HISTORY))


def _rise(values: np.ndarray, start: int, lasting: int) -> tuple[np.ndarray, float] | None:
    """In one series' known values from `start` on: the suspect positions, and their factor."""
    sizes = np.abs(values)
    highest = sizes[:start].max()
    first = int((sizes > BEYOND_RANGE * highest).argmax())
    level = float(np.median(sizes[first:]))
    factor = level / _level_before(values, first)
    # Rain or a campaign, which are zero most of the time, may well set a record for some days.
    steady = np.count_nonzero(sizes[:start]) > start / 2
    if steady and factor >= FACTOR and len(sizes) - first >= lasting and min(level / BEYOND_RANGE, sizes[-1]) > highest:
        return np.arange(first, len(sizes)), factor
    is_flag = np.isin(values[:start], (0, 1)).all()
    absurd = np.flatnonzero(sizes > (FACTOR if is_flag else BEYOND_EXCUSE) * sizes[:first].max())
    if len(absurd) and sizes[first] > FACTOR * sizes[:first].max():
        return absurd, float(np.median(sizes[absurd])) / _level_before(values, first)
    return None


def _fall(values: np.ndarray, start: int, lasting: int) -> tuple[np.ndarray, float] | None:
    """The same for values near zero. Those below zero are a cold spell, and no change of unit."""
    if np.isin(values, (0, 1)).all():
        return None
    near_zero = (values >= 0) & (values < np.quantile(values[:start], _RARELY) / BEYOND_RANGE)
    first = len(values) - int(near_zero[::-1].argmin())
    if first < start or len(values) - first < lasting:
        return None
    level = float(np.median(values[first:]))
    # A countdown comes to zero by small steps.
    sudden = values[first - 1] > BEYOND_RANGE * values[first]
    factor = level / _level_before(values, first)
    return (np.arange(first, len(values)), factor) if sudden and factor <= 1 / FACTOR else None
