"""Ways to close the gaps in series. Values are (series, periods), and NaN is a gap."""

import numpy as np

REPORTED, NO_ROW, UNKNOWN = 0, 1, 2
"""Where a period without a row means zero, each cell has one of these: it had a value, even one that was masked or out
of bounds; it had no row; or nothing can be said, as in an outage."""


def latest_known(known: np.ndarray) -> np.ndarray:
    """For each cell, the last period up to it that is `known`; 0 if none is."""
    return np.maximum.accumulate(np.where(known, np.arange(known.shape[1], dtype=np.int32), 0), axis=1)


def forward(values: np.ndarray) -> np.ndarray:
    gaps = np.isnan(values)
    return np.take_along_axis(values, latest_known(~gaps), axis=1) if gaps.any() else values


def interpolated(values: np.ndarray) -> np.ndarray:
    """Straight lines across gaps. A gap at either end has nothing to lean on, and stays."""
    known = ~np.isnan(values)
    series, periods = np.nonzero(~known)
    before = latest_known(known)[series, periods]
    after = values.shape[1] - 1 - latest_known(known[:, ::-1])[:, ::-1][series, periods]
    low, high = values[series, before], values[series, after]
    values = values.copy()
    values[series, periods] = low + (high - low) * (periods - before) / np.maximum(after - before, 1)
    return values


def completed(values: np.ndarray) -> np.ndarray:
    """Each gap takes the value before it, or at the start the first value."""
    return np.ascontiguousarray(forward(forward(values)[:, ::-1])[:, ::-1])


def with_zeros(values: np.ndarray, presence: np.ndarray, retire_after: int | None) -> np.ndarray:
    """Zero in the cells with NO_ROW, from a series' first value on; but none after the last value of a retired one."""
    reported, length = presence == REPORTED, presence.shape[1]
    silence = reported[:, ::-1].argmax(axis=1)
    end = np.where(silence >= (retire_after or length), length - silence, length)
    alive = np.logical_or.accumulate(reported, axis=1) & (np.arange(length) < end[:, None])
    return np.where(reported, values, np.where(alive & (presence == NO_ROW), 0, np.nan))
